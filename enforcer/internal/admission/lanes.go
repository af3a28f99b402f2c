package admission

import (
	"container/list"
	"slices"
	"strings"
	"time"
)

// Weight is a lane's share of the origin's time while several wait. What one does not use goes to the others.
type Weight int

// The weights.
const (
	Low    Weight = 1
	Normal Weight = 4
	High   Weight = 16
)

// The built-in lanes.
const (
	Default  = "default"
	Suspects = "suspects"
	Crawlers = "crawlers"
	// heavy has the requests beyond a client's share.
	heavy = "heavy"
	// uploads has those that were parked. They are never shed, and take none of the room for waiting.
	uploads = "uploads"
)

var builtIn = map[string]Weight{Default: Normal, uploads: Normal, Suspects: Low, Crawlers: Low, heavy: Low}

// IsBuiltIn reports whether a lane's name is taken.
func IsBuiltIn(name string) bool { return builtIn[name] != 0 }

const (
	// standingDivisor shortens the wait in a standing line, as CoDel does.
	standingDivisor = 10
	// The bounds of a request's cost keep one odd request from deciding its lane's turns.
	minCost, maxCost = time.Millisecond, 10 * time.Second
)

// The pools of places. A turn at a spare one costs a lane nothing of its share of the others.
const (
	commonPool = iota
	sparePool
	pools
)

// lane is one line of waiting requests. Lanes take turns by self-clocked fair queueing.
type lane struct {
	name   string
	weight Weight
	// line holds tickets, the oldest first, and has not been empty since busySince.
	line      list.List
	busySince time.Time
	// cost is how long its requests have lately held a place. Dear requests get fewer turns, not more of the origin.
	cost time.Duration
	// turn orders the lanes that wait, for each pool.
	turn [pools]float64

	retries        budget
	admitted, shed uint64
}

// standing tells a lasting excess from a burst, which the line absorbs.
func (l *lane) standing(now time.Time, maxWait time.Duration) bool {
	return l.name != uploads && now.Sub(l.busySince) >= maxWait
}

func (l *lane) learn(held time.Duration) {
	if held = min(max(held, minCost), maxCost); l.cost == 0 {
		l.cost = held
	}
	l.cost += (held - l.cost) / 16
}

func (l *lane) stride() float64 { return max(l.cost, minCost).Seconds() / float64(l.weight) }

func (q *Queue) find(name string) (int, bool) {
	return slices.BinarySearchFunc(q.lanes, name, func(l *lane, name string) int { return strings.Compare(l.name, name) })
}

// lane gives the default for a lane that a reload has just removed.
func (q *Queue) lane(name string) *lane {
	i, found := q.find(name)
	if !found {
		i, _ = q.find(Default)
	}
	return q.lanes[i]
}

func (q *Queue) enqueue(now time.Time, t *Ticket) {
	l := t.lane
	if l.line.Len() == 0 {
		l.busySince = now
		for pool, progress := range q.progress {
			// A turn that the lane has not had yet stands, or one whose requests keep timing out would never have it.
			if l.turn[pool] <= progress {
				l.turn[pool] = progress + l.stride()
			}
		}
	}
	t.state, t.wake, t.entry = waiting, make(chan struct{}), l.line.PushBack(t)
	if l.name != uploads {
		q.waiting++
	}
}

func (q *Queue) dequeue(t *Ticket) {
	t.lane.line.Remove(t.entry)
	if close(t.wake); t.lane.name != uploads {
		q.waiting--
	}
}

// fill hands out the free places.
func (q *Queue) fill(now time.Time) {
	for {
		var next *lane
		pool := commonPool
		if q.full() {
			pool = sparePool
		}
		for _, l := range q.lanes {
			if l.line.Len() > 0 && q.hasPlace(l) && (next == nil || l.turn[pool] < next.turn[pool]) {
				next = l
			}
		}
		if next == nil {
			return
		}
		// In a standing line the newest request is the likeliest to have a client left.
		entry := next.line.Front()
		if next.standing(now, q.terms.MaxWait) {
			entry = next.line.Back()
		}
		q.progress[pool] = max(q.progress[pool], next.turn[pool])
		next.turn[pool] += next.stride()
		q.place(now, entry.Value.(*Ticket))
	}
}

// makeRoom sheds the oldest request of the lane that is longest for its weight, unless that would be the newcomer's own.
func (q *Queue) makeRoom(now time.Time, newcomer *lane) bool {
	var longest *lane
	most := float64(newcomer.line.Len()+1) / float64(newcomer.weight)
	for _, l := range q.lanes {
		if length := float64(l.line.Len()) / float64(l.weight); length > most && l.name != uploads {
			longest, most = l, length
		}
	}
	if longest != nil {
		q.refuse(now, longest.line.Front().Value.(*Ticket), Displaced)
	}
	return longest != nil
}
