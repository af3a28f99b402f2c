package daemon

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/fleet"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/rollout"
	"github.com/levee/levee/schemas"
)

const (
	// maxLag is the lag from which levee is not ready.
	maxLag = time.Minute
	// statusWait is how long a status waits for the core before it makes do with the latest snapshot.
	statusWait = time.Second
)

// snapshot is what the core's goroutine last said of itself. It never changes.
type snapshot struct {
	stats         pipeline.Stats
	made, inForce []admin.DecisionCount
	countedAt     time.Time
	// waiting counts the bans that wait for a person.
	waiting uint64
	history
	checkpoint checkpointResult
	rollout    rollout.Status
	shedding   *admin.Shedding
	// fleet is nil outside one.
	fleet *fleet.Status
}

// publish makes a new snapshot. Counting the decisions in force means walking them all, so it is done
// only on request, and then only if they have changed or a second has passed.
func (d *Daemon) publish(recount bool) *snapshot {
	l, now := &d.loop, d.now()
	next := &snapshot{stats: l.core.Stats(), made: listCounts(l.ledger.made), history: l.ledger.history, checkpoint: l.checkpoints.latest}
	next.rollout, next.shedding = l.core.Rollout(), l.overload.describe(l.core.ShedCounts())
	if last := d.snapshot.Load(); last != nil {
		next.inForce, next.waiting, next.countedAt = last.inForce, last.waiting, last.countedAt
	}
	if recount && (l.ledger.changed || now.Sub(next.countedAt).Abs() >= time.Second) {
		next.countInForce(l.core.CountInForce(now))
		next.countedAt, l.ledger.changed = now, false
	}
	d.snapshot.Store(next)
	return next
}

func (s *snapshot) countInForce(list []pipeline.DecisionCount) {
	counts := map[admin.DecisionKind]uint64{}
	s.waiting = 0
	for _, count := range list {
		counts[admin.DecisionKind{Site: count.Site, Action: count.Action, Observed: count.Observed}] += count.Count
		if count.Waiting {
			s.waiting += count.Count
		}
	}
	s.inForce = listCounts(counts)
}

func listCounts(counts map[admin.DecisionKind]uint64) []admin.DecisionCount {
	list := make([]admin.DecisionCount, 0, len(counts))
	for kind, count := range counts {
		list = append(list, admin.DecisionCount{DecisionKind: kind, Count: count})
	}
	slices.SortFunc(list, func(a, b admin.DecisionCount) int {
		order := cmp.Or(cmp.Compare(a.Site, b.Site), cmp.Compare(b.Action, a.Action))
		if order != 0 || a.Observed == b.Observed {
			return order
		}
		if a.Observed {
			return 1
		}
		return -1
	})
	return list
}

// NotReady implements [admin.Backend].
func (d *Daemon) NotReady() []string {
	latest := d.snapshot.Load()
	if latest == nil {
		return []string{"starting"}
	}
	sources, _ := d.describeSources(d.now())
	return d.notReady(latest, sources)
}

func (d *Daemon) notReady(latest *snapshot, sources []sourceReport) (reasons []string) {
	if d.stopping.Load() {
		reasons = append(reasons, "stopping")
	}
	for i := range sources {
		source := &sources[i]
		if source.failure != nil {
			reasons = append(reasons, fmt.Sprintf("%s has failed: %v", source.Name, source.failure))
		}
		if source.LagSeconds >= maxLag.Seconds() {
			reasons = append(reasons, fmt.Sprintf("%s has a lag of %.0f seconds", source.Name, source.LagSeconds))
		}
	}
	reasons = append(reasons, fleetNotReady(latest.fleet)...)
	failure := d.journal.look().failure
	if status := d.redisStatus(); status != nil && status.Failure != "" || deferred(failure) {
		// The cause names hosts, so it is left to the warnings.
		reasons = append(reasons, "Redis is not up to date")
	}
	if deferred(failure) {
		failure = nil
	}
	if err := cmp.Or(failure, latest.checkpoint.err); err != nil {
		reasons = append(reasons, fmt.Sprintf("storage is failing: %v", err))
	}
	if status := d.clickHouseStatus(); status != nil && status.SpoolFull {
		reasons = append(reasons, "the audit's spool is full, so new records are lost")
	}
	return reasons
}

