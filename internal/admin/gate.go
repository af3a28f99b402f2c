package admin

import (
	"time"

	"github.com/levee/levee/schemas"
)

// NoEnforcer ends a sentence about a levee whose decisions stop nobody.
const NoEnforcer = "no gate carries the decisions out, so no request is stopped; " +
	"add --listen ADDR --upstream URL for a reverse proxy, or --listen ADDR for a gateway's auth hook"

// What a gate tells the pipeline.
const (
	ReportsRequests = "requests"
	// ReportsNotes leaves the requests themselves to the gateway's log.
	ReportsNotes   = "notes"
	ReportsNothing = "nothing"
)

// Gate describes this levee's own gate. The counts are those of enforcer.Stats.
type Gate struct {
	Listen string `json:"listen"`
	// Upstream is empty for the auth hooks.
	Upstream string `json:"upstream,omitempty"`
	Reports  string `json:"reports"`

	Outcomes           map[schemas.GateOutcome]uint64 `json:"outcomes"`
	Exempt             uint64                         `json:"exempt"`
	Alerts             uint64                         `json:"alerts"`
	BadAnswers         uint64                         `json:"bad_answers"`
	ConnectionsRefused uint64                         `json:"connections_refused"`
	UpstreamFailures   uint64                         `json:"upstream_failures"`

	Admission    *Admission    `json:"admission,omitempty"`
	WebSockets   WebSockets    `json:"websockets"`
	Fingerprints *Fingerprints `json:"fingerprints,omitempty"`

	Decisions        int    `json:"decisions"`
	DecisionsRefused uint64 `json:"decisions_refused"`
	KeysEvicted      uint64 `json:"keys_evicted"`
	Uncounted        uint64 `json:"uncounted"`
	EventsSent       uint64 `json:"events_sent"`
	EventsDropped    uint64 `json:"events_dropped"`
	// EventsFailure is why events do not reach Kafka now.
	EventsFailure string `json:"events_failure,omitempty"`

	Adaptive []AdaptiveQuota `json:"adaptive,omitempty"`
	HotKeys  []HotKey        `json:"hot_keys,omitempty"`
	Devices  *Devices        `json:"devices,omitempty"`

	Panics         uint64 `json:"panics"`
	UnreadChecks   uint64 `json:"unread_checks"`
	KeyFailures    uint64 `json:"key_failures"`
	UnreadVisitors uint64 `json:"unread_visitors"`
	Sharing        bool   `json:"sharing"`
	Gates          int    `json:"gates"`

	Feeds []Feed `json:"feeds,omitempty"`
}

// Requests adds the outcomes up.
func (g *Gate) Requests() (total uint64) {
	for _, count := range g.Outcomes {
		total += count
	}
	return total
}

// StaleSeconds is how long Redis may be unheard before that is pointed out.
const StaleSeconds = 3

// Follower says how current the decisions are in a levee whose enforcers get them from Redis.
type Follower struct {
	// Loaded says that all decisions have been read at least once.
	Loaded       bool    `json:"loaded"`
	InSync       bool    `json:"in_sync"`
	StaleSeconds float64 `json:"stale_seconds"`
	Failure      string  `json:"failure,omitempty"`
}

// Enforcer is a process that carries decisions out.
type Enforcer struct {
	// Name is its host's, and About says what it runs and how far it enforces.
	Name  string `json:"name"`
	About string `json:"about"`
	// State is one of the three below.
	State string `json:"state"`
	// Policy is the version that it runs, or 0 if it goes by its own settings.
	Policy int `json:"policy,omitempty"`
}

// The states of an enforcer. In a receipt, a current one has applied the order.
const (
	Current = "current"
	Behind  = "behind"
	// Silent ones have stopped reporting: they are dead, or cut off from Redis with the decisions that they had.
	Silent = "silent"
)

// Refusal says what a visitor met. If it has neither a quota, a feed, a decision nor a record, that is no longer known.
type Refusal struct {
	Quota bool `json:"quota,omitempty"`
	// Listed says that it met an address feed, and Feed names that if it is known.
	Listed bool   `json:"listed,omitempty"`
	Feed   string `json:"feed,omitempty"`
	// Decision is set while it is in force, and Record after that.
	Decision *schemas.Decision    `json:"decision,omitempty"`
	Record   *schemas.AuditRecord `json:"record,omitempty"`
	// Time is zero for a reference, which holds none.
	Time time.Time `json:"time,omitzero"`
	// Doubt says why the answer may be wrong or missing.
	Doubt string `json:"doubt,omitempty"`
}

// ID is the decision's, or empty.
func (r *Refusal) ID() string {
	switch {
	case r.Decision != nil:
		return r.Decision.ID
	case r.Record != nil:
		return r.Record.ID
	}
	return ""
}

func (m emitter) gate(g *Gate) {
	if g == nil {
		return
	}
	emit := func(name, help string, count uint64) { m.emit("gate_"+name, help, float64(count)) }
	for outcome, count := range g.Outcomes {
		m.emit("gate_requests_total", "Requests by what the gate did with them.", float64(count), "outcome", string(outcome))
	}
	m.feeds(g.Feeds)
	m.webSockets(&g.WebSockets)
	m.fingerprints(g.Fingerprints)
	m.adaptive(g)
	emit("exempt_total", "Allowed requests from senders that are never acted on.", g.Exempt)
	emit("quota_alerts_total", "Requests that passed over a quota which only alerts.", g.Alerts)
	emit("bad_answers_total", "Answers to puzzles that earned no pass.", g.BadAnswers)
	emit("connections_refused_total", "Connections beyond an address's cap.", g.ConnectionsRefused)
	emit("upstream_failures_total", "Requests that the upstream did not answer.", g.UpstreamFailures)
	emit("decisions", "Decisions in the gate's memory, for up to a minute after they end.", uint64(g.Decisions))
	emit("decisions_refused_total", "Decisions that found no room.", g.DecisionsRefused)
	emit("keys_evicted_total", "Quotas' counts that were forgotten for room.", g.KeysEvicted)
	emit("uncounted_total", "Requests whose count found no room.", g.Uncounted)
	emit("events_sent_total", "Events that the pipeline took, or that Kafka acknowledged.", g.EventsSent)
	emit("events_dropped_total", "Events lost to a full queue or a failed write.", g.EventsDropped)
	emit("panics_total", "Panics of the gate, each of which let a request through.", g.Panics)
	emit("unread_checks_total", "Calls to a hook that passed unjudged.", g.UnreadChecks)
	emit("key_failures_total", "Failures to refresh the JWT keys.", g.KeyFailures)
	emit("unread_visitor_pages_total", "Pages of established visitors that were made with another secret.", g.UnreadVisitors)
	emit("peers", "Gates that share quotas, this one included.", uint64(g.Gates))
	m.emit("gate_sharing", "1 while quotas are shared through Redis.", oneIf(g.Sharing))
	m.admission(g.Admission)
}

func (m emitter) enforcers(s *Status) {
	if f := s.Follower; f != nil {
		m.emit("follower_in_sync", "1 while this levee's enforcers have what Redis has.", oneIf(f.InSync))
		m.emit("follower_stale_seconds", "How long ago they were last known to have every change.", f.StaleSeconds)
	}
	counts := map[string]float64{Current: 0, Behind: 0, Silent: 0}
	for _, enforcer := range s.Enforcers {
		counts[enforcer.State]++
	}
	for state, count := range counts {
		m.emit("enforcers", "Enforcers that this levee knows of.", count, "state", state)
	}
}
