package admission

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"
)

type rig struct {
	Queue
	now time.Time
}

func newRig(places, waiting int) *rig {
	r := &rig{now: time.Date(2026, 5, 4, 10, 0, 0, 0, time.UTC)}
	r.resize(places, waiting)
	return r
}

func (r *rig) resize(places, waiting int) {
	r.Configure(r.now, Terms{Places: places, Waiting: waiting, MaxWait: time.Second, RetryShare: 0.1, Lanes: map[string]Weight{"login": High, "pay": High}})
}

func (r *rig) enter(count int, request Request) (tickets []*Ticket) {
	for range count {
		tickets = append(tickets, r.Enter(r.now, request))
	}
	return tickets
}

func (r *rig) one(lane string) *Ticket { return r.Enter(r.now, Request{Lane: lane}) }

func count(tickets []*Ticket, s state) (n int) {
	for _, t := range tickets {
		if t.state == s {
			n++
		}
	}
	return n
}

func TestABurstIsServedInOrderAndAStandingLineNewestFirst(t *testing.T) {
	r := newRig(1, 10)
	burst := r.enter(4, Request{})
	if r.Release(r.now, burst[0]); burst[1].state != placed || burst[3].Patience != time.Second {
		t.Fatal("the burst's first did not come first, or its last may not wait in full")
	}
	r.now = r.now.Add(time.Second)
	late := r.one(Default)
	if r.Release(r.now, burst[1]); late.state != placed || late.Patience != 100*time.Millisecond {
		t.Errorf("the newest has the state %d and may wait %s", late.state, late.Patience)
	}
	if got := [...]Reason{r.Settle(r.now, burst[2], false), r.Settle(r.now, burst[3], true), r.Settle(r.now, late, false)}; got != [...]Reason{TimedOut, ClientLeft, Admitted} {
		t.Errorf("settled as %q", got)
	}
	if next := r.one(Default); next.Patience != time.Second {
		t.Errorf("once the line is empty a request may wait %s", next.Patience)
	}
}

func TestAFullQueueGivesWayToAHigherPriority(t *testing.T) {
	r := newRig(1, 4)
	r.enter(2, Request{Lane: "login"})
	low := r.enter(5, Request{Lane: Suspects})
	normal := r.enter(5, Request{})
	high := r.one("pay")
	if got := [...]Reason{low[0].reason, low[4].reason, normal[4].reason}; got != [...]Reason{Displaced, QueueFull, QueueFull} || high.state != waiting {
		t.Errorf("got %q, and the payment has the state %d", got, high.state)
	}
}

func TestFloodedLanesShareTheOriginsTimeByWeight(t *testing.T) {
	r := newRig(10, 100_000)
	costs := map[string]time.Duration{"login": 200 * time.Millisecond, Default: 20 * time.Millisecond, Suspects: 50 * time.Millisecond}
	var all []*Ticket
	used := map[string]float64{}
	for step := range 4000 {
		r.now = r.now.Add(10 * time.Millisecond)
		for _, lane := range [...]string{"login", Default, Suspects} {
			all = append(all, r.enter(max(0, 8-r.lane(lane).line.Len()), Request{Lane: lane})...)
		}
		all = slices.DeleteFunc(all, func(t *Ticket) bool {
			if t.state == placed && r.now.Sub(t.since) >= costs[t.lane.name] {
				if step > 500 && !t.spare {
					used[t.lane.name] += costs[t.lane.name].Seconds() / 350
				}
				r.Release(r.now, t)
			}
			return t.state == done
		})
	}
	for lane, weight := range map[string]Weight{"login": High, Default: Normal, Suspects: Low} {
		if want := float64(weight) / 21; used[lane] < 0.9*want || used[lane] > 1.1*want {
			t.Errorf("%s had %.3f of the origin, want %.3f", lane, used[lane], want)
		}
	}
}

func TestHangingRequestsLeaveSparePlacesForHighPriority(t *testing.T) {
	r := newRig(20, 100)
	pages, logins := r.enter(21, Request{}), r.enter(5, Request{Lane: "login"})
	if count(pages, placed) != 20 || count(logins, placed) != 2 {
		t.Fatalf("%d pages and %d log-ins have a place", count(pages, placed), count(logins, placed))
	}
	payment := r.one("pay")
	r.Release(r.now, logins[0])
	if r.Release(r.now, logins[1]); payment.state != placed || pages[20].state != waiting {
		t.Error("the spare places did not go round the lanes of high priority")
	}
}

