package admin

import (
	"runtime"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/levee/levee/internal/incident"
	"github.com/levee/levee/internal/notify"
	"github.com/levee/levee/internal/timing"
)

// Figures are the part of a status that only the metrics show.
type Figures struct {
	// Rules has every rule, and Busy each stage that this levee runs.
	Rules map[string]RuleCounts
	Busy  map[string]time.Duration
	// Bounds are by what they bound.
	Bounds map[string]Bound
	// Met counts events by the action that was in force for them.
	Met              map[string]uint64
	Campaigns        map[string]int
	TrainingFailures uint64
	// DecisionDelays run from an event's stamp to the decision that it led to.
	DecisionDelays timing.Durations
	// VerdictTimes is nil without a gate, and Spans without traces.
	VerdictTimes *timing.Durations
	Spans        map[string]uint64
}

// RuleCounts say what one rule has found, and what people made of it.
type RuleCounts struct{ Findings, Shadow, Decisions, Pardons, Confirmations uint64 }

// Bound says how much of some room is in use.
type Bound struct{ Used, Limit int64 }

func (m emitter) histogram(name, help string, d *timing.Durations) {
	buckets := make(map[float64]uint64, len(d.AtMost))
	for bound, count := range d.AtMost {
		buckets[bound.Seconds()] = count
	}
	m <- prometheus.MustNewConstHistogram(prometheus.NewDesc("levee_"+name, help, nil, nil), d.Count, d.Sum.Seconds(), buckets)
}

// process has the figures that an edge has too.
func (m emitter) process(f *Figures) {
	m.emit("build_info", "1, with the release and the Go that built it.", 1, "version", Version(), "go_version", runtime.Version())
	for name, bound := range f.Bounds {
		m.emit("capacity_used", "How much of a bounded room is in use.", float64(bound.Used), "bound", name)
		m.emit("capacity_limit", "The size of that room.", float64(bound.Limit), "bound", name)
	}
	if f.VerdictTimes != nil {
		m.histogram("gate_verdict_seconds", "Time to read a request and give its verdict, for one request in 64.", f.VerdictTimes)
	}
	for outcome, count := range f.Spans {
		m.emit("trace_spans_total", "Spans that were sent, or lost as over_rate, overflowed or failed.", float64(count), "outcome", outcome)
	}
}

func (m emitter) detection(f *Figures) {
	for stage, busy := range f.Busy {
		m.emit("stage_busy_seconds_total", "Time spent in a stage. At a rate of 1 it takes a whole core.", busy.Seconds(), "stage", stage)
	}
	for action, count := range f.Met {
		m.emit("verdicts_total", "Events by the action in force for them, observed decisions included.", float64(count), "action", action)
	}
	for rule, counts := range f.Rules {
		emit := func(name, help string, count uint64) { m.emit("rule_"+name, help, float64(count), "rule", rule) }
		emit("findings_total", "Findings, whatever came of them.", counts.Findings)
		emit("shadow_findings_total", "Those of them that a detector in shadow mode made.", counts.Shadow)
		emit("decisions_total", "Limits, challenges and bans, observed ones included.", counts.Decisions)
		emit("pardons_total", "The rule's decisions that a person pardoned.", counts.Pardons)
		emit("confirmations_total", "The rule's decisions that a person confirmed.", counts.Confirmations)
	}
	for site, count := range f.Campaigns {
		m.emit("campaigns", "Campaigns that the judge holds to be active.", float64(count), "site", site)
	}
	m.emit("training_failures_total", "Times that a model could not be trained.", float64(f.TrainingFailures))
	m.histogram("decision_delay_seconds", "From an event's stamp to the decision on it. Stamps in whole seconds add up to one.", &f.DecisionDelays)
}

func (m emitter) incidents(sites []Site, s *notify.Status) {
	for _, site := range sites {
		m.emit("incidents_total", "Incidents that have opened.", float64(s.Opened[site.Name]), "site", site.Name)
		for _, severity := range [...]incident.Severity{incident.Info, incident.Warning, incident.Critical} {
			open := slices.ContainsFunc(s.Open, func(i incident.Incident) bool { return i.Site == site.Name && i.Severity == severity })
			m.emit("incidents_open", "1 while an incident of this severity goes on.", oneIf(open), "site", site.Name, "severity", string(severity))
		}
	}
	m.emit("incident_unheard_total", "Decisions that came too fast to count towards incidents.", float64(s.Unheard))
	for _, hook := range s.Webhooks {
		emit := func(name, help string, value float64) { m.emit("webhook_"+name, help, value, "webhook", hook.Name) }
		emit("up", "0 if the latest attempt failed.", oneIf(hook.Failure == ""))
		emit("queued", "Messages that wait.", float64(hook.Queued))
		emit("delivered_total", "Messages that the receiver took.", float64(hook.Delivered))
		emit("failed_attempts_total", "Attempts that failed.", float64(hook.Failed))
		emit("dropped_total", "Messages that were refused for good, grew too old or found the queue full.", float64(hook.Dropped))
	}
}
