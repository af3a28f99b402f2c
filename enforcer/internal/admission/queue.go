// Package admission shares a fixed number of places at an origin among requests. It never blocks, and reads no clock.
package admission

import (
	"container/list"
	"slices"
	"sync"
	"time"
)

// Terms can change while requests are in flight.
type Terms struct {
	// Places is how many requests the origin is given at once. Zero means no cap.
	Places, Waiting int
	MaxWait         time.Duration
	RetryShare      float64
	// Lanes are those besides the built-in ones, by name.
	Lanes map[string]Weight
}

// spare is the further places that only lanes of high weight can take, so that hanging requests cannot shut them out.
func (t *Terms) spare() int { return (t.Places + 9) / 10 }

// clientShare is how many requests a client can have in a lane before its further ones count as heavy.
func (t *Terms) clientShare() int { return min(max(8, t.Places/4), max(1, t.Waiting/4)) }

// Reason says why a request got no place.
type Reason string

// The reasons. Admitted is the lack of one.
const (
	Admitted    Reason = ""
	QueueFull   Reason = "queue_full"
	Displaced   Reason = "displaced"
	TimedOut    Reason = "timed_out"
	RetryBudget Reason = "retry_budget"
	ClientLeft  Reason = "client_left"
)

// Request asks for a place.
type Request struct {
	Lane string
	// Client is zero for a sender who is held to no share.
	Client uint64
	Retry  bool
}

type state uint8

const (
	done state = iota
	waiting
	placed
	parked
)

// Ticket is a request's claim. Each one must be given to [Queue.Release].
type Ticket struct {
	// Turn is nil if the request need not wait. Otherwise wait for it, for at most Patience. Then call [Queue.Settle].
	Turn     <-chan struct{}
	Patience time.Duration
	Weight   Weight

	state  state
	reason Reason
	lane   *lane
	owner  owner
	// wake and entry are set while it waits, and since and spare while it has a place.
	wake  chan struct{}
	entry *list.Element
	since time.Time
	spare bool
}

type owner struct {
	client uint64
	lane   *lane
}

// Queue is safe for concurrent use. Call [Queue.Configure] first.
type Queue struct {
	mu    sync.Mutex
	terms Terms
	lanes []*lane
	// progress is the turn of the lane that was served last, in each pool.
	progress [pools]float64
	// open counts each client's tickets, so it is no larger than their number.
	open map[owner]int

	taken, spareTaken, waiting, observed int
	unenforced                           uint64
	shed                                 map[Reason]uint64
	spell                                Spell
}

// Configure keeps every ticket, and the history of each lane that stays.
func (q *Queue) Configure(now time.Time, terms Terms) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.terms = terms; q.open == nil {
		q.open, q.shed = map[owner]int{}, map[Reason]uint64{QueueFull: 0, Displaced: 0, TimedOut: 0, RetryBudget: 0, ClientLeft: 0}
	}
	q.lanes = slices.DeleteFunc(q.lanes, func(l *lane) bool { return terms.Lanes[l.name]+builtIn[l.name] == 0 && l.line.Len() == 0 })
	for _, weights := range [...]map[string]Weight{terms.Lanes, builtIn} {
		for name, weight := range weights {
			i, found := q.find(name)
			if !found {
				q.lanes = slices.Insert(q.lanes, i, &lane{name: name})
			}
			q.lanes[i].weight = weight
		}
	}
	q.fill(now)
}

// Enter gives a request a place, a turn to wait for, or a refusal.
func (q *Queue) Enter(now time.Time, r Request) *Ticket {
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.lane(r.Lane)
	t := &Ticket{lane: l}
	if r.Client != 0 {
		t.owner = owner{r.Client, l}
		if q.open[t.owner]++; q.open[t.owner] > q.terms.clientShare() && l.weight > Low {
			l = q.lane(heavy)
		}
	}
	t.lane, t.Weight = l, l.weight
	l.retries.count(now)
	switch free := q.hasPlace(l); {
	case r.Retry && !l.retries.spend(q.terms.RetryShare, free):
		q.refuse(now, t, RetryBudget)
	case free:
		q.place(now, t)
	case q.waiting >= q.terms.Waiting && !q.makeRoom(now, l):
		q.refuse(now, t, QueueFull)
	default:
		q.enqueue(now, t)
		if t.Turn, t.Patience = t.wake, q.terms.MaxWait; l.standing(now, q.terms.MaxWait) {
			t.Patience /= standingDivisor
		}
	}
	return t
}

// Settle ends any wait, and says whether the request has a place.
func (q *Queue) Settle(now time.Time, t *Ticket, clientLeft bool) Reason {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case t.state != waiting:
	case clientLeft:
		q.refuse(now, t, ClientLeft)
	default:
		q.refuse(now, t, TimedOut)
	}
	return t.reason
}

// Release ends a ticket in any state. A second call does nothing.
func (q *Queue) Release(now time.Time, t *Ticket) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.end(now, t)
	q.fill(now)
}

// Park frees the place of a request whose upload keeps the origin idle.
func (q *Queue) Park(now time.Time, t *Ticket) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.state == placed {
		q.vacate(now, t)
		t.state = parked
		q.fill(now)
	}
}

// Resume asks for a parked request's place again. If it gives a channel, wait a while for that, and then call [Queue.Insist].
func (q *Queue) Resume(now time.Time, t *Ticket) <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.state != parked {
		return nil
	}
	t.lane = q.lane(uploads)
	q.enqueue(now, t)
	q.fill(now)
	return t.wake
}

// Insist places a resumed request even beyond the cap, since the origin has most of it already.
func (q *Queue) Insist(now time.Time, t *Ticket) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.state == waiting {
		q.place(now, t)
	}
}

// Observe counts a request that must not be held back. Call [Queue.Observed] when the origin has answered it.
func (q *Queue) Observe() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.observed++; q.taken+q.observed > q.terms.Places {
		q.unenforced++
	}
}

// Observed undoes [Queue.Observe].
func (q *Queue) Observed() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.observed--
}

func (q *Queue) full() bool { return q.terms.Places > 0 && q.taken >= q.terms.Places }

func (q *Queue) hasPlace(l *lane) bool {
	return !q.full() || l.weight == High && q.spareTaken < q.terms.spare()
}

func (q *Queue) place(now time.Time, t *Ticket) {
	if t.state == waiting {
		q.dequeue(t)
	}
	if t.spare = q.full() && t.lane.weight == High; t.spare {
		q.spareTaken++
	} else {
		q.taken++
	}
	t.state, t.since = placed, now
	t.lane.admitted++
}

func (q *Queue) vacate(now time.Time, t *Ticket) {
	if t.spare {
		q.spareTaken--
	} else {
		q.taken--
	}
	t.lane.learn(now.Sub(t.since))
}

func (q *Queue) refuse(now time.Time, t *Ticket, reason Reason) {
	t.reason = reason
	t.lane.shed++
	if q.shed[reason]++; reason != ClientLeft {
		q.spell.add(now)
	}
	q.end(now, t)
}

func (q *Queue) end(now time.Time, t *Ticket) {
	switch t.state {
	case waiting:
		q.dequeue(t)
	case placed:
		q.vacate(now, t)
	case parked, done:
	}
	if t.owner.lane != nil {
		if q.open[t.owner]--; q.open[t.owner] == 0 {
			delete(q.open, t.owner)
		}
	}
	t.state, t.owner = done, owner{}
}
