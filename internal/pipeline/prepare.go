package pipeline

import (
	"slices"

	"github.com/levee/levee/internal/features"
	"github.com/levee/levee/internal/prefetch"
	"github.com/levee/levee/schemas"
)

// lookAhead is how many events lie between the steps of loading a sender's windows, so that none waits for memory.
const lookAhead = 3

// Prepared is an event with the work done that needs no state. It points at its event.
type Prepared struct {
	observation features.Observation
	// ahead is a later event of the same batch, if there is one.
	ahead *Prepared
	// sameSender says that the event before had its sender, whose windows are then at hand.
	sameSender bool
}

// Preparer does that work ahead of a core, on another goroutine. It is not safe for concurrent use, so each needs its own.
type Preparer struct {
	hosts    *hostTable
	observer *features.Observer
}

// NewPreparer makes a preparer for this core. It may be called from any goroutine.
func (c *Core) NewPreparer() *Preparer {
	return &Preparer{hosts: &c.counter.hosts, observer: features.NewObserver(c.counter.seed)}
}

// Prepare appends the events for [Core.ProcessPrepared]. They must not move or change until then.
func (p *Preparer) Prepare(events []schemas.Event, to []Prepared) []Prepared {
	held := len(to)
	to = slices.Grow(to, len(events))[:held+len(events)]
	batch := to[held:]
	for i := range batch {
		this := &batch[i]
		p.observer.Observe(&events[i], p.hosts.Site(events[i].Site), &this.observation)
		this.ahead, this.sameSender = nil, i > 0 && batch[i-1].observation.Sender == this.observation.Sender
		if i+lookAhead < len(batch) {
			this.ahead = &batch[i+lookAhead]
		}
	}
	return to
}

// ProcessPrepared is [Core.Process] for an event that has been through one of this core's preparers.
func (c *Core) ProcessPrepared(p *Prepared) schemas.Action {
	if soon := p.ahead; soon != nil {
		prefetch.Whole(soon.observation.Event)
		if sender := soon.observation.Sender; !soon.sameSender {
			c.counter.shards[sender.Shard(NumShards)].ExpectSoon(sender)
		}
		if later := soon.ahead; later != nil {
			if sender := later.observation.Sender; !later.sameSender {
				c.counter.shards[sender.Shard(NumShards)].Expect(sender)
			}
			if later.ahead != nil {
				prefetch.Whole(later.ahead)
			}
		}
	}
	return c.process(&p.observation)
}
