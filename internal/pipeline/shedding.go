package pipeline

import (
	"slices"

	"github.com/levee/levee/internal/features"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/internal/shed"
	"github.com/levee/levee/schemas"
)

const (
	// One request in sampledOneIn stands for the rest in the roll-ups, and as many of a flood's still count.
	sampledOneIn = 16
	// veryBusy is the 3-second window of a sender of 1,000 requests a second, which is past every threshold.
	veryBusy = 3500
)

// shedding is the counter's part in an overload. It is never saved.
type shedding struct {
	stage  shed.Stage
	counts shed.Counts
	// sieve is made when first needed.
	sieve *shed.Sieve
	dice  uint64
	// heldAt is the tick at which the judges were last held.
	heldAt int64
	// hunted has, by site, the routes on which the judge looks for a campaign's members.
	hunted [][]uint64
}

// draw is true for one call in sampledOneIn, in no rhythm that traffic could share.
func (s *shedding) draw() bool {
	s.dice = s.dice*6364136223846793005 + 1442695040888963407
	return s.dice>>32%sampledOneIn == 0
}

// Shed has the core leave out a stage's work from the next event on. Every event still gets its verdict.
func (c *Core) Shed(stage shed.Stage) {
	s := &c.counter.shedding
	if s.stage >= shed.Senders && stage < shed.Senders {
		for _, site := range c.sites {
			site.judge.Resume(c.clock.Tick)
		}
	}
	if s.stage = stage; stage > shed.None && s.sieve == nil {
		s.sieve, s.hunted = shed.NewSieve(c.seed), make([][]uint64, len(c.sites))
	}
	c.holdJudges(c.clock.Tick)
}

// ShedCounts says how much has been left out.
func (c *Core) ShedCounts() shed.Counts { return c.counter.shedding.counts }

func (c *Core) holdJudges(tick int64) {
	if s := &c.counter.shedding; s.stage >= shed.Learning && s.heldAt != tick {
		s.heldAt = tick
		for index, site := range c.sites {
			site.judge.Hold(tick)
			s.hunted[index] = site.judge.Hunted(s.hunted[index][:0])
		}
	}
}

// overlooks reports whether a sender is outside the share that counts whole.
func (s *shedding) overlooks(sender measure.Key) bool {
	return s.stage >= shed.Senders && !s.sieve.Keeps(sender)
}

// sheds does what is left to do for an observation in an overload, and reports false if it is to count as usual.
func (c *counter) sheds(o *features.Observation, tick int64) bool {
	s := &c.shedding
	if c.sampleRequest(o); s.stage >= shed.Learning {
		s.counts[shed.Learning]++
	}
	if s.stage < shed.Floods {
		return false
	}
	request := shed.Request{Event: o.Event, Sender: o.Sender, Claim: o.Claim, Embedded: o.Embedded(), Served: o.Served()}
	attention, cause := shed.Whole, shed.None
	if s.overlooks(o.Sender) {
		routes := o.Routes()
		hunted := slices.ContainsFunc(s.hunted[o.Site], func(key uint64) bool { return slices.Contains(routes[:], key) })
		attention = s.sieve.Attend(&request, hunted, tick)
	}
	if attention == shed.Little {
		cause = shed.Senders
	} else if c.floods(o) && !s.draw() {
		cause = shed.Floods
	}
	if cause != shed.None && o.Event.Gate != schemas.GateSolved && !s.sieve.Vouches(&request, tick) {
		s.counts[cause]++
		return true
	}
	if attention == shed.Little && request.Embedded && o.Event.Referer == "" {
		o = referred(o)
	}
	if attention != shed.Whole {
		c.countAlone(o, tick)
	}
	return attention != shed.Whole
}

// referred gives an asset a referer, since without one it only counts after a page, and that was left out.
func referred(o *features.Observation) *features.Observation {
	event, observation := *o.Event, *o
	event.Referer, observation.Event = "-", &event
	return &observation
}

func (c *counter) sampleRequest(o *features.Observation) {
	switch {
	case !c.options.Rollups || o.Event.Note:
	case c.shedding.draw():
		c.noteRequests(o, c.windowsOf(o.Sender), sampledOneIn)
	default:
		c.shedding.counts[shed.Detail]++
	}
}

func (c *counter) windowsOf(sender measure.Key) *measure.Subject {
	return c.shards[sender.Shard(NumShards)].Find(sender)
}

// floods reports whether a request's sender is stopped already, or very busy. One that only meets a campaign's
// traits is not stopped, since it may yet show itself a visitor.
func (c *counter) floods(o *features.Observation) bool {
	if d := c.met; d != nil && d.Action >= schemas.Challenge && d.Subject.Kind != schemas.KindCampaign && o.Event.Pass == "" {
		return true
	}
	sender := c.windowsOf(o.Sender)
	return sender != nil && sender.Count(measure.Requests, measure.Burst) >= veryBusy
}

// countAlone screens a sender and its identities, and keeps the request out of its network's windows and its route's tally.
// Were busy senders tallied beside a share of the rest, a crowd's keenest members would look like a campaign.
func (c *counter) countAlone(o *features.Observation, tick int64) {
	index := o.Sender.Shard(NumShards)
	// A shard tallies nothing of a request that is far behind its tick.
	farAhead := o.Event.Time.Unix() + features.MaxLateSeconds + 1
	if !c.shards[index].CountSender(o, &c.models[o.Site].Habits, max(farAhead, tick), &c.step) {
		c.counts.Late++
		return
	}
	c.busy |= 1 << index
	c.check(&c.step, o.Site)
	c.countIdentities(o, tick)
}
