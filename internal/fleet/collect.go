package fleet

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/wake"
)

const (
	// roundEvery is the least time between two rounds while there is no backlog. Such a round waits parseTime
	// for the other partitions of a fetch.
	roundEvery, parseTime = fetchEvery / 2, 10 * time.Millisecond
	// beatEvery is the most time between two batches to a share. They let the judge's time pass and show the lag.
	beatEvery = 500 * time.Millisecond
	lookEvery = 100 * time.Millisecond
	// While the shares are over congestedLag behind, a round takes only congestedEvents that the clock has left behind.
	congestedLag, congestedEvents = 1500 * time.Millisecond, 256
)

// collect is the collector role: it sends the events of this worker's log partitions to the shares, in order of time.
type collect struct {
	w     *Worker
	wake  chan struct{}
	clock clock
	// batches holds the round so far, by share.
	batches  []batchWriter
	thinning thinning
	payload  []byte
	// sentAt and sentClock are of the latest round that reached every share.
	sentAt    time.Time
	sentClock pipeline.Moment

	mu sync.Mutex
	// queues is replaced, never changed.
	queues []*queue
}

func newCollect(w *Worker) *collect {
	return &collect{w: w, wake: make(chan struct{}, 1), batches: make([]batchWriter, w.shares)}
}

