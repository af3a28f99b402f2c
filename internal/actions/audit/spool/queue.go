package spool

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/levee/levee/internal/wake"
)

// stallTime is how long a delivery may take before the remote log counts as failing.
const stallTime = 5 * time.Second

var errStalled = errors.New("no answer")

// State describes one of a spool's queues. Its totals run from [Open].
type State struct {
	// Rows and Bytes are what waits on disk.
	Rows  int
	Bytes int64
	// Full says that the latest append overflowed, and no room has been made since.
	Full bool
	// Failure is why records are not being delivered, or nil.
	Failure error
	// Delivered counts records, and Errors the attempts that failed.
	Delivered, Errors uint64
	// Overflowed counts the records that found no room, and Damaged the lines that were torn or spoiled on disk.
	Overflowed, Damaged uint64
}

// A sender delivers lines of JSON, and says how many of them it could read.
type sender func(ctx context.Context, lines [][]byte) (sound int, err error)

// queue is a series of segments, and the courier that empties it.
type queue struct {
	dir string
	// name is the pattern of its segments' names.
	name     string
	maxBytes int64
	sender   sender

	// wake tells the courier of new records, and hurry that someone waits for them.
	wake, hurry chan struct{}
	stop        context.CancelFunc
	stopped     chan struct{}

	// writing is held over writes to the disk, and is taken before mu.
	writing    sync.Mutex
	file       *os.File
	active     *segment
	lastNumber uint64

	mu           sync.Mutex
	segments     []*segment
	state        State
	sendingSince time.Time
	// settled counts the segments that are done with, and changed is closed after each attempt.
	settled int
	changed chan struct{}
}

func newQueue(dir, name string, maxBytes int64, send sender) *queue {
	return &queue{
		dir: dir, name: name, maxBytes: maxBytes, sender: send,
		wake: make(chan struct{}, 1), hurry: make(chan struct{}, 1), stopped: make(chan struct{}), changed: make(chan struct{}),
	}
}

func (q *queue) start() {
	ctx, cancel := context.WithCancel(context.Background())
	q.stop = cancel
	go q.courier(ctx)
}

// append counts and drops the lines that find no room.
func (q *queue) append(lines [][]byte) error {
	q.writing.Lock()
	defer q.writing.Unlock()
	room, fitting := q.maxBytes-q.look().Bytes, 0
	for ; fitting < len(lines) && int64(len(lines[fitting])) <= room; fitting++ {
		room -= int64(len(lines[fitting]))
	}
	data := bytes.Join(lines[:fitting], nil)
	if fitting > 0 {
		if err := q.write(data); err != nil {
			return err
		}
		q.active.rows, q.active.bytes = q.active.rows+fitting, q.active.bytes+int64(len(data))
	}
	q.update(func(state *State) {
		state.Rows, state.Bytes = state.Rows+fitting, state.Bytes+int64(len(data))
		state.Full, state.Overflowed = fitting < len(lines), state.Overflowed+uint64(len(lines)-fitting)
	})
	wake.Nudge(q.wake)
	return nil
}

func (q *queue) close() {
	q.stop()
	<-q.stopped
	q.writing.Lock()
	defer q.writing.Unlock()
	q.seal()
}

func (q *queue) look() State {
	q.mu.Lock()
	defer q.mu.Unlock()
	state := q.state
	if taken := time.Since(q.sendingSince); state.Failure == nil && !q.sendingSince.IsZero() && taken > stallTime {
		state.Failure = fmt.Errorf("%w for %s", errStalled, taken.Round(time.Second))
	}
	return state
}

func (q *queue) update(change func(*State)) {
	q.mu.Lock()
	defer q.mu.Unlock()
	change(&q.state)
}

func (q *queue) drain(ctx context.Context) error {
	var goal, settled int
	var changed chan struct{}
	q.update(func(*State) { goal = q.settled + len(q.segments) })
	for {
		q.update(func(*State) { settled, changed = q.settled, q.changed })
		state := q.look()
		if state.Failure != nil || settled >= goal {
			return state.Failure
		}
		wake.Nudge(q.hurry)
		select {
		case <-changed:
		case <-ctx.Done():
			return fmt.Errorf("%d records still wait in the spool: %w", state.Rows, ctx.Err())
		}
	}
}
