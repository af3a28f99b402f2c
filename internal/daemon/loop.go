package daemon

import (
	"context"
	"net/http"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/collector/live"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/wake"
)

const tickEvery = 250 * time.Millisecond

// loopState belongs to the core's goroutine. A worker of a fleet has no core and no checkpoints here.
type loopState struct {
	core        *pipeline.Core
	checkpoints checkpoints
	ledger      ledger
	overload    overload
	// lastEvent is when an event last came, or when levee started.
	lastEvent time.Time
	pruneAt   time.Time
	// warnedAt says when each warning was last logged.
	warnedAt  map[string]time.Time
	redisAway bool
}

func (l *loopState) init(now time.Time) {
	l.lastEvent, l.pruneAt, l.warnedAt = now, now.Add(firstPrune), map[string]time.Time{}
	l.ledger = ledger{made: map[admin.DecisionKind]uint64{}, throttles: map[logClass]throttle{}}
}

func (l *loopState) resume(core *pipeline.Core, head checkpointHead, intakes []*intake) {
	l.core = core
	l.checkpoints = checkpoints{positions: map[string]*live.Positions{}, latest: checkpointResult{at: head.At}, modelled: modelled(core.Stats())}
	for _, in := range intakes {
		in.preparer = core.NewPreparer()
		if positions := head.Positions[in.Name()]; positions != nil {
			l.checkpoints.positions[in.Name()] = positions
		}
	}
}

func modelled(stats pipeline.Stats) (sites int) {
	for _, site := range stats.Sites {
		if site.ModelClients > 0 {
			sites++
		}
	}
	return sites
}

// runCore is the core's goroutine. Select picks fairly, so a request waits for a few batches, never for a backlog.
func (d *Daemon) runCore(sourcesDone <-chan struct{}) {
	ticker := time.NewTicker(tickEvery)
	defer ticker.Stop()
	for {
		deliveries := d.deliveries
		if state := d.journal.look(); state.rows+state.rollupRows >= slowRows && state.failure == nil {
			deliveries = nil
		}
		select {
		case next := <-deliveries:
			d.consume(next)
		case request := <-d.requests:
			d.loop.core.SetWall(d.now())
			request()
		case <-ticker.C:
			d.tick()
		case result := <-d.loop.checkpoints.writing:
			d.endCheckpoint(result)
			d.publish(false)
		case <-d.journal.room:
		case <-sourcesDone:
			return
		}
	}
}

// onCore runs work between two batches. With an error it has not run, and never will.
func (d *Daemon) onCore(ctx context.Context, work func(core *pipeline.Core)) error {
	done := make(chan struct{})
	select {
	case d.requests <- func() { work(d.loop.core); close(done) }:
		<-done
		return nil
	case <-d.stopped:
		return admin.Errorf(http.StatusServiceUnavailable, "levee is stopping")
	case <-ctx.Done():
		return errStarting
	}
}

func (d *Daemon) consume(next delivery) {
	defer d.meters.detecting.Since(time.Now())
	d.meters.parsing.Add(next.batch.Parsing)
	l, batch, now := &d.loop, &next.batch, d.now()
	l.core.SetWall(now)
	l.core.Shed(l.overload.stageFor(&next))
	for i := range next.prepared {
		l.core.ProcessPrepared(&next.prepared[i])
	}
	if len(batch.Events) > 0 {
		l.lastEvent, l.checkpoints.dirty = now, true
	}
	if batch.Positions != nil {
		l.checkpoints.positions[batch.Source], l.checkpoints.dirty = batch.Positions, true
	}
	d.handOver()
	next.intake.consumed()
}

func (d *Daemon) handOver() {
	if d.loop.core.Pending() {
		d.journal.add(job{Outcome: d.take()})
	}
}

// take gives the core's outcome, once the enforcers have it and it is counted and logged.
func (d *Daemon) take() actions.Outcome {
	outcome := d.loop.core.Take()
	d.enforcers.apply(&outcome.Change)
	if len(outcome.Entries)+len(outcome.Pages) > 0 {
		d.loop.checkpoints.dirty = true
	}
	d.enter(&outcome)
	return outcome
}

func (d *Daemon) tick() {
	l, now := &d.loop, d.now()
	l.core.SetWall(now)
	sources, waiting := d.describeSources(now)
	d.steer(sources, now)
	switch {
	case !waiting:
		l.core.Idle(now.Sub(l.lastEvent))
	case !l.core.Now().IsZero():
		// Lines that wait are no silence. Before the first, Idle would drop the decisions that they have already led to.
		l.core.Idle(0)
	}
	d.handOver()
	d.watchRedis()
	d.mendStore(l.core.Court)
	snapshot := d.publish(false)
	d.keepHouse(snapshot, sources, now)
	d.checkpointIfDue(now, modelled(snapshot.stats))
}

// keepHouse logs what is amiss, and has what has expired erased when that is due.
func (d *Daemon) keepHouse(latest *snapshot, sources []sourceReport, now time.Time) {
	d.logOmissions(logPeriod)
	d.logWarnings(d.warnings(latest, sources, now), now)
	if l := &d.loop; !now.Before(l.pruneAt) {
		l.pruneAt = now.Add(pruneEvery)
		wake.Nudge(d.pruneDue)
	}
}

// mendStore writes all decisions anew after some changes were lost. It also finds out when the disk works again.
func (d *Daemon) mendStore(court *pipeline.Court) {
	if state := d.journal.look(); state.behind && state.rows == 0 {
		whole, held := job{whole: true}, court.State()
		whole.Change = store.Change{Put: held.Decisions, Standings: held.Standings, Visitors: held.Visitors}
		d.journal.add(whole)
	}
}