// own reads a log partition until the context ends or reading fails.
func (c *collect) own(ctx context.Context, log *logTopic, partition int, started func()) error {
	q := newQueue(log, partition)
	c.update(func(queues []*queue) []*queue { return append(queues, q) })
	defer c.update(func(queues []*queue) []*queue {
		return slices.DeleteFunc(queues, func(other *queue) bool { return other == q })
	})
	return c.w.read(ctx, log, partition, func(next chunk) error {
		select {
		case q.chunks <- next:
			started()
			wake.Nudge(c.wake)
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

func (c *collect) update(change func([]*queue) []*queue) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queues = change(slices.Clone(c.queues))
	wake.Nudge(c.wake)
}

func (c *collect) owned() []*queue {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.queues
}

// run makes rounds until the context ends. A round that fails is kept and sent again, since its queues have moved on.
func (c *collect) run(ctx context.Context) {
	timer := time.NewTicker(lookEvery)
	defer timer.Stop()
	var announced collectorPulse
	for ctx.Err() == nil {
		queues, began := c.owned(), time.Now()
		events := c.fill(queues, began)
		records := c.seal(queues, began)
		c.w.persist(ctx, "sending events", func() error { return c.send(ctx, records) })
		if ctx.Err() != nil {
			return
		}
		next, waiting := c.standing(queues, began)
		moved := next.Clock != announced.Clock
		if moved || !maps.Equal(next.Heads, announced.Heads) {
			announced = next
			c.w.control.announceCollector(next)
		}
		switch {
		case waiting && (events > 0 || moved) && !isLive(c.clock.now.Second(), began):
		case events > 0 && !c.full():
			wake.After(ctx, roundEvery-time.Since(began))
		case events == 0:
			select {
			case <-c.wake:
				if isLive(c.clock.now.Second(), began) {
					wake.After(ctx, parseTime)
				}
			case <-timer.C:
			case <-ctx.Done():
			}
		}
	}
}

// fill begins a round with the events that are due, moving the clock as far as it may go.
func (c *collect) fill(queues []*queue, wall time.Time) (events int) {
	for i := range c.batches {
		c.batches[i].reset()
	}
	o, congested := c.w.control.outlook(queues, wall)
	others, lateBudget := len(o.heads), -1
	if congested {
		lateBudget = congestedEvents
	}
	for {
		o.heads = o.heads[:others]
		for _, q := range queues {
			q.refill(wall)
			if q.head() != 0 {
				o.heads = append(o.heads, head{q.head(), true, q.since})
			}
			o.historyUntil = max(o.historyUntil, q.historyUntil())
		}
		moved := c.clock.step(&o, wall)
		if c.clock.resting(wall) {
			return events
		}
		released := c.release(queues, &lateBudget, wall)
		events += released
		if c.full() || !moved && released == 0 {
			return events
		}
	}
}

func (c *collect) full() bool {
	return slices.ContainsFunc(c.batches, func(b batchWriter) bool { return len(b.entries) >= partBytes })
}

// release adds the events that the clock has reached, merged over the queues, until a batch is full.
func (c *collect) release(queues []*queue, lateBudget *int, wall time.Time) (events int) {
	now := c.clock.now.Second()
	for full := false; !full; events++ {
		best := -1
		for i, q := range queues {
			if q.isDue(now) && (*lateBudget != 0 || !c.clock.leftBehind(q.head())) && (best < 0 || c.before(q, queues[best])) {
				best = i
			}
		}
		if best < 0 {
			break
		}
		q := queues[best]
		if c.clock.leftBehind(q.head()) {
			*lateBudget--
			q.log.tally.lateAt.Store(wall.Unix())
		}
		c.clock.sent(q.head())
		q.inRound = true
		full = c.route(best, q)
		q.next++
		if q.next == len(q.events) {
			q.refill(wall)
		}
	}
	return events
}

// before orders two queues' next events. A backlog that the clock has left behind comes after what is on time.
func (c *collect) before(a, b *queue) bool {
	x, y := &a.events[a.next], &b.events[b.next]
	if x.due != y.due {
		if late := c.clock.leftBehind(x.due); late != c.clock.leftBehind(y.due) {
			return !late
		}
		return x.due < y.due
	}
	// Many logs have whole seconds, and within one the records' own times are the best guide.
	if x.nanosecond != y.nanosecond {
		return x.nanosecond < y.nanosecond
	}
	return x.stamp < y.stamp
}

// route adds a queue's next event to the batches of its shares, and reports whether one of those is full.
func (c *collect) route(source int, q *queue) (full bool) {
	e := &q.events[q.next]
	weight := c.thinning.weigh(e.voice, e.second)
	if weight == 0 {
		q.log.tally.thinned.Add(1)
		return false
	}
	for _, stop := range e.stops {
		if stop.Parts == 0 {
			break
		}
		batch := &c.batches[stop.Share]
		batch.reach(c.clock.now)
		batch.add(source, stop.Parts, weight, e)
		full = full || len(batch.entries) >= partBytes
	}
	return full
}

// seal ends a round, and gives its record for each share, or nil. A share without events hears only of a
// clock that has moved, or gets a beat.
func (c *collect) seal(queues []*queue, wall time.Time) [][]byte {
	records := make([][]byte, len(c.batches))
	if len(queues) == 0 {
		return records
	}
	all := c.clock.now != c.sentClock || wall.Sub(c.sentAt) >= beatEvery
	if all {
		c.sentAt, c.sentClock = wall, c.clock.now
	}
	head := sync.OnceValue(func() []byte {
		head := batchHead{Sent: wall}
		for _, q := range queues {
			head.Sources, head.HistoryUntil = append(head.Sources, batchSource{q.name, q.note.Began}), max(head.HistoryUntil, q.historyUntil())
		}
		return encode(&head)
	})
	for share := range c.batches {
		if batch := &c.batches[share]; all || batch.events > 0 {
			batch.reach(c.clock.now)
			c.payload = batch.appendPayload(c.payload[:0], head())
			records[share] = c.w.framer.seal(kindBatch, c.payload)
		}
	}
	return records
}

// send returns once Kafka has a round.
func (c *collect) send(ctx context.Context, records [][]byte) error {
	var writes errgroup.Group
	for share, record := range records {
		if record != nil {
			writes.Go(func() error { return send(ctx, c.w.topics.events, share, [][]byte{record}) })
		}
	}
	return writes.Wait()
}

// standing says, once a round is safe, where this collector stands and whether any of its events wait.
func (c *collect) standing(queues []*queue, wall time.Time) (word collectorPulse, waiting bool) {
	word = collectorPulse{Clock: c.clock.now, Heads: map[string]int64{}}
	for _, q := range queues {
		q.refill(wall)
		if q.known {
			word.Heads[q.name], waiting = q.head(), waiting || q.head() != 0
		}
		q.publish(wall)
	}
	return word, waiting
}