func TestOneClientHasTheQueueOnlyWhileNobodyElseWantsIt(t *testing.T) {
	r := newRig(4, 64)
	greedy := r.enter(100, Request{Client: 1})
	if count(greedy, waiting) != 64 {
		t.Fatalf("%d of a lone client's requests wait", count(greedy, waiting))
	}
	if r.Enter(r.now, Request{Client: 1, Lane: "pay"}).state != placed {
		t.Error("a client's other requests held up its payment")
	}
	for client := range uint64(40) {
		if ticket := r.Enter(r.now, Request{Client: client + 2}); ticket.state != waiting {
			t.Fatalf("client %d was refused: %s", client, ticket.reason)
		}
	}
}

func TestRetriesAreAShareOfTrafficOnlyWhileThereIsNoPlace(t *testing.T) {
	if calm := newRig(100, 10); count(calm.enter(100, Request{Retry: true}), placed) != 100 {
		t.Error("a calm origin's retries were refused")
	}
	r := newRig(1, 10_000)
	r.enter(2, Request{Lane: "login"})
	r.enter(900, Request{})
	if got := count(r.enter(600, Request{Retry: true}), waiting); got != 150 {
		t.Errorf("%d retries of 1,500 requests passed", got)
	}
	if got := count(r.enter(20, Request{Retry: true, Lane: "pay"}), waiting); got != minRetries {
		t.Errorf("%d retries passed in another lane", got)
	}
	if r.now = r.now.Add(time.Minute); count(r.enter(20, Request{Retry: true, Lane: "pay"}), waiting) < minRetries-1 {
		t.Error("the budget did not come back")
	}
}

func TestRetriesAreKnownByTheirHeaders(t *testing.T) {
	for line, want := range map[[2]string]bool{
		{"Retry-Attempt", "1"}: true, {"Retry-Attempt", "0"}: false, {"Retry-Attempt", "soon"}: false, {"grpc-previous-rpc-attempts", "2"}: true,
		{"x-envoy-attempt-count", "1"}: false, {"x-envoy-attempt-count", "2"}: true, {"X-Stainless-Retry-Count", "0"}: false,
		{"amz-sdk-request", "attempt=1; max=3"}: false, {"amz-sdk-request", "ttl=20260504T100000Z; attempt=2; max=3"}: true,
	} {
		header := http.Header{}
		if header.Set(line[0], line[1]); IsRetry(header) != want {
			t.Errorf("%q is a retry: %t", line, !want)
		}
	}
}

func TestNoOrderOfCallsLosesAPlace(t *testing.T) {
	random, r := rand.New(rand.NewPCG(1, 2)), newRig(4, 8)
	tickets := r.enter(1, Request{})
	for range 20_000 {
		r.now = r.now.Add(time.Duration(random.IntN(50)) * time.Millisecond)
		switch some := tickets[max(0, len(tickets)-1-random.IntN(20))]; random.IntN(12) {
		case 0:
			r.Settle(r.now, some, false)
		case 1:
			r.Park(r.now, some)
		case 2:
			r.Resume(r.now, some)
		case 3:
			r.resize(random.IntN(6), 8)
		case 4, 5, 6:
			r.Release(r.now, some)
		default:
			lane := [...]string{"login", "pay", Default, Crawlers, "gone"}[random.IntN(5)]
			if tickets = append(tickets, r.Enter(r.now, Request{Lane: lane, Client: random.Uint64N(4)})); len(tickets) > 20 {
				r.Release(r.now, tickets[0])
				tickets = tickets[1:]
			}
		}
		if r.taken+r.spareTaken != count(tickets, placed) || r.waiting > 8 || !r.full() && count(tickets, waiting) > 0 {
			t.Fatalf("%+v, but %d are placed and %d wait", r.Stats(r.now), count(tickets, placed), count(tickets, waiting))
		}
	}
	for _, ticket := range tickets {
		r.Release(r.now, ticket)
	}
	if s := r.Stats(r.now); s.InFlight != 0 || s.Waiting != 0 || len(r.open) != 0 {
		t.Errorf("left over: %+v and %d clients", s, len(r.open))
	}
}
