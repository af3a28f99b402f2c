package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/timing"
	"github.com/levee/levee/internal/wake"
	"github.com/levee/levee/schemas"
)

const (
	// With slowRows waiting, the sources are held back for a disk that works.
	slowRows = 8192
	// maxRows is what may pile up while the disk fails. Further outcomes are lost.
	maxRows = 65536
	// stallTime is how long a write may take before the disk counts as failing.
	stallTime = 30 * time.Second
	// The waits between attempts double from firstRetry to lastRetry, which gives about a minute in all.
	maxAttempts           = 18
	firstRetry, lastRetry = 100 * time.Millisecond, 5 * time.Second
)

var errQueueFull = errors.New("too many writes are waiting for the disk")

// job is one outcome on its way to disk.
type job struct {
	actions.Outcome
	// whole says that Change.Put holds every decision, so that the store's others are stale.
	whole bool
	// done, if set, gets the result of the first attempt.
	done chan<- error
}

func (j *job) rows() int {
	const pagesPerRow = 8
	return max(len(j.Entries), len(j.Change.Put)+len(j.Change.Lift), len(j.Change.Standings), len(j.Erasures), (len(j.Change.Visitors)+pagesPerRow-1)/pagesPerRow)
}

func (j *job) tell(err error) {
	if j.done != nil {
		j.done <- err
		j.done = nil
	}
}

// journal writes outcomes in their order, to the audit and then to the store. A crash between the two
// is mended when the lines are read again; the other way round it would leave a decision without a record.
// Only while the audit fails does Redis come first.
type journal struct {
	folder *folder
	log    *slog.Logger
	now    func() time.Time
	// retryWait gives the pause after so many failed attempts.
	retryWait func(failures int) time.Duration
	// wake tells the writer of a job, and room tells the core of finished ones.
	wake, room chan struct{}
	// witness, if set, sees each outcome before it waits for the disk.
	witness func(*actions.Outcome)
	busy    timing.Busy
	// ahead counts the jobs, from the first of those being written, whose changes the store already has. It is the writer's.
	ahead int

	mu    sync.Mutex
	queue []job
	state journalState
}

type journalState struct {
	// Roll-ups are counted apart, so that they cannot crowd out a decision.
	rows, rollupRows int
	writingSince     time.Time
	failure          error
	// behind says that changes were lost, and no whole job has been queued since.
	behind bool
	// gaps counts the times that anything was lost, and lost the audit records.
	errors, gaps, lost uint64
}

func newJournal(folder *folder, log *slog.Logger, now func() time.Time) *journal {
	return &journal{
		folder: folder, log: log, now: now, wake: make(chan struct{}, 1), room: make(chan struct{}, 1),
		retryWait: func(failures int) time.Duration { return min(firstRetry<<(failures-1), lastRetry) },
	}
}

