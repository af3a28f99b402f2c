package enforcer

import (
	"slices"
	"testing"
	"time"

	"github.com/levee/levee/internal/testenv"
)

// fusedFleet is several gates that share a Redis.
type fusedFleet []*fused

func newFusedFleet(t *testing.T, size int, redis Redis) (fleet fusedFleet) {
	for i := range size {
		f := newFused(t, upstreamBreaker, func(o *Options) { o.Redis = redis })
		f.clients.Store(int32(i) << 12)
		fleet = append(fleet, f)
	}
	fleet.await("the gates share", func(s BreakerStats) bool { return s.Shared })
	return fleet
}

func (fleet fusedFleet) await(what string, holds func(BreakerStats) bool) {
	fleet[0].t.Helper()
	eventually(fleet[0].t, what, func() bool {
		return !slices.ContainsFunc(fleet, func(f *fused) bool { return !holds(f.breaker("upstream")) })
	})
}

func (fleet fusedFleet) awaitState(want BreakerState) {
	fleet[0].t.Helper()
	fleet.await("all are "+string(want), func(s BreakerStats) bool { return s.State == want })
}

func (fleet fusedFleet) advance(length time.Duration) {
	for _, f := range fleet {
		f.advance(length)
	}
}

// awaitProbe offers every gate requests that hang, until one has taken a probe.
func (fleet fusedFleet) awaitProbe() (prober int) {
	eventually(fleet[0].t, "a gate probes", func() bool {
		prober = slices.IndexFunc(fleet, func(f *fused) bool {
			_, arrived := f.hang(suspect, "/")
			return arrived
		})
		return prober >= 0
	})
	return prober
}

func TestAFleetOpensTogetherAndHasOneProbeThatOutlivesNoGate(t *testing.T) {
	t.Parallel()
	url, prefix := testenv.Redis(t)
	fleet := newFusedFleet(t, 3, Redis{URL: url, Prefix: prefix})
	eventually(t, "the gates know of each other", func() bool {
		return !slices.ContainsFunc(fleet, func(f *fused) bool { return f.Stats().Gates != 3 })
	})
	fleet[0].trip()
	fleet.awaitState(BreakerOpen)
	fleet[2].expect("at a gate that saw no failure", fleet[2].via(suspect, "GET /"), 503)
	fleet.advance(5 * time.Second)
	prober := fleet.awaitProbe()
	for range 3 * breakerTurn / (20 * time.Millisecond) {
		for _, f := range fleet {
			f.expect("during the probe", f.via(suspect, "GET /"), 503)
		}
		time.Sleep(20 * time.Millisecond)
	}
	fleet[prober].Close()
	fleet = slices.Delete(fleet, prober, prober+1)
	eventually(t, "another gate probes", func() bool {
		return slices.ContainsFunc(fleet, func(f *fused) bool { return f.via(suspect, "GET /").Code == 200 })
	})
	fleet.awaitState(BreakerRamping)
	if got, gates := fleet[1].room(), fleet[1].Stats().Gates; got != (5+gates-1)/gates {
		t.Errorf("one of %d gates lets %d of 5 through", gates, got)
	}
	for range 3 {
		fleet[0].crowd(1, "GET /")
		fleet.advance(time.Second)
	}
	fleet.awaitState(BreakerClosed)
}

func TestOrdersReachEveryGateAndOutliveRestartsAndAFlush(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	// These are the rights that docs/redis.md gives a gate.
	server.Do("ACL", "SETUSER", "gate", "on", ">password", "~shop:{levee}:limits", "~shop:{levee}:breakers*",
		"+@read", "+xadd", "+set", "+hset", "+hdel", "+pexpire", "+@transaction", "+@connection", "-@dangerous")
	redis := Redis{URL: "redis://gate:password@" + server.Addr, Prefix: "shop:"}
	fleet := newFusedFleet(t, 2, redis)
	if err := fleet[0].OpenBreaker("upstream", "alice", "migration", start.Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	isForced := func(s BreakerStats) bool {
		return s.State == BreakerOpen && s.Forced != nil && s.Forced.Reason == "migration"
	}
	fleet.await("all are forced open", isForced)
	fleet[0].Close()
	server.Do("FLUSHALL")
	fleet[0] = newFusedFleet(t, 1, redis)[0]
	fleet.await("a new gate is too", isForced)

	fleet.advance(time.Minute)
	fleet.awaitProbe()
	if err := fleet[0].ResetBreaker("upstream", "bob", ""); err != nil {
		t.Fatal(err)
	}
	fleet.awaitState(BreakerClosed)
	fleet[1].trip()
	fleet.awaitState(BreakerOpen)
}

func TestBreakersWorkAloneWhileRedisHangs(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	fleet := newFusedFleet(t, 2, Redis{URL: server.URL()})
	server.Hang()
	first := fleet[0]
	first.trip()
	fleet.advance(5 * time.Second)
	eventually(t, "it probes without the token", func() bool { return first.via(suspect, "GET /broken").Code == 500 })
	if s := fleet[1].breaker("upstream"); s.State != BreakerClosed || first.breaker("upstream").Shared {
		t.Fatalf("the other gate has %+v", s)
	}
	server.Resume()
	fleet.awaitState(BreakerOpen)
}

func TestBreakersAreSharedInACluster(t *testing.T) {
	t.Parallel()
	_, url := testenv.StartRedisCluster(t)
	fleet := newFusedFleet(t, 2, Redis{URL: url})
	fleet[0].down.Store(true)
	fleet[0].admitted(20, suspect, "GET /")
	fleet.await("both are open for the one caller", func(s BreakerStats) bool { return s.State == BreakerOpen && s.Clients == 1 })
	fleet[1].expect("the caller at the other gate", fleet[1].via(suspect, "GET /"), 503)
	fleet.advance(5 * time.Second)
	if prober := fleet.awaitProbe(); !fleet[prober].breaker("upstream").Shared {
		t.Errorf("gate %d probes alone", prober)
	}
}
