package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/compat"
)

const (
	// A checkpoint is taken every checkpointEvery, or every idleCheckpointEvery without traffic.
	checkpointEvery, idleCheckpointEvery = 30 * time.Second, 5 * time.Minute
	// restPerCost keeps checkpoints to 1% of a worker's time, within those bounds.
	restPerCost = 100
	// staleQuestion is the age from which nobody waits for an answer.
	staleQuestion = 30 * time.Second
)

// machine is a share or the judge: state that follows from the records of one partition, in their order.
type machine interface {
	// load makes the state that a snapshot holds. The snapshot is foreign if it is of a fleet with another identity.
	load(snapshot io.Reader, foreign bool) error
	// begin follows a load, or stands in for one that failed. Unless resumed, a new life begins.
	begin(ctx context.Context, loaded, resumed bool) error
	// step takes a record, and reports whether it was more than a sign of life.
	step(offset int64, k kind, payload []byte) (busy bool, err error)
	// flush returns once Kafka has all that the steps so far have led to. It may be called again after an error.
	flush(ctx context.Context, behind bool) error
	save(to io.Writer) error
	// barrier gives a function that returns nil once the effects so far that lie outside Kafka are safe.
	barrier() func(context.Context) error
}

// follower runs a machine over its partition.
type follower struct {
	w       *Worker
	task    *task
	topic   *broker.Topic
	machine machine
	// partition is the machine's own, and statePartition that of its snapshots.
	partition, statePartition int

	next int64
	slot int
	// savedAt is when the latest checkpoint began, and rest how long after that the next may.
	savedAt time.Time
	rest    time.Duration
	busy    bool
	// saving is set while a checkpoint is on its way, and gets its result.
	saving chan error
}

// run returns when the task is told to stop, after a last checkpoint.
func (f *follower) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := f.resume(ctx); err != nil {
		return err
	}
	f.task.started()
	fetches, failed := make(chan broker.Fetched), make(chan error, 1)
	go func(from int64) { failed <- f.fetch(ctx, from, fetches) }(f.next)
	for {
		var err error
		select {
		case got := <-fetches:
			err = f.consume(ctx, &got)
		case call := <-f.task.calls:
			call(f.machine)
		case result := <-f.saving:
			_ = f.endCheckpoint(result) // The status shows it, and it is tried again.
		case <-f.task.stop:
			f.lastCheckpoint(ctx)
			return nil
		case err = <-failed:
		}
		if err != nil {
			return err
		}
	}
}