// Degraded implements [admin.Backend].
func (d *Daemon) Degraded() (troubles []string) {
	if d.snapshot.Load() == nil {
		return nil
	}
	troubles = d.pauseTroubles()
	// The cause names hosts and users, and /readyz asks for no token.
	if status := d.clickHouseStatus(); status != nil && status.Failure != "" {
		troubles = append(troubles, fmt.Sprintf("ClickHouse is unavailable, and audit records (%d) wait in the spool", status.SpoolRows))
	}
	return troubles
}

// refresh brings the snapshot up to date.
func (d *Daemon) refresh(ctx context.Context) error {
	if d.options.Fleet == nil {
		return d.onCore(ctx, func(*pipeline.Core) { d.publish(true) })
	}
	if d.snapshot.Load() != nil {
		d.publishWorker()
	}
	return nil
}

func (d *Daemon) bareStatus() admin.Status {
	status := admin.Status{
		Time: d.now().UTC(), Started: d.started.UTC(), DataDir: d.folder.path, Mode: modeOf(d.settings.Load()), Reload: *d.lastReload.Load(),
		Warnings: []string{}, Sources: []admin.Source{}, Enforcers: []admin.Enforcer{}, Access: d.listener.guard.State(), Rollout: d.describePolicy(),
	}
	status.MemoryMiB = d.settings.Load().Limits.MemoryMiB
	if status.Pause = d.pauser.inForce(); status.Pause != nil {
		status.Mode = admin.Paused
	}
	return status
}

// Status implements [admin.Backend].
func (d *Daemon) Status(ctx context.Context) admin.Status {
	ctx, cancel := context.WithTimeout(ctx, statusWait)
	defer cancel()
	stale := d.refresh(ctx) != nil
	latest, settings, now := d.snapshot.Load(), d.settings.Load(), d.now()
	status := d.bareStatus()
	if latest == nil {
		status.NotReady = []string{"starting"}
		return status
	}
	sources, _ := d.describeSources(now)
	status.NotReady = d.notReady(latest, sources)
	status.Ready = len(status.NotReady) == 0
	for i := range sources {
		status.Sources, status.LagSeconds = append(status.Sources, sources[i].Source), max(status.LagSeconds, sources[i].LagSeconds)
	}
	for _, warning := range d.warnings(latest, sources, now) {
		status.Warnings = append(status.Warnings, warning.text)
	}
	if stale {
		status.Warnings = append(status.Warnings, "the core is busy, so the counts of events and decisions may be out of date")
	}
	stats := &latest.stats
	for _, site := range stats.Sites {
		status.Sites = append(status.Sites, admin.Site{
			Name: site.Name, Enforce: enforceLabel(settings.Ceiling(site.Name)), ModelClients: site.ModelClients,
			BansLeft: site.BansLeft, BanBudget: site.BanBudget, BudgetUntil: site.BudgetUntil, Masked: site.Masked,
		})
	}
	status.Events, status.Late, status.Skewed = stats.Events, stats.Late, stats.Skewed
	status.Subjects, status.Evictions, status.Guards = stats.Subjects, stats.Evicted, stats.Refusals
	status.Made, status.InForce, status.Expired, status.Alerts = latest.made, latest.inForce, latest.expired, latest.alertCount
	status.WaitingBans, status.Shedding = latest.waiting, latest.shedding
	status.Redis, status.ClickHouse, status.Archive = d.redisStatus(), d.clickHouseStatus(), d.archiveStatus()
	journal := d.journal.look()
	status.Storage = admin.Storage{
		Errors: journal.errors, Lost: journal.lost, Queued: journal.rows + journal.rollupRows,
		CheckpointAt: latest.checkpoint.at.UTC(), CheckpointBytes: latest.checkpoint.bytes,
	}
	if d.describeEnforcers(ctx, &status); latest.fleet != nil {
		describeFleet(&status, latest.fleet)
	}
	d.describeFigures(&status, latest)
	return status
}

func enforceLabel(ceiling schemas.Action) string {
	if ceiling == schemas.Allow {
		return "off"
	}
	return ceiling.String()
}
