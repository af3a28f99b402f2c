package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/pipeline"
)

// task is the work on one partition. It goes on through a rebalance that leaves the partition here.
type task struct {
	place  broker.Place
	cancel context.CancelFunc
	// stop asks for a last checkpoint, and done is closed at the end.
	stop, done chan struct{}
	// calls are run on the task's machine.
	calls chan func(machine)

	started    func()
	running    atomic.Bool
	stats      atomic.Pointer[pipeline.Stats]
	checkpoint atomic.Pointer[checkpointResult]
}

type checkpointResult struct {
	at    time.Time
	bytes int
	err   error
}

// countTasks needs the lock.
func (w *Worker) countTasks() (logs, shares int, judge bool) {
	for place := range w.tasks {
		switch place.Topic {
		case w.names.findings:
			judge = true
		case w.names.events:
			shares++
		default:
			logs++
		}
	}
	return logs, shares, judge
}

func (w *Worker) countShares() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, shares, _ := w.countTasks()
	return shares
}

func (w *Worker) start(ctx context.Context, place broker.Place) *task {
	t, what := &task{place: place, stop: make(chan struct{}), done: make(chan struct{}), calls: make(chan func(machine))}, "partition "+place.String()
	t.started = func() {
		if !t.running.Swap(true) {
			w.troubles.note(what, nil)
		}
	}
	ctx, t.cancel = context.WithCancel(ctx)
	go func() {
		defer close(t.done)
		defer t.cancel()
		w.persist(ctx, what, func() error {
			defer w.retire(t)
			err := w.work(ctx, t)
			if errors.Is(err, compat.ErrNewer) {
				select {
				case w.tooNew <- fmt.Errorf("%s: %w", what, err):
				default:
				}
			}
			return err
		})
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.tasks, place)
	}()
	return t
}

func (w *Worker) work(ctx context.Context, t *task) error {
	partition := t.place.Partition
	switch t.place.Topic {
	case w.names.findings:
		defer w.control.announceJudge(nil)
		return (&follower{w: w, task: t, topic: w.topics.findings, machine: &judge{w: w}}).run(ctx)
	case w.names.events:
		machine := &share{w: w, task: t, index: partition}
		return (&follower{w: w, task: t, topic: w.topics.events, machine: machine, partition: partition, statePartition: partition + 1}).run(ctx)
	}
	log := w.logs[slices.IndexFunc(w.logs, func(log *logTopic) bool { return log.Topic == t.place.Topic })]
	return w.collect.own(ctx, log, partition, t.started)
}

// retire keeps the worker's totals from falling when a share ends.
func (w *Worker) retire(t *task) {
	w.mu.Lock()
	defer w.mu.Unlock()
	t.running.Store(false)
	if stats := t.stats.Swap(nil); stats != nil {
		w.retired.Add(&pipeline.Stats{Counts: stats.Counts, Evicted: stats.Evicted})
	}
}

func (w *Worker) allTasks() []*task {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Collect(maps.Values(w.tasks))
}

func (w *Worker) taskAt(place broker.Place) *task {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.tasks[place]
}

// stopTasks gives the shares and the judge that are running time for a last checkpoint.
func (w *Worker) stopTasks() {
	w.mu.Lock()
	w.leaving = true
	w.mu.Unlock()
	tasks := w.allTasks()
	for _, t := range tasks {
		close(t.stop)
		if !t.running.Load() || t.place.Topic != w.names.events && t.place.Topic != w.names.findings {
			t.cancel()
		}
	}
	for _, t := range tasks {
		<-t.done
	}
}
