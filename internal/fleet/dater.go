package fleet

import (
	"time"

	"github.com/levee/levee/internal/collector/kafka"
	"github.com/levee/levee/internal/features"
	"github.com/levee/levee/internal/pipeline"
)

const (
	// witnesses is how many events after a jump in time show whether it is real.
	witnesses = 15
	// rewindEvents is how many late events in a row show that the partition itself has gone back in time.
	rewindEvents = 32
)

// dater says when each event of a partition takes its turn, so that no single wrong date holds up the
// partition or moves the fleet's clock.
type dater struct {
	latestDue int64
	// behind counts the latest events in a row that were late, and ahead says that the last was from the future.
	behind int
	ahead  bool
	// undated holds the events that wait for the next fetch to bring their witnesses.
	undated []outbound
}

// date gives a chunk's events their turn, and leaves out those whose stamp cannot be believed.
// While some gateway is punctual, another may not run far ahead, or the first one's events would all be late.
func (d *dater) date(c *chunk, counts *fetchCounts, wall time.Time, punctual bool) {
	const tolerance = int64(pipeline.WallTolerance / time.Second)
	present, horizon, kept := wall.Unix(), wall.Add(pipeline.MaxAhead).Unix(), 0
	if punctual {
		horizon = present + tolerance
	}
	if len(c.events) > 0 {
		counts.delay = wall.Sub(c.events[len(c.events)-1].time())
	}
	for i := range c.events {
		second := c.events[i].second
		due, ahead, current := second, second > present+maxStepSeconds, max(second-present, present-second) <= tolerance
		jumps := second > d.latestDue+maxStepSeconds
		if jumps && c.more && !current && len(c.events)-i < witnesses {
			d.undated, c.resume = detached(c.events[i:]), c.events[i].resume
			break
		}
		switch {
		case jumps && ahead && !d.ahead:
			due = present
		case jumps && !current:
			due = kafka.DueTime(c.events[i:], (*outbound).time).Unix()
		}
		d.ahead = ahead
		if second > horizon || second > due+features.MaxLateSeconds || due <= 0 {
			counts.skewed++
			continue
		}
		counts.punctual = counts.punctual || current
		d.note(due)
		c.events[i].due = due
		if kept != i {
			c.events[kept] = c.events[i]
		}
		kept++
	}
	c.events = c.events[:kept]
}

func (d *dater) note(due int64) {
	d.behind++
	if due >= d.latestDue-features.MaxLateSeconds {
		d.latestDue, d.behind = max(d.latestDue, due), 0
	} else if d.behind >= rewindEvents {
		d.latestDue, d.behind = due, 0
	}
}
