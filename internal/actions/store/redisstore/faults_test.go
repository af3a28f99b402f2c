package redisstore

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

// restored checks that Redis has these bans with their strikes and keys, and the pardon of ban(1).
func (w *world) restored(s *Store, follower *sink, want ...schemas.Decision) {
	w.Helper()
	standings := slices.Concat(pardon(ban(1)).Standings, strike(want...).Standings)
	eventually(w, func() error {
		state, err := w.stored()
		if err != nil {
			return err
		}
		return errors.Join(s.Health(), w.holds(want...), follower.syncedTo(want...), w.hasSuspects(banned(want...)),
			unless(slices.Equal(state.Standings, standings), "standings: got %+v, want %+v", state.Standings, standings))
	})
}

func TestOutages(t *testing.T) {
	t.Parallel()
	type server = testenv.RedisServer
	for name, fault := range map[string]struct {
		options    []string
		begin, end func(*server)
		readable   bool
	}{
		"killed and back empty":     {begin: (*server).Stop, end: (*server).Start},
		"killed and back with data": {options: []string{"--appendonly", "yes"}, begin: (*server).Stop, end: (*server).Start},
		"hung":                      {begin: (*server).Hang, end: (*server).Resume},
		"out of memory": {
			begin: func(r *server) { r.Do("config", "set", "maxmemory", 1) }, end: func(r *server) { r.Do("config", "set", "maxmemory", 0) }, readable: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := testenv.StartRedis(t, fault.options...)
			w := newWorld(t, r.URL())
			if name == "hung" {
				w.options.Timeout = 3 * time.Second
			}
			s, follower := w.open(), w.follow()
			w.deliver(s, strike(ban(1), ban(2)))
			eventually(t, func() error { return follower.syncedTo(ban(1), ban(2)) })

			fault.begin(r)
			eventually(t, func() error { return unless(s.Health() != nil, "the store seems healthy") })
			for _, change := range []store.Change{pardon(ban(1)), strike(ban(3))} {
				err := s.Apply(t.Context(), change)
				must(t, unless(errors.Is(err, ErrDeferred) && strings.Contains(err.Error(), r.Addr), "got %v", err))
			}
			eventually(t, func() error {
				status := follower.Status()
				return unless(fault.readable || !status.InSync && status.Err != nil && status.Stale > time.Second, "status %+v", status)
			})
			must(t, follower.has(ban(1), ban(2)))
			fault.end(r)
			w.restored(s, follower, ban(2), ban(3))
		})
	}
}

func TestFlush(t *testing.T) {
	t.Parallel()
	r := testenv.StartRedis(t)
	w := newWorld(t, r.URL())
	w.apply(w.open(), strike(ban(1), ban(2)))
	// This one knows the bans only from Redis, and must learn of the pardon from the stream.
	s, pardoner, follower := w.open(), w.open(), w.follow()
	w.apply(pardoner, pardon(ban(1)))
	must(t, pardoner.Close())
	eventually(t, func() error {
		state, err := s.Remembered(w.now())
		return errors.Join(err, follower.syncedTo(ban(2)), unless(len(state.Decisions) == 1, "the lift was not learned"))
	})
	for range 2 {
		r.Do("script", "flush")
		r.Do("flushall")
		w.deliver(s, strike(ban(3)))
		w.restored(s, follower, ban(2), ban(3))
	}
}

func TestFollowerCarriesWhatRedisLost(t *testing.T) {
	t.Parallel()
	r := testenv.StartRedis(t)
	w := newWorld(t, r.URL())
	s, follower := w.open(), w.follow()
	w.apply(s, strike(ban(1), ban(2)))
	must(t, s.Close())
	eventually(t, func() error { return follower.syncedTo(ban(1), ban(2)) })
	r.Do("flushall")
	carries := func(count int) {
		t.Helper()
		// Twice, so that a whole round of the follower lies after the call.
		for range 2 {
			since := time.Now()
			eventually(t, func() error {
				status := follower.Status()
				return unless(status.Carried == count && !status.InSync && follower.report.Load().currentAt.After(since), "status %+v", status)
			})
		}
	}
	carries(2)
	w.advance(10 * defaultGrace)
	carries(2)
	must(t, follower.has(ban(1), ban(2)))

	// A writer that knows only one of them is back, so nobody could lift the other.
	w.apply(w.open(), strike(ban(2)))
	carries(1)
	must(t, follower.has(ban(1), ban(2)))
	eventually(t, func() error { w.advance(time.Second); return follower.syncedTo(ban(2)) })
}