func (f *follower) fetch(ctx context.Context, from int64, to chan<- broker.Fetched) error {
	for {
		got, err := f.topic.Fetch(ctx, f.partition, from)
		if err != nil {
			return err
		}
		select {
		case to <- got:
			from = got.Next
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// resume loads the state at the committed offset. A state that is not that one is saved before any record is read,
// so that whoever comes next repeats the same steps from the same start.
func (f *follower) resume(ctx context.Context) error {
	marks, err := f.topic.Committed(ctx, f.w.names.group)
	if err != nil {
		return err
	}
	end, err := f.topic.OffsetAt(ctx, f.partition, broker.End)
	if err != nil {
		return err
	}
	mark, known := marks[f.partition]
	var loaded, resumed bool
	if known {
		if loaded, resumed, err = f.load(ctx, mark); err != nil {
			return err
		}
	}
	f.next = mark.Offset
	if !known || f.next > end {
		if f.next, err = f.topic.OffsetAt(ctx, f.partition, broker.First); err != nil {
			return err
		}
		resumed = false
	}
	if err := f.machine.begin(ctx, loaded, resumed); err != nil {
		return err
	}
	f.savedAt, f.rest = time.Now(), checkpointEvery
	if resumed {
		return nil
	}
	if err := f.machine.flush(ctx, true); err != nil {
		return err
	}
	f.beginCheckpoint(ctx, func(context.Context) error { return nil })
	return f.endCheckpoint(<-f.saving)
}

func (f *follower) load(ctx context.Context, mark broker.Mark) (loaded, resumed bool, err error) {
	note, problem := parseSnapshotNote(mark.Note)
	f.slot = note.Slot
	if problem == nil {
		var snapshot io.Reader
		if snapshot, problem = f.w.readSnapshot(ctx, f.statePartition, note); problem == nil {
			problem = f.machine.load(snapshot, note.Fleet != f.w.identity)
		} else if !errors.Is(problem, errSnapshotGone) {
			return false, false, problem
		}
	}
	if errors.Is(problem, compat.ErrNewer) {
		return false, false, problem
	}
	if problem != nil {
		f.w.log.Warn("a checkpoint cannot be used, so its windows and models are learned anew", "partition", f.task.place, "cause", problem)
	}
	return problem == nil, problem == nil && note.Fleet == f.w.identity, nil
}

func (f *follower) consume(ctx context.Context, got *broker.Fetched) error {
	if got.Expired > 0 {
		f.w.expired.Add(got.Expired)
		f.w.log.Error("records were deleted before they could be read; see fleet.retention", "partition", f.task.place, "records", got.Expired)
	}
	for _, batch := range got.Skipped {
		f.w.rejected.Add(batch.Records())
		f.w.noteSkipped(f.task.place, &batch)
	}
	began, spent := time.Now(), &f.w.counting
	if _, judges := f.machine.(*judge); judges {
		spent = &f.w.judging
	}
	for _, record := range got.Records {
		k, payload, err := f.w.framer.open(record.Value)
		if errors.Is(err, compat.ErrNewer) {
			// Nothing beyond it is committed, so a worker that can read it will.
			return fmt.Errorf("offset %d: %w", record.Offset, err)
		}
		var busy bool
		if err == nil {
			busy, err = f.machine.step(record.Offset, k, payload)
		}
		f.busy = f.busy || busy
		if err != nil {
			f.w.noteRejected(f.task.place, err)
		}
	}
	spent.Since(began)
	f.next = got.Next
	f.w.persist(ctx, "passing on results", func() error { return f.machine.flush(ctx, got.Next < got.End) })
	waited := time.Since(f.savedAt)
	due := ctx.Err() == nil && f.saving == nil && waited >= f.rest && (f.busy || waited >= idleCheckpointEvery)
	if due && f.w.encoding.TryLock() {
		defer f.w.encoding.Unlock()
		f.beginCheckpoint(ctx, f.machine.barrier())
	}
	return ctx.Err()
}

// beginCheckpoint encodes the state in memory, and lets the machine go on while that is stored.
func (f *follower) beginCheckpoint(ctx context.Context, safe func(context.Context) error) {
	began, offset, slot := time.Now(), f.next, 1-f.slot
	data, err := compress(f.machine.save)
	f.w.checkpointing.Since(began)
	cost := time.Since(began) * time.Duration(max(f.w.countShares(), 1))
	f.savedAt, f.rest, f.busy = began, min(max(checkpointEvery, restPerCost*cost), idleCheckpointEvery), false
	f.saving = make(chan error, 1)
	go func(result chan<- error) {
		var note snapshotNote
		if err == nil {
			err = safe(ctx)
		}
		if err == nil {
			note, err = f.w.writeSnapshot(ctx, f.statePartition, slot, data)
		}
		if err == nil {
			err = f.w.commitSoon(ctx, f.topic, map[int]broker.Mark{f.partition: {Offset: offset, Note: noteText(note)}})
		}
		if ctx.Err() == nil {
			f.task.checkpoint.Store(&checkpointResult{began, data.size(), err})
		}
		result <- err
	}(f.saving)
}

func (f *follower) endCheckpoint(err error) error {
	f.saving = nil
	if err == nil {
		f.slot = 1 - f.slot
	} else {
		f.busy = true
	}
	return err
}

func (f *follower) lastCheckpoint(ctx context.Context) {
	if f.saving != nil {
		_ = f.endCheckpoint(<-f.saving) // The next one makes up for it.
	}
	f.beginCheckpoint(ctx, f.machine.barrier())
	if err := f.endCheckpoint(<-f.saving); err != nil {
		f.w.log.Warn("no last checkpoint was saved, so the next owner goes on from the one before", "partition", f.task.place, "error", err)
	}
}
