package daemon

import (
	"net"
	"strings"
	"sync"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/collector/live"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/shed"
	"github.com/levee/levee/schemas"
)

const (
	problemsPerPeriod, problemPeriod = 5, 10 * time.Minute
	// caughtUpBytes is what one read takes. A busy log always has a little unread.
	caughtUpBytes = 256 << 10
	// farAhead is how far in the future a stamp says nothing of the lines around it.
	farAhead = 15 * time.Minute
	// recentLines is about how many lines the parse rate is judged by.
	recentLines = 1000
)

type delivery struct {
	intake   *intake
	batch    live.Batch
	prepared []pipeline.Prepared
	// backlog says that the lines were there before levee started.
	backlog bool
}

// intake is a source, and how well levee keeps up with it.
type intake struct {
	live.Source
	// label is the name with the port that a listener really has.
	label  string
	opened time.Time

	// These belong to the source's goroutine.

	problemLog throttle
	// A resumed file is catching up until its end is first reached. queued says that more waited behind the latest batch.
	catchingUp, queued bool
	preparer           *pipeline.Preparer
	// The core may still be reading inUse, and has finished with spare.
	inUse, spare []pipeline.Prepared

	mu sync.Mutex
	// pending holds when each batch that the core has not finished was read: at most two.
	pending []time.Time
	// caughtUpAt is the latest time at which nothing waited, and reached the newest stamp of the latest batch.
	caughtUpAt, reached time.Time
	// newest is the newest stamp so far that was not far ahead.
	newest   time.Time
	lastLine time.Time
	problem  *live.Problem
	ended    bool
	health   intakeHealth
	gauge    shed.Gauge
}

// intakeHealth is what warnings need beyond a source's status.
type intakeHealth struct {
	failure error
	// delay is the age of the newest line when it was read. It is live if that line was written while levee ran.
	delay time.Duration
	live  bool
	// lines and skipped count the recent lines.
	lines, skipped int
	// overrun is the part of the lag that comes of too much input.
	overrun time.Duration
}

type sourceReport struct {
	admin.Source
	intakeHealth
}

func newIntake(source live.Source, head checkpointHead, now time.Time) *intake {
	in := &intake{Source: source, label: source.Name(), opened: now, caughtUpAt: now}
	if listener, ok := source.(interface{ Addr() net.Addr }); ok && strings.HasSuffix(in.label, ":0") {
		kind, _, _ := strings.Cut(in.label, " ")
		in.label = kind + " " + listener.Addr().String()
	}
	if head.Positions[source.Name()] != nil && source.Status().BacklogBytes > 0 {
		in.caughtUpAt, in.catchingUp = head.At, true
	}
	return in
}

// prepare does the work on a batch that needs no state, so that the core's goroutine is spared it.
func (in *intake) prepare(events []schemas.Event) []pipeline.Prepared {
	// Old entries would pin their batch.
	clear(in.spare)
	in.inUse, in.spare = in.preparer.Prepare(events, in.spare[:0]), in.inUse
	return in.inUse
}

// offered notes a batch that is about to wait for the core, and reports whether it is of the start's backlog.
func (in *intake) offered(batch *live.Batch, now time.Time) (backlog bool) {
	var reached, earliestAhead time.Time
	horizon := now.Add(farAhead)
	for i := range batch.Events {
		switch stamp := batch.Events[i].Time; {
		case stamp.After(horizon):
			if earliestAhead.IsZero() || stamp.Before(earliestAhead) {
				earliestAhead = stamp
			}
		case stamp.After(reached):
			reached = stamp
		}
	}
	isLive := !batch.Backlog && !in.catchingUp
	// A file that grows faster than it is read would be catching up for ever.
	backlog = batch.Backlog || in.catchingUp && !reached.After(in.opened)
	unread, queued := in.Status().BacklogBytes, in.queued
	in.catchingUp, in.queued = in.catchingUp && unread > 0, unread >= caughtUpBytes

	in.mu.Lock()
	defer in.mu.Unlock()
	in.pending = append(in.pending, now)
	if !backlog && !reached.IsZero() {
		in.gauge.Read(shed.Batch{Newest: reached, Work: batch.Parsing, Queued: queued}, now)
	}
	h := &in.health
	if !reached.IsZero() {
		if in.reached = reached; reached.After(in.newest) {
			in.newest = reached
		}
		h.delay, h.live = now.Sub(in.newest), isLive
	} else if !earliestAhead.IsZero() {
		h.delay, h.live = now.Sub(earliestAhead), isLive
	}
	if batch.Lines > 0 {
		in.lastLine = now
	}
	if len(batch.Problems) > 0 {
		in.problem = &batch.Problems[0]
	}
	for h.lines, h.skipped = h.lines+batch.Lines, h.skipped+batch.Skipped; h.lines > recentLines; {
		h.lines, h.skipped = h.lines/2, h.skipped/2
	}
	return backlog
}

func (in *intake) taken(now time.Time) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.gauge.Taken(now)
}

func (in *intake) consumed() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.pending = in.pending[1:]
}

func (in *intake) end(err error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.ended, in.health.failure = true, err
}

// report describes the source, and says whether any of its lines wait.
func (in *intake) report(now time.Time) (report sourceReport, waiting bool) {
	status := in.Status()
	in.mu.Lock()
	defer in.mu.Unlock()
	status.LastLine, in.health.overrun = in.lastLine, in.gauge.Lag(now)
	state := "reading"
	switch {
	case in.health.failure != nil:
		state = "failed"
	case in.ended:
		state = "ended"
	case status.Waiting:
		state = "waiting"
	}
	return sourceReport{admin.Source{
		Name: in.label, State: state, Status: status, LastProblem: in.problem,
		LagSeconds: seconds(in.lag(status.BacklogBytes, now)), DelaySeconds: seconds(in.health.delay),
	}, in.health}, len(in.pending) > 0 || status.BacklogBytes > 0
}

// lag is how long the oldest unread line has waited. It is no older than the last time that nothing waited, nor than
// the lines before it. So neither a quiet log nor one whose clock is wrong looks like a backlog.
func (in *intake) lag(backlogBytes int64, now time.Time) time.Duration {
	oldest := now
	if len(in.pending) > 0 {
		oldest = in.pending[0]
	}
	if backlogBytes < caughtUpBytes {
		in.caughtUpAt = oldest
	}
	unread := in.caughtUpAt
	if in.reached.After(unread) && in.reached.Before(now) {
		unread = in.reached
	}
	return max(now.Sub(oldest), now.Sub(unread), 0)
}

func seconds(d time.Duration) float64 { return d.Round(time.Millisecond).Seconds() }

func (d *Daemon) describeSources(now time.Time) (reports []sourceReport, waiting bool) {
	if d.worker != nil {
		return describeTopics(d.snapshot.Load().fleet), false
	}
	for _, in := range d.intakes {
		report, waits := in.report(now)
		reports, waiting = append(reports, report), waiting || waits
	}
	return reports, waiting
}