func TestSentinelPromotesAReplicaThatMissedWrites(t *testing.T) {
	t.Parallel()
	r := testenv.StartRedisSentinel(t)
	w := newWorld(t, r.URL)
	s, follower := w.open(), w.follow()
	w.deliver(s, strike(ban(1), ban(2)))
	eventually(t, func() error {
		return errors.Join(follower.syncedTo(ban(1), ban(2)), w.hasSuspects(banned(ban(1), ban(2))))
	})
	r.CutReplica()
	w.deliver(s, pardon(ban(1)))
	w.deliver(s, strike(ban(3)))
	w.restored(s, follower, ban(2), ban(3))
	if !r.Replica.Holds(w.client.suspectKey("198.0.0.1")) || r.Replica.Holds(w.client.suspectKey("198.0.0.3")) {
		t.Fatal("the replica missed nothing")
	}
	r.FailOver()
	w.restored(s, follower, ban(2), ban(3))
}

// The write is lost before the store's next look at the stream, which then is just as the store last saw it.
func TestLostWriteBehindAnotherWritersIsNoticed(t *testing.T) {
	t.Parallel()
	w := anyWorld(t)
	s := w.open()
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	s.note(receipt{markBefore: "another writer's", after: position{100, "lost"}})
	if _, err := s.verify(t.Context()); !errors.Is(err, errGap) {
		t.Errorf("got %v, want %v", err, errGap)
	}
}

func TestClusterNodesLoseTheirData(t *testing.T) {
	t.Parallel()
	nodes, url := testenv.StartRedisCluster(t)
	w := newWorld(t, url)
	s, follower := w.open(), w.follow()
	w.apply(s, strike(bans(1, 9)...))
	w.apply(s, pardon(ban(1)))
	w.restored(s, follower, bans(2, 8)...)
	for _, node := range nodes {
		node.Do("flushall")
		w.restored(s, follower, bans(2, 8)...)
	}
}

func TestClusterPromotesAReplicaThatMissedWrites(t *testing.T) {
	t.Parallel()
	nodes, url := testenv.StartRedisCluster(t)
	w := newWorld(t, url)
	s, follower := w.open(), w.follow()
	w.apply(s, strike(bans(1, 8)...))
	master := nodes[slices.IndexFunc(nodes, func(node *testenv.RedisServer) bool { return node.Holds(w.client.key("entries")) })]
	replica := testenv.AddRedisReplica(t, nodes, master)
	replica.Cut()
	w.deliver(s, pardon(ban(1)))
	w.deliver(s, strike(ban(9)))
	w.restored(s, follower, bans(2, 8)...)
	master.Stop()
	replica.Do("cluster", "failover", "takeover")
	eventually(t, func() error { return unless(follower.Status().Snapshots > 1, "the follower saw no loss") })
	w.restored(s, follower, bans(2, 8)...)
}

func TestTrimmedStream(t *testing.T) {
	t.Parallel()
	w := anyWorld(t)
	w.options.StreamBytes = 2000
	s, follower := w.open(), w.follow()
	eventually(t, func() error { return follower.syncedTo() })
	w.apply(s, strike(ban(1)))
	eventually(t, func() error { return follower.syncedTo(ban(1)) })
	follower.gate.Lock()
	// The follower reads no more than one of these lots before the gate stops it.
	for n := range 2 * changesPerRead {
		w.deliver(s, strike(ban(2+n)))
		if n == changesPerRead {
			w.deliver(s, pardon(ban(1)))
		}
	}
	follower.gate.Unlock()
	eventually(t, func() error { return follower.syncedTo(bans(2, 2*changesPerRead)...) })
	if kept := w.client.redis.XLen(t.Context(), w.client.key("changes")).Val(); kept > 5 || follower.Status().Snapshots < 2 {
		t.Errorf("the stream has %d changes, and the follower's status is %+v", kept, follower.Status())
	}
}

func TestCloseTellsOfLostChanges(t *testing.T) {
	t.Parallel()
	r := testenv.StartRedis(t)
	w := newWorld(t, r.URL())
	s := w.open()
	r.Stop()
	w.deliver(s, strike(ban(1)))
	if err := s.Close(); err == nil || !strings.Contains(err.Error(), "(2) may never have reached it") {
		t.Errorf("got %v", err)
	}
}

// The follower never held these bans: one lift is in its first snapshot, and the other comes before its decision.
func TestFollowerHeedsLiftsOfDecisionsThatItNeverHeld(t *testing.T) {
	t.Parallel()
	r := testenv.StartRedis(t)
	w := newWorld(t, r.URL())
	s := w.open()
	w.apply(s, strike(ban(1)))
	w.apply(s, pardon(ban(1)))
	follower := w.follow()
	eventually(t, func() error { return follower.syncedTo() })
	w.apply(s, pardon(ban(2)))
	w.apply(s, strike(ban(3)))
	eventually(t, func() error { return follower.syncedTo(ban(3)) })
	must(t, s.Close())

	// This is what a replica holds that missed the lifts.
	r.Do("flushall")
	w.apply(w.open(), strike(bans(1, 4)...))
	eventually(t, func() error {
		follower.mu.Lock()
		defer follower.mu.Unlock()
		return unless(follower.held[ban(4).ID], "the new history has not arrived")
	})
	must(t, follower.has(ban(3), ban(4)))
}
