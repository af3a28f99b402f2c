package pipeline

import (
	"time"

	"github.com/levee/levee/internal/features"
	"github.com/levee/levee/internal/instant"
	"github.com/levee/levee/internal/rollup"
	"github.com/levee/levee/schemas"
)

const (
	// maxJumpSeconds is how far one event may move the clock on its own word.
	maxJumpSeconds = 5
	// MaxAhead is how far ahead of the wall clock a live event may be stamped.
	MaxAhead = 15 * time.Minute
	// WallTolerance is how far from the wall clock a stamp may be and still count as the present.
	WallTolerance = time.Minute
	// stragglerMemory outlasts the minute after which abuse that goes on is reported again.
	stragglerMemory = 3 * time.Minute
	// rewindEvents is how many late events in a row show that the log itself has gone back in time.
	rewindEvents = 32
	// maxTickEvents ends a tick early, so that its summaries stay small however many events share a second.
	maxTickEvents = 1 << 15
)

// clock is event time. Fields are exported for gob.
type clock struct {
	// Tick is the second that is open, and Latest the latest stamp within reach of it.
	Tick    int64
	Latest  time.Time
	Started bool
	// Held is an event that would move the clock far. The next one shows whether it is a gap or a wrong date.
	Held     schemas.Event
	Observed features.Observation
	Met      *schemas.Decision
	Holding  bool
	// LateRun counts late events in a row, InTick the events of this tick, and SinceJump those since a long gap.
	LateRun, InTick, SinceJump int
	Straggler                  straggler

	// wall is the present time when running live, and zero in a replay.
	wall time.Time
	// heardPresent is when an event last came that was stamped with the present.
	heardPresent time.Time
}

// straggler is the latest finding that came from far behind the clock, and when it came by the wall clock.
type straggler struct{ Time, Heard time.Time }

// timing is how an event stands to the clock.
type timing uint8

const (
	onTime timing = iota
	// late events count for their own sender, as of their own time.
	late
	// held events wait for the next one.
	held
	// skewed events are dated too far ahead to count.
	skewed
)

// SetWall tells a live core the present time, which bounds how far events can move its clock.
func (c *Court) SetWall(now time.Time) { c.clock.wall = now }

// Now is the core's event time, and zero before the first event.
func (c *Court) Now() time.Time { return c.clock.Latest }

// present is the wall clock when live, and event time in a replay.
func (c *Court) present() time.Time {
	if c.clock.wall.IsZero() {
		return c.clock.Latest
	}
	return c.clock.wall
}

// afterAllEvents dates a person's order no earlier than the latest event, since a gateway's clock may run ahead of this host's.
func (c *Court) afterAllEvents(at time.Time) time.Time {
	return instant.Later(at, c.clock.Latest)
}

// arrive moves the clock for an event.
func (c *Core) arrive(e *schemas.Event) timing {
	k := &c.clock
	second, live := e.Time.Unix(), !k.wall.IsZero()
	if live && !k.admitsLive(e.Time) {
		c.counter.counts.Skewed++
		return skewed
	}
	if k.Holding && (!k.Started || second >= k.Tick-maxJumpSeconds) {
		c.settleHeld(second)
	}
	if k.Started && second < k.Tick-features.MaxLateSeconds {
		// Live, another source is merely behind, unless the clock has run ahead of the wall.
		if k.LateRun++; !live && k.LateRun < rewindEvents || live && (k.Tick <= k.wall.Unix()+maxJumpSeconds || !k.isPresent(e.Time)) {
			return late
		}
		c.Flush()
		k.Tick, k.Latest, k.SinceJump = second, e.Time, 0
		c.counter.counts.Rewinds++
	}
	k.LateRun = 0
	if (!k.Started || second > k.Tick+maxJumpSeconds) && (!live || second > k.wall.Unix()+maxJumpSeconds) {
		k.Held, k.Holding = *e, true
		return held
	}
	c.advance(e.Time)
	return onTime
}

func (k *clock) isPresent(stamp time.Time) bool { return stamp.Sub(k.wall).Abs() <= WallTolerance }

// admitsLive refuses a stamp from the future. A gateway whose clock is merely fast is followed,
// but not while another keeps good time, whose events would then all be late.
func (k *clock) admitsLive(stamp time.Time) bool {
	if k.isPresent(stamp) {
		k.heardPresent = k.wall
		return true
	}
	ahead := stamp.Sub(k.wall)
	return ahead < 0 || ahead <= MaxAhead && k.wall.Sub(k.heardPresent) > WallTolerance
}

// settleHeld counts or drops the held event, given the second of the one after it.
func (c *Core) settleHeld(next int64) {
	k := &c.clock
	k.Holding = false
	switch gap := k.Held.Time.Unix() - next; {
	case gap <= maxJumpSeconds:
		c.advance(k.Held.Time)
	case gap > features.MaxLateSeconds:
		c.counter.counts.Skewed++
		return
	default:
		c.advance(time.Unix(next, 0))
	}
	k.Observed.Event, c.counter.met = &k.Held, k.Met
	c.counter.count(&k.Observed, k.Tick)
	k.Observed.Event = nil
}

// advance closes the ticks before the given time.
func (c *Core) advance(to time.Time) {
	k := &c.clock
	second := to.Unix()
	if !k.Started {
		k.Tick, k.Latest, k.Started = second, to, true
	}
	if to.After(k.Latest) {
		k.Latest = to
	}
	k.SinceJump++
	if k.InTick++; second <= k.Tick {
		if k.InTick >= maxTickEvents {
			k.InTick = 0
			c.endTick(k.Tick)
		}
		return
	}
	if second > k.Tick+int64(24*time.Hour/time.Second) {
		k.SinceJump = 0
	}
	c.closeTicks(second)
	k.Tick, k.InTick = second, 0
	// Until a jump has proved real, the decisions that it skipped past may still be needed.
	if k.SinceJump > rewindEvents && k.wall.IsZero() {
		c.ladder.Expire(to.Add(-features.MaxLateSeconds * time.Second))
	}
}

// closeTicks ends ticks up to the given second, for as long as any shard has work.
func (c *Core) closeTicks(until int64) {
	for k := &c.clock; k.Tick < until && c.counter.busy != 0; {
		k.Tick++
		c.endTick(k.Tick)
	}
}

// Idle is for a live core to be called now and then. It frees what has expired, and once no event
// has come for a while, closes the ticks that the next event would have closed.
func (c *Core) Idle(quietFor time.Duration) {
	k := &c.clock
	if k.Holding && k.Held.Time.Before(k.wall) {
		c.settleHeld(k.Held.Time.Unix())
	}
	if k.Started {
		c.closeTicks(k.Latest.Add(quietFor).Unix())
		c.counter.handSheet()
		c.closeMinutes(k.Latest.Add(quietFor).Unix())
	}
	c.counter.handClients()
	c.tend()
	c.expire(quietFor)
}

// Flush ends a stream: it counts a held event, unless it is far beyond the rest, and closes the open ticks.
func (c *Core) Flush() {
	k := &c.clock
	if k.Holding {
		next := k.Held.Time.Unix()
		if k.Started && k.Held.Time.Sub(k.Latest) > 7*24*time.Hour {
			next = k.Tick
		}
		c.settleHeld(next)
	}
	c.closeTicks(k.Tick + features.MaxLateSeconds)
	c.counter.handSheet()
	c.closeMinutes(k.Tick + 60 + rollup.WaitSeconds)
}
