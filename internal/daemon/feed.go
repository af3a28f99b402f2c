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
	feed     *feed
	batch    live.Batch
	prepared []pipeline.Prepared
	// backlog says that the lines were there before levee started.
	backlog bool
}

// feed is a source, and how well levee keeps up with it.
type feed struct {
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
	health   feedHealth
	gauge    shed.Gauge
}

// feedHealth is what warnings need beyond a source's status.
type feedHealth struct {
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
	feedHealth
}

func newFeed(source live.Source, head checkpointHead, now time.Time) *feed {
	f := &feed{Source: source, label: source.Name(), opened: now, caughtUpAt: now}
	if listener, ok := source.(interface{ Addr() net.Addr }); ok && strings.HasSuffix(f.label, ":0") {
		kind, _, _ := strings.Cut(f.label, " ")
		f.label = kind + " " + listener.Addr().String()
	}
	if head.Positions[source.Name()] != nil && source.Status().BacklogBytes > 0 {
		f.caughtUpAt, f.catchingUp = head.At, true
	}
	return f
}

// prepare does the work on a batch that needs no state, so that the core's goroutine is spared it.
func (f *feed) prepare(events []schemas.Event) []pipeline.Prepared {
	// Old entries would pin their batch.
	clear(f.spare)
	f.inUse, f.spare = f.preparer.Prepare(events, f.spare[:0]), f.inUse
	return f.inUse
}

// offered notes a batch that is about to wait for the core, and reports whether it is of the start's backlog.
func (f *feed) offered(batch *live.Batch, now time.Time) (backlog bool) {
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
	isLive := !batch.Backlog && !f.catchingUp
	// A file that grows faster than it is read would be catching up for ever.
	backlog = batch.Backlog || f.catchingUp && !reached.After(f.opened)
	unread, queued := f.Status().BacklogBytes, f.queued
	f.catchingUp, f.queued = f.catchingUp && unread > 0, unread >= caughtUpBytes

	f.mu.Lock()
	defer f.mu.Unlock()
	f.pending = append(f.pending, now)
	if !backlog && !reached.IsZero() {
		f.gauge.Read(shed.Batch{Newest: reached, Work: batch.Parsing, Queued: queued}, now)
	}
	h := &f.health
	if !reached.IsZero() {
		if f.reached = reached; reached.After(f.newest) {
			f.newest = reached
		}
		h.delay, h.live = now.Sub(f.newest), isLive
	} else if !earliestAhead.IsZero() {
		h.delay, h.live = now.Sub(earliestAhead), isLive
	}
	if batch.Lines > 0 {
		f.lastLine = now
	}
	if len(batch.Problems) > 0 {
		f.problem = &batch.Problems[0]
	}
	for h.lines, h.skipped = h.lines+batch.Lines, h.skipped+batch.Skipped; h.lines > recentLines; {
		h.lines, h.skipped = h.lines/2, h.skipped/2
	}
	return backlog
}

func (f *feed) taken(now time.Time) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.gauge.Taken(now)
}

func (f *feed) consumed() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.pending = f.pending[1:]
}

func (f *feed) end(err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ended, f.health.failure = true, err
}

// report describes the source, and says whether any of its lines wait.
func (f *feed) report(now time.Time) (report sourceReport, waiting bool) {
	status := f.Status()
	f.mu.Lock()
	defer f.mu.Unlock()
	status.LastLine, f.health.overrun = f.lastLine, f.gauge.Lag(now)
	state := "reading"
	switch {
	case f.health.failure != nil:
		state = "failed"
	case f.ended:
		state = "ended"
	case status.Waiting:
		state = "waiting"
	}
	return sourceReport{admin.Source{
		Name: f.label, State: state, Status: status, LastProblem: f.problem,
		LagSeconds: seconds(f.lag(status.BacklogBytes, now)), DelaySeconds: seconds(f.health.delay),
	}, f.health}, len(f.pending) > 0 || status.BacklogBytes > 0
}

// lag is how long the oldest unread line has waited. It is no older than the last time that nothing waited, nor than
// the lines before it. So neither a quiet log nor one whose clock is wrong looks like a backlog.
func (f *feed) lag(backlogBytes int64, now time.Time) time.Duration {
	oldest := now
	if len(f.pending) > 0 {
		oldest = f.pending[0]
	}
	if backlogBytes < caughtUpBytes {
		f.caughtUpAt = oldest
	}
	unread := f.caughtUpAt
	if f.reached.After(unread) && f.reached.Before(now) {
		unread = f.reached
	}
	return max(now.Sub(oldest), now.Sub(unread), 0)
}

func seconds(d time.Duration) float64 { return d.Round(time.Millisecond).Seconds() }

func (d *Daemon) describeSources(now time.Time) (reports []sourceReport, waiting bool) {
	if d.worker != nil {
		return describeTopics(d.snapshot.Load().fleet), false
	}
	for _, f := range d.feeds {
		report, waits := f.report(now)
		reports, waiting = append(reports, report), waiting || waits
	}
	return reports, waiting
}
