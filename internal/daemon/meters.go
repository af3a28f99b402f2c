package daemon

import (
	"maps"
	"sync"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/detector"
	"github.com/levee/levee/internal/otlp"
	"github.com/levee/levee/internal/timing"
	"github.com/levee/levee/schemas"
)

// A person's decisions count under manualRule, and any other that is not the detectors' under otherRule.
const manualRule, otherRule = "manual", "other"

// meters count what only the metrics show.
type meters struct {
	parsing, detecting, checkpointing timing.Busy
	delays                            *timing.Histogram

	mu sync.Mutex
	// rules has every rule from the start: no label can be added, and a rule's first finding shows as an increase.
	rules map[string]admin.RuleCounts
}

func newMeters() *meters {
	const ms, s = time.Millisecond, time.Second
	m := &meters{
		rules:  map[string]admin.RuleCounts{manualRule: {}, otherRule: {}},
		delays: timing.NewHistogram(50*ms, 100*ms, 250*ms, 500*ms, s, 1500*ms, 2*s, 3*s, 5*s, 10*s, 30*s, time.Minute, 5*time.Minute),
	}
	for _, name := range detector.RuleNames() {
		m.rules[name] = admin.RuleCounts{}
	}
	return m
}

func (m *meters) count(entries []actions.Entry, now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range entries {
		d := &entries[i].Decision
		rule, manual := d.Rule, d.Detector == manualRule
		if _, known := m.rules[rule]; manual {
			rule = manualRule
		} else if !known {
			rule = otherRule
		}
		counts := m.rules[rule]
		switch kind := entries[i].Kind; {
		case kind == schemas.AuditLabel && d.Action == schemas.Allow:
			counts.Pardons++
		case kind == schemas.AuditLabel:
			counts.Confirmations++
		case kind == schemas.AuditDecision && d.Action != schemas.Allow:
			if counts.Decisions++; !manual && d.Author == "" && !followsOn(entries, i) {
				counts.Findings++
				// A log's history would swamp the sum.
				m.delays.Add(min(now.Sub(d.Start), time.Hour))
			}
		case kind == schemas.AuditShadow:
			counts.Findings, counts.Shadow = counts.Findings+1, counts.Shadow+1
		case kind == schemas.AuditFinding, kind == schemas.AuditRefusal && !followsOn(entries, i):
			counts.Findings++
		}
		m.rules[rule] = counts
	}
}

// followsOn finds the second entry of one finding: the observed step beside the milder one that is switched on.
func followsOn(entries []actions.Entry, i int) bool {
	if i == 0 {
		return false
	}
	before, d := &entries[i-1].Decision, &entries[i].Decision
	return !before.Observed && d.Observed && before.Subject == d.Subject && before.Rule == d.Rule && before.Start.Equal(d.Start)
}

// describeFigures completes a status that has all else.
func (d *Daemon) describeFigures(status *admin.Status, latest *snapshot) {
	m, f, stats, limits := d.meters, &status.Figures, &latest.stats, d.settings.Load().Limits
	m.mu.Lock()
	f.Rules = maps.Clone(m.rules)
	m.mu.Unlock()
	f.DecisionDelays, f.TrainingFailures, status.Incidents = m.delays.Read(), stats.TrainingFailures, d.notifier.Status()
	f.Met, f.Campaigns = map[string]uint64{}, map[string]int{}
	for action, count := range stats.Verdicts {
		f.Met[schemas.Action(action).String()] = count
	}
	for _, site := range stats.Sites {
		f.Campaigns[site.Name] = site.Campaigns
	}
	var inForce int64
	for _, count := range latest.inForce {
		inForce += int64(count.Count)
	}
	addresses := int64(d.settings.Load().Subjects())
	f.Busy = map[string]time.Duration{"parse": m.parsing.Total(), "detect": m.detecting.Total(), "checkpoint": m.checkpointing.Total()}
	if w := latest.fleet; w != nil {
		f.Busy = map[string]time.Duration{"parse": w.Parsing, "detect": w.Counting, "judge": w.Judging, "checkpoint": w.Checkpointing}
		f.TrainingFailures, addresses = w.Court.TrainingFailures, addresses*int64(w.Shares)/int64(max(w.AllShares, 1))
	}
	f.Busy["store"] = d.journal.busy.Total()
	f.Bounds = map[string]admin.Bound{
		"decisions": {Used: inForce, Limit: int64(limits.MaxDecisions)}, "storage_queue": {Used: int64(d.journal.look().rows), Limit: maxRows},
	}
	if addresses > 0 {
		f.Bounds["addresses"] = admin.Bound{Used: int64(stats.Senders), Limit: addresses}
	}
	if c := status.ClickHouse; c != nil {
		f.Bounds["spool_bytes"] = admin.Bound{Used: c.SpoolBytes, Limit: c.SpoolLimitBytes}
	}
	d.describeLayers(status)
}

// describeLayers adds the figures of this process's enforcers.
func (d *Daemon) describeLayers(status *admin.Status) {
	f := &status.Figures
	if f.Bounds == nil {
		f.Bounds = map[string]admin.Bound{}
	}
	if k, xdp := status.Kernel, &d.settings.Load().XDP; k != nil {
		f.Bounds["kernel_bans"] = admin.Bound{Used: int64(k.InForce), Limit: int64(xdp.MaxAddresses + xdp.MaxNetworks)}
	}
	g := d.gate
	if g == nil {
		return
	}
	stats, figures := g.Stats(), g.Figures()
	f.VerdictTimes = &figures.VerdictTimes
	f.Bounds["gate_decisions"] = admin.Bound{Used: int64(stats.Decisions), Limit: int64(figures.MaxDecisions)}
	f.Bounds["gate_events"] = admin.Bound{Used: int64(stats.EventsQueued), Limit: int64(figures.MaxEventsQueued)}
	if g.spans != nil {
		counts := g.spans.Counts()
		f.Spans = map[string]uint64{"sent": counts.Sent, "over_rate": g.tracer.Dropped(), "overflowed": counts.Overflowed, "failed": counts.Failed}
		f.Bounds["spans"] = admin.Bound{Used: int64(counts.Queued), Limit: otlp.MaxQueued}
	}
}