// add queues a job, and never waits.
func (j *journal) add(next job) {
	if j.witness != nil {
		j.witness(&next.Outcome)
	}
	if len(next.Change.Visitors) > 0 && j.folder.redis == nil {
		next.Change.Visitors = nil
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	full := j.state.rows >= maxRows || len(j.queue) >= maxRows
	if full || j.state.rollupRows >= maxRows {
		j.state.lost, next.Pages = j.state.lost+uint64(next.rollupRows()), nil
	}
	switch {
	case full:
		next.tell(errQueueFull)
		if next.rows() > 0 {
			j.state.lose(len(next.Entries))
		}
		return
	case j.state.failure != nil:
		if next.tell(j.state.failure); next.rows()+len(next.Pages) == 0 && !next.whole {
			return
		}
	}
	j.state.rows, j.state.rollupRows = j.state.rows+next.rows(), j.state.rollupRows+next.rollupRows()
	j.state.behind = j.state.behind && !next.whole
	j.queue = append(j.queue, next)
	wake.Nudge(j.wake)
}

// commit queues an outcome. The channel says whether it is durable, and with it all that came before.
func (j *journal) commit(outcome actions.Outcome) <-chan error {
	done := make(chan error, 1)
	j.add(job{Outcome: outcome, done: done})
	return done
}

func (s *journalState) lose(records int) {
	s.behind = true
	s.gaps++
	s.lost += uint64(records)
}

// look gives the state, with a write that hangs as a failure.
func (j *journal) look() journalState {
	j.mu.Lock()
	defer j.mu.Unlock()
	state := j.state
	if taken := j.now().Sub(state.writingSince); state.failure == nil && !state.writingSince.IsZero() && taken > stallTime {
		state.failure = fmt.Errorf("a write has not ended after %s", taken.Round(time.Second))
	}
	return state
}

func (j *journal) update(change func(*journalState)) {
	j.mu.Lock()
	defer j.mu.Unlock()
	change(&j.state)
}

// run writes until stop is closed and the queue is empty.
func (j *journal) run(stop <-chan struct{}) {
	for stopping := false; !stopping; {
		select {
		case <-j.wake:
		case <-stop:
			stopping = true
		}
		j.mu.Lock()
		group := j.queue
		j.queue = nil
		j.mu.Unlock()
		if len(group) > 0 {
			began := time.Now()
			j.write(group, stop)
			j.ahead = max(j.ahead-len(group), 0)
			j.busy.Since(began)
			wake.Nudge(j.room)
		}
	}
}

// write stores a group of jobs, or gives it up.
func (j *journal) write(group []job, stop <-chan struct{}) {
	var records []schemas.AuditRecord
	rows, whole := 0, false
	for i := range group {
		rows, whole = rows+group[i].rows(), whole || group[i].whole
		for k := range group[i].Entries {
			entry := &group[i].Entries[k]
			records = append(records, j.folder.keys.Record(entry.Kind, &entry.Decision))
			records[len(records)-1].DecisionID = entry.Judges
		}
	}
	rollup := j.redactPages(group)
	rollupRows := rollup.Rows()
	if rows+rollupRows == 0 && !whole {
		// Nothing is written, so nothing is learned about the disk.
		failure := j.look().failure
		for i := range group {
			group[i].tell(failure)
		}
		return
	}
	defer j.update(func(s *journalState) { s.rows, s.rollupRows = s.rows-rows, s.rollupRows-rollupRows })
	for attempt := 1; ; attempt++ {
		j.update(func(s *journalState) { s.writingSince = j.now() })
		var err error
		stones := j.folder.forgotten.Stones()
		records = slices.DeleteFunc(records, func(r schemas.AuditRecord) bool { return stones.CoverRecord(&r) })
		if len(records) > 0 {
			err = j.folder.audit.Append(context.Background(), records)
		}
		if err == nil {
			records, err = nil, j.applyRest(group)
		}
		if (err == nil || deferred(err)) && rollupRows > 0 {
			err = cmp.Or(j.folder.audit.AppendRollup(context.Background(), rollup.Without(stones)), err)
		}
		if j.settle(group, err); err == nil || deferred(err) {
			return
		}
		if attempt == maxAttempts || !j.awaitRetry(group, j.retryWait(attempt), stop) {
			j.update(func(s *journalState) { s.lose(len(records) + rollupRows) })
			j.log.Error("gave up on a write", "lost_audit_records", len(records)+rollupRows, "error", err)
			return
		}
	}
}

// awaitRetry reports false if the writer is stopped first.
func (j *journal) awaitRetry(group []job, length time.Duration, stop <-chan struct{}) (due bool) {
	defer wake.Nudge(j.wake)
	for retry := time.After(length); ; {
		if j.folder.redis != nil {
			j.applyAhead(group)
		}
		select {
		case <-j.wake:
		case <-retry:
			return true
		case <-stop:
			return false
		}
	}
}

// settle notes how an attempt went, and tells those who wait for it.
func (j *journal) settle(group []job, err error) {
	j.mu.Lock()
	failedBefore := j.state.failure != nil
	j.state.failure, j.state.writingSince = err, time.Time{}
	if err != nil {
		j.state.errors++
		for i := range j.queue {
			j.queue[i].tell(err)
		}
	}
	j.mu.Unlock()
	for i := range group {
		group[i].tell(err)
	}
	if err != nil && !failedBefore {
		j.log.Error("storage is failing; detection goes on, and writes are retried", "error", err)
	} else if err == nil && failedBefore {
		j.log.Info("storage works again")
	}
}
