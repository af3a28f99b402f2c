// Package outbox carries events from requests to a callback in batches, and never makes a request wait.
package outbox

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/levee/levee/internal/wake"
	"github.com/levee/levee/schemas"
)

// The bounds of the queue and of a batch. Bytes are those of the text that a client chooses.
const (
	MaxEvents     = 1 << 15
	maxBytes      = 32 << 20
	maxBatch      = 2048
	maxBatchBytes = 2 << 20
)

const (
	// linger is how long a batch waits to fill.
	linger      = 20 * time.Millisecond
	sendTimeout = 15 * time.Second
	// closeGrace is how long the last events have to leave.
	closeGrace = 2 * time.Second
)

// Send delivers a batch, which it must not keep.
type Send func(ctx context.Context, batch []schemas.Event) error

// Outbox is a bounded queue with one sender.
type Outbox struct {
	send   Send
	failed func(error)

	mu      sync.Mutex
	waiting []schemas.Event
	bytes   int
	closed  bool

	sent, dropped atomic.Uint64
	wake          chan struct{}
	closing, done chan struct{}
	cancel        context.CancelFunc
}

// New starts the sender. It tells failed of each batch that is lost.
func New(send Send, failed func(error)) *Outbox {
	ctx, cancel := context.WithCancel(context.Background())
	o := &Outbox{
		send: send, failed: failed, cancel: cancel,
		wake: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan struct{}),
	}
	go o.run(ctx)
	return o
}

func sizeOf(e *schemas.Event) int {
	return len(e.Site) + len(e.Method) + len(e.Path) + len(e.Query) + len(e.Referer) + len(e.Agent)
}

// Queued counts the events that wait.
func (o *Outbox) Queued() int {
	o.mu.Lock()
	defer o.mu.Unlock()
	return len(o.waiting)
}

// Add queues a copy of the event, or counts it as dropped.
func (o *Outbox) Add(e *schemas.Event) {
	size := sizeOf(e)
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.closed || len(o.waiting) == MaxEvents || o.bytes+size > maxBytes {
		o.dropped.Add(1)
		return
	}
	o.waiting, o.bytes = append(o.waiting, *e), o.bytes+size
	if len(o.waiting) == 1 {
		wake.Nudge(o.wake)
	}
}

// Counts gives the events delivered, and those lost to a full queue or a failed batch.
func (o *Outbox) Counts() (sent, dropped uint64) { return o.sent.Load(), o.dropped.Load() }

// Close sends what is queued, and returns within a few seconds even if the callback hangs. Call it once.
func (o *Outbox) Close() {
	o.mu.Lock()
	o.closed = true
	o.mu.Unlock()
	close(o.closing)
	for range 2 {
		select {
		case <-o.done:
		case <-time.After(closeGrace):
		}
		o.cancel()
	}
}

func (o *Outbox) run(ctx context.Context) {
	defer close(o.done)
	var taken []schemas.Event
	for last := false; !last; {
		select {
		case <-o.closing:
		case <-o.wake:
		}
		select {
		case <-o.closing:
		case <-time.After(linger):
		}
		o.mu.Lock()
		taken, o.waiting, o.bytes, last = o.waiting, taken[:0], 0, o.closed
		o.mu.Unlock()
		for rest := taken; len(rest) > 0; {
			count := batchSize(rest)
			if err := o.deliver(ctx, rest[:count:count]); err != nil {
				o.dropped.Add(uint64(count))
				o.failed(err)
			} else {
				o.sent.Add(uint64(count))
			}
			rest = rest[count:]
		}
		clear(taken)
	}
}

func batchSize(events []schemas.Event) (count int) {
	for bytes := 0; count < min(len(events), maxBatch) && bytes < maxBatchBytes; count++ {
		bytes += sizeOf(&events[count])
	}
	return count
}

// deliver tries once, since a batch that seems to have failed may have been counted.
func (o *Outbox) deliver(ctx context.Context, batch []schemas.Event) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the callback panicked: %v", cause)
		}
	}()
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, sendTimeout)
	defer cancel()
	return o.send(ctx, batch)
}
