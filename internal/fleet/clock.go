package fleet

import (
	"time"

	"github.com/levee/levee/internal/features"
	"github.com/levee/levee/internal/pipeline"
)

const (
	// maxWait is how long the clock waits at one second. It thus never runs slower than real time.
	maxWait = time.Second
	// leadSeconds is how far a backlog may run ahead of what the judge has heard, so that its advice comes in time.
	// History is only learned from, and may run further.
	leadSeconds, historyLeadSeconds = 2, 30
	// A step of over maxStepSeconds waits until its partition has had data for settleTime, since the events
	// between may be on their way to other partitions.
	maxStepSeconds, settleTime = 5, time.Second
	// idleSeconds is how far the clock runs on after the last event, which closes the ticks that it opened.
	idleSeconds, idleAfter = 3, 1200 * time.Millisecond
	// liveSeconds is how near the wall clock an event must be to count as live.
	liveSeconds = 10
	// A clock that has stood still for restTime, over historicAge in the past, may go back for an older log.
	restTime, historicAge = 2 * time.Second, 15 * time.Minute
)

// head is the next event of a partition that has some to send.
type head struct {
	second int64
	own    bool
	// since is when an own partition last went from empty to having data.
	since time.Time
}

// outlook is what a collector knows of the whole fleet.
type outlook struct {
	heads []head
	// incomplete says that some partitions, or the judge, have yet to be heard of.
	incomplete bool
	// furthest is the most that any clock shows, and heard what the judge has heard from all shares.
	furthest, heard pipeline.Moment
	historyUntil    int64
}

// clock is a collector's copy of the fleet's event time. Events are sent once it has reached them, and it moves on
// when no partition anywhere has earlier ones. So a backlog reaches the shares in order, however it is spread.
type clock struct {
	now pipeline.Moment
	// movedAt is when it last moved, and blockedAt when it began to wait, if it does.
	movedAt, blockedAt time.Time
	// busyUntil is the moment at which all that this collector has sent will have been handed over.
	busyUntil pipeline.Moment
}

func (k *clock) moveTo(moment pipeline.Moment, wall time.Time) {
	k.now, k.movedAt, k.blockedAt = moment, wall, time.Time{}
}

// leftBehind reports whether a second is too far back for the clock to wait for it.
func (k *clock) leftBehind(second int64) bool {
	return second < k.now.Second()-features.MaxLateSeconds
}

// sent notes an event that has gone out.
func (k *clock) sent(second int64) {
	if second >= k.now.Second()-liveSeconds {
		k.busyUntil = k.now + idleSeconds
	}
}

// resting reports whether the clock is free to start, or to start anew at an earlier time. Nothing is sent until it has.
func (k *clock) resting(wall time.Time) bool {
	return k.now == 0 || wall.Sub(k.now.Time()) > historicAge && wall.Sub(k.movedAt) >= restTime
}

// step moves the clock if it may, and reports whether it did.
func (k *clock) step(o *outlook, wall time.Time) bool {
	if o.furthest > k.now {
		k.moveTo(o.furthest, wall)
		return true
	}
	if k.resting(wall) {
		return k.start(o, wall)
	}
	second := k.now.Second()
	var earliest, own *head
	for i := range o.heads {
		h := &o.heads[i]
		if k.leftBehind(h.second) {
			if h.own && isLive(h.second, wall) && second > wall.Unix()+maxStepSeconds {
				// A gateway whose clock is fast had the fleet to itself, and now one keeps good time.
				k.moveTo(k.now.MovedTo(h.second), wall)
				return true
			}
			continue
		}
		if earliest == nil || h.second < earliest.second {
			earliest = h
		}
		if h.own && h.second > second && (own == nil || h.second < own.second) {
			own = h
		}
	}
	if own != nil {
		return k.approach(own, earliest.second, o, wall)
	}
	k.blockedAt = time.Time{}
	if earliest == nil && k.now < k.busyUntil && wall.Sub(k.movedAt) >= idleAfter {
		k.moveTo(k.now+1, wall)
		return true
	}
	return false
}

// approach moves towards this collector's next event, given the earliest second that waits anywhere.
func (k *clock) approach(own *head, earliest int64, o *outlook, wall time.Time) bool {
	second, live, lead := k.now.Second(), isLive(own.second, wall), pipeline.Moment(leadSeconds)
	if own.second < o.historyUntil-historyLeadSeconds {
		lead = historyLeadSeconds
	}
	if own.second > second+maxStepSeconds && !live && wall.Sub(own.since) < settleTime {
		return false
	}
	if own.second == earliest && (live || !o.incomplete && o.heard >= k.now-lead) {
		k.moveTo(k.now.MovedTo(own.second), wall)
		return true
	}
	if k.blockedAt.IsZero() {
		k.blockedAt = wall
	}
	if wall.Sub(k.blockedAt) < maxWait {
		return false
	}
	// What comes late is not made up for, so that a stall of the whole fleet does not tear the order apart.
	next := k.blockedAt.Add(maxWait)
	k.moveTo(k.now.MovedTo(max(second+1, earliest)), wall)
	if wall.Sub(next) < maxWait/2 {
		k.blockedAt = next
	} else {
		k.blockedAt = wall
	}
	return true
}

// start sets a resting clock to the earliest event anywhere, once those that came with it have had time to arrive.
func (k *clock) start(o *outlook, wall time.Time) bool {
	var earliest int64
	settled := false
	for _, h := range o.heads {
		if earliest == 0 || h.second < earliest {
			earliest = h.second
		}
		settled = settled || h.own && wall.Sub(h.since) >= settleTime
	}
	if earliest == 0 || o.incomplete || !settled && !isLive(earliest, wall) {
		return false
	}
	if !k.leftBehind(earliest) {
		earliest = max(earliest, k.now.Second())
	}
	k.moveTo(k.now.MovedTo(earliest), wall)
	return true
}

func isLive(second int64, wall time.Time) bool {
	return max(second-wall.Unix(), wall.Unix()-second) <= liveSeconds
}
