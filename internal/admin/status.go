package admin

import (
	"fmt"
	"time"

	"github.com/levee/levee/internal/access"
	"github.com/levee/levee/internal/collector/live"
	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/internal/notify"
	"github.com/levee/levee/schemas"
)

// Status describes a running levee. The metrics are drawn from it, and its totals run from the start.
type Status struct {
	Time    time.Time `json:"time"`
	Started time.Time `json:"started"`
	DataDir string    `json:"data_dir"`
	// MemoryMiB is the cap on resident memory, or 0.
	MemoryMiB int `json:"memory_mib,omitempty"`
	// Mode is "paused" during a pause. Otherwise it is "observing", or "enforcing" if any site has a step switched on.
	Mode string `json:"mode"`
	// Pause is the order that stops all enforcement, or nil.
	Pause    *control.Pause `json:"pause,omitempty"`
	Ready    bool           `json:"ready"`
	NotReady []string       `json:"not_ready,omitempty"`
	// Warnings are sentences for the operator.
	Warnings []string `json:"warnings"`

	// LagSeconds is the greatest lag of any source.
	LagSeconds float64  `json:"lag_seconds"`
	Sources    []Source `json:"sources"`
	Events     uint64   `json:"events"`
	Late       uint64   `json:"late"`
	Skewed     uint64   `json:"skewed"`
	Subjects   int      `json:"subjects"`
	Evictions  uint64   `json:"evictions"`
	// Shedding is nil in a fleet and at an edge.
	Shedding *Shedding `json:"shedding,omitempty"`

	Sites []Site `json:"sites"`
	// Made counts all decisions, and Expired those among them that were over before they were made.
	Made    []DecisionCount `json:"made"`
	Expired uint64          `json:"expired"`
	InForce []DecisionCount `json:"in_force"`
	// WaitingBans counts the bans that wait for a person.
	WaitingBans uint64 `json:"waiting_bans"`
	// Guards counts, by guard, the findings refused and the decisions made milder.
	Guards map[string]uint64 `json:"guards"`
	Alerts uint64            `json:"alerts"`

	// Edge says that this levee is only a gate, so that nothing above about events and decisions applies.
	Edge bool `json:"edge,omitempty"`
	// Gate is nil without --listen, and Follower unless this levee's enforcers get their decisions from Redis.
	Gate     *Gate     `json:"gate,omitempty"`
	Follower *Follower `json:"follower,omitempty"`
	// Breakers are its gate's, and those that other gates share through Redis.
	Breakers []Breaker `json:"breakers,omitempty"`
	// Kernel is nil without --xdp.
	Kernel *Kernel `json:"kernel,omitempty"`
	// Enforcers are this levee's own and those that report to Redis. EnforcersUnknown says that Redis could not be asked.
	Enforcers        []Enforcer `json:"enforcers"`
	EnforcersUnknown bool       `json:"enforcers_unknown,omitempty"`

	Rollout Rollout `json:"rollout"`

	Incidents notify.Status `json:"incidents,omitzero"`
	Figures   Figures       `json:"-"`

	// Fleet is nil unless levee reads Kafka.
	Fleet *Fleet `json:"fleet,omitempty"`

	Access  access.State `json:"access"`
	Storage Storage      `json:"storage"`
	// Redis is nil while decisions are in the data folder.
	Redis *Redis `json:"redis,omitempty"`
	// ClickHouse is nil while the audit is in the data folder.
	ClickHouse *ClickHouse `json:"clickhouse,omitempty"`
	// Archive is nil unless old rows are archived.
	Archive *Archive `json:"archive,omitempty"`
	Reload  Reload   `json:"reload"`
}

// The modes of a levee.
const (
	Observing = "observing"
	Enforcing = "enforcing"
	Paused    = "paused"
)

// Source describes one input.
type Source struct {
	Name string `json:"name"`
	// State is "reading", "waiting" for a file, "standing by" for a partition, "ended" or "failed".
	State string `json:"state"`
	live.Status
	// LagSeconds is how long the oldest unread line has waited for levee. It is 0 for a quiet log.
	LagSeconds float64 `json:"lag_seconds"`
	// DelaySeconds is how old the newest line was by its stamp when it was read, or negative if it was from the future.
	DelaySeconds float64 `json:"delay_seconds"`
	// LastProblem describes the latest skipped line.
	LastProblem *live.Problem `json:"last_problem,omitempty"`
}

// Site describes one site.
type Site struct {
	Name string `json:"name"`
	// Enforce is the hardest step that takes effect, or "off".
	Enforce string `json:"enforce"`
	// ModelClients is how many clients its model was trained on, or 0 while it has none.
	ModelClients int `json:"model_clients"`
	BansLeft     int `json:"bans_left"`
	BanBudget    int `json:"ban_budget"`
	// BudgetUntil is when a person's raise of the budget ends. It is zero without one.
	BudgetUntil time.Time `json:"budget_until,omitzero"`
	// Masked says that its log shows proxies in place of clients.
	Masked bool `json:"masked,omitempty"`
}

// DecisionKind is what decisions are counted by.
type DecisionKind struct {
	Site     string         `json:"site"`
	Action   schemas.Action `json:"action"`
	Observed bool           `json:"observed"`
}

// DecisionCount counts the decisions of one kind.
type DecisionCount struct {
	DecisionKind
	Count uint64 `json:"count"`
}

// Redis describes the decisions' way to Redis.
type Redis struct {
	// Failure is why Redis may lack something. It is empty while Redis is up to date.
	Failure string `json:"failure,omitempty"`
}

// Storage describes the writes to the data folder.
type Storage struct {
	// Errors counts failed writes, and Lost the audit records that were given up.
	Errors uint64 `json:"errors"`
	Lost   uint64 `json:"lost"`
	// Queued counts the rows that wait to be written.
	Queued          int       `json:"queued"`
	CheckpointAt    time.Time `json:"checkpoint_at,omitzero"`
	CheckpointBytes int       `json:"checkpoint_bytes"`
}

// Roughly writes the length of a duration in its two largest units: 45s, 9m58s, 3h20m or 92d.
func Roughly(d time.Duration) string {
	const day = 24 * time.Hour
	large, small, units := time.Minute, time.Second, "ms"
	switch d = d.Abs(); {
	case d.Round(time.Minute) >= day:
		large, small, units = day, time.Hour, "dh"
	case d.Round(time.Second) >= time.Hour:
		large, small, units = time.Hour, time.Minute, "hm"
	}
	d = d.Round(small)
	text := ""
	if d >= large {
		text = fmt.Sprintf("%d%c", d/large, units[0])
	}
	if rest := d % large / small; rest > 0 || text == "" {
		text += fmt.Sprintf("%d%c", rest, units[1])
	}
	return text
}
