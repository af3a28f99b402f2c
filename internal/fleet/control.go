package fleet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/wake"
)

const (
	pulseEvery = time.Second
	// silentAfter is how long after its last pulse a worker counts as gone.
	silentAfter = 5 * time.Second
	// introduction is how long a collector waits to hear of every partition, and of the judge, after a change.
	introduction = 3 * time.Second
)

// control is this worker's end of the control topic, which every worker reads whole: pulses, and answers to questions.
type control struct {
	w   *Worker
	due chan struct{}

	mu sync.Mutex
	// own is the next pulse, and others holds the latest of each worker.
	own    pulse
	others map[string]heardPulse
	heads  map[string]heardHead
	// judge is the latest word of whoever has that role, this worker included.
	judge      judgePulse
	court      CourtStatus
	judgeAt    time.Time
	punctualAt struct{ own, any time.Time }
	// changedAt is when the group's latest generation began.
	changedAt     time.Time
	logPartitions int
	pending       map[string]chan answer
	// newer is the error for the latest record that was too new.
	newer error
}

type heardPulse struct {
	pulse
	at time.Time
}

type heardHead struct {
	second int64
	at     time.Time
}

func newControl(w *Worker) *control {
	return &control{
		w: w, due: make(chan struct{}, 1), own: pulse{Worker: w.name, Roles: w.options.Settings.Fleet.Roles},
		others: map[string]heardPulse{}, heads: map[string]heardHead{}, pending: map[string]chan answer{},
	}
}

func (c *control) locked(work func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	work()
}

// listen reads the topic from an offset on, until the context ends.
func (c *control) listen(ctx context.Context, from int64) {
	topic := c.w.topics.control
	for ctx.Err() == nil {
		c.w.persist(ctx, "reading the control topic", func() error {
			got, err := topic.Fetch(ctx, 0, from)
			if errors.Is(err, broker.ErrShorter) {
				got.Next, err = topic.OffsetAt(ctx, 0, broker.End)
			}
			if err != nil {
				return err
			}
			for _, record := range got.Records {
				c.hear(record)
			}
			from = got.Next
			return nil
		})
	}
}

func (c *control) hear(record broker.Record) {
	k, payload, err := c.w.framer.open(record.Value)
	var p pulse
	var a answer
	c.mu.Lock()
	defer c.mu.Unlock()
	switch now := time.Now(); {
	case errors.Is(err, compat.ErrNewer):
		c.newer = err
	case err != nil:
	case k == kindAnswer && decoding.Unmarshal(payload, &a) == nil:
		select {
		case c.pending[a.ID] <- a:
		default:
		}
	case k == kindPulse && decoding.Unmarshal(payload, &p) == nil && p.Worker != c.own.Worker:
		if _, known := c.others[p.Worker]; !known {
			wake.Nudge(c.due)
		}
		c.others[p.Worker] = heardPulse{p, now}
		if p.Leaving {
			delete(c.others, p.Worker)
		}
		if p.Collector != nil {
			for name, second := range p.Collector.Heads {
				c.heads[name] = heardHead{second, now}
			}
			if p.Collector.Punctual {
				c.punctualAt.any = now
			}
		}
		if p.Judge != nil && c.own.Judge == nil {
			c.noteJudge(*p.Judge, now)
		}
		c.w.wakeCollector()
	}
}

// mismatch says why the group has no protocol in common with this worker.
func (c *control) mismatch() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.newer != nil {
		return fmt.Errorf("its other workers' records are %w", c.newer)
	}
	return ErrMismatch
}

func (c *control) noteJudge(word judgePulse, now time.Time) {
	c.judge, c.judgeAt = word, now
	if word.Court != nil {
		c.court = *word.Court
	}
}

// speak sends this worker's pulses until the context ends.
func (c *control) speak(ctx context.Context) {
	ticker := time.NewTicker(pulseEvery)
	defer ticker.Stop()
	for {
		c.w.persist(ctx, "writing to the control topic", func() error { return c.beat(ctx, false) })
		select {
		case <-ticker.C:
		case <-c.due:
		case <-ctx.Done():
			return
		}
	}
}

func (c *control) beat(ctx context.Context, leaving bool) error {
	shares, policy := c.w.countShares(), c.w.policy.Load().digest
	var p pulse
	c.locked(func() {
		now := time.Now()
		maps.DeleteFunc(c.others, func(_ string, other heardPulse) bool { return now.Sub(other.at) > silentAfter })
		maps.DeleteFunc(c.heads, func(_ string, h heardHead) bool { return now.Sub(h.at) > 3*c.w.options.Settings.Fleet.Failover })
		p = c.own
		if p.Collector != nil {
			p.Collector = &collectorPulse{p.Collector.Clock, p.Collector.Heads, now.Sub(c.punctualAt.own) < 2*pulseEvery}
		}
		if p.Judge != nil {
			p.Judge, c.own.Judge.Court = new(*p.Judge), nil
		}
	})
	p.Shares, p.Policy, p.Leaving, p.Version = shares, policy, leaving, int(c.w.version.Load())
	return send(ctx, c.w.topics.control, 0, [][]byte{c.w.framer.sealMessage(kindPulse, &p)})
}

func (c *control) announceCollector(next collectorPulse) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.own.Collector = &next
	// What another worker last said of a partition must not come back if this one loses it.
	for name, second := range next.Heads {
		c.heads[name] = heardHead{second, time.Now()}
	}
	c.hurry()
}

// announceJudge takes nil once this worker has lost the role.
func (c *control) announceJudge(word *judgePulse) {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := c.own.Judge
	c.own.Judge = word
	if word == nil {
		return
	}
	c.noteJudge(*word, time.Now())
	if word.Court == nil && last != nil {
		word.Court = last.Court
	}
	if last == nil || last.Slowest != word.Slowest {
		c.hurry()
	}
	c.w.wakeCollector()
}

// hurry sends the pulse now, if there is anyone to wait for it.
func (c *control) hurry() {
	if len(c.others) > 0 {
		wake.Nudge(c.due)
	}
}

func (c *control) notePunctual(now time.Time) {
	c.locked(func() { c.punctualAt.own, c.punctualAt.any = now, now })
}

// punctual reports whether some gateway has lately kept good time.
func (c *control) punctual(now time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return now.Sub(c.punctualAt.any) < pipeline.WallTolerance
}

// outlook describes the fleet apart from the given queues' events. It also says whether the shares are falling behind.
func (c *control) outlook(queues []*queue, now time.Time) (o outlook, congested bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	o.furthest, o.heard = c.judge.Furthest, c.judge.Slowest
	for _, other := range c.others {
		if other.Collector != nil {
			o.furthest = max(o.furthest, other.Collector.Clock)
		}
	}
	known := len(queues)
	for name, h := range c.heads {
		if !slices.ContainsFunc(queues, func(q *queue) bool { return q.name == name }) {
			known++
			if h.second != 0 {
				o.heads = append(o.heads, head{second: h.second})
			}
		}
	}
	unheard := known < c.logPartitions || c.judgeAt.IsZero() || slices.ContainsFunc(queues, (*queue).unread)
	o.incomplete = unheard && now.Sub(c.changedAt) < introduction
	return o, now.Sub(c.judge.AsOf) > congestedLag
}
