package redisstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9/logging"
	"go.uber.org/goleak"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/actions/store/internal/storetest"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

func TestMain(m *testing.M) {
	logging.Disable()
	// After a failed dial, the library's pool tries once more in the background before it sees that it is closed.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/redis/go-redis/v9/internal/pool.(*ConnPool).tryDial"))
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// eventually waits until a check finds nothing wrong.
func eventually(tb testing.TB, check func() error) {
	tb.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			tb.Fatal(err)
		}
	}
}

func unless(holds bool, format string, args ...any) error {
	if holds {
		return nil
	}
	return fmt.Errorf(format, args...)
}

// world is a Redis under a prefix of its own, with a clock that stands still at the samples' start.
type world struct {
	testing.TB
	options Options
	clock   atomic.Int64
	client  *client
}

func newWorld(tb testing.TB, url string) *world {
	w := &world{TB: tb}
	w.clock.Store(storetest.Start().UnixNano())
	w.options = Options{URL: url, Prefix: "test-" + rand.Text() + ":", Timeout: 30 * time.Second, Now: w.now}
	var err error
	w.client, err = newClient(w.options)
	must(tb, err)
	tb.Cleanup(func() { w.client.redis.Close() })
	return w
}

// anyWorld may be on a server named in the environment, so it removes its keys.
func anyWorld(tb testing.TB) *world {
	url, _ := testenv.Redis(tb)
	w := newWorld(tb, url)
	tb.Cleanup(func() {
		keys, err := w.keys("*")
		must(tb, err)
		for _, key := range keys {
			must(tb, w.client.redis.Del(context.Background(), key).Err())
		}
	})
	return w
}

// onEachTopology runs a test that does no harm to its servers.
func onEachTopology(t *testing.T, test func(t *testing.T, fresh func(*testing.T) *world)) {
	t.Parallel()
	t.Run("single", func(t *testing.T) { test(t, func(t *testing.T) *world { return anyWorld(t) }) })
	t.Run("sentinel", func(t *testing.T) {
		url := testenv.StartRedisSentinel(t).URL
		test(t, func(t *testing.T) *world { return newWorld(t, url) })
	})
	t.Run("cluster", func(t *testing.T) {
		_, url := testenv.StartRedisCluster(t)
		test(t, func(t *testing.T) *world { return newWorld(t, url) })
	})
}

func (w *world) now() time.Time          { return time.Unix(0, w.clock.Load()).UTC() }
func (w *world) advance(d time.Duration) { w.clock.Add(int64(d)) }

func (w *world) open() *Store {
	w.Helper()
	s, err := Open(w.Context(), w.options)
	must(w, err)
	w.Cleanup(func() { _ = s.Close() }) // Some tests have closed it, or leave it without a server.
	return s
}

func (w *world) apply(s *Store, change store.Change) {
	w.Helper()
	must(w, s.Apply(w.Context(), change))
}

// deliver is apply for a store that may be in trouble.
func (w *world) deliver(s *Store, change store.Change) {
	w.Helper()
	if err := s.Apply(w.Context(), change); !errors.Is(err, ErrDeferred) {
		must(w, err)
	}
}

func (w *world) keys(pattern string) (keys []string, err error) {
	servers, err := w.client.servers(context.Background())
	for _, server := range servers {
		found, listErr := server.Keys(context.Background(), w.options.Prefix+pattern).Result()
		keys, err = append(keys, found...), errors.Join(err, listErr)
	}
	return keys, err
}

// hasSuspects checks all suspect keys, given by address.
func (w *world) hasSuspects(want map[string]string) error {
	got := map[string]string{}
	keys, err := w.keys("suspect:*")
	for _, key := range keys {
		got[key[len(w.client.suspectKey("")):]] = w.client.redis.Get(w.Context(), key).Val()
	}
	return errors.Join(err, unless(maps.Equal(got, want), "suspect keys: got %v, want %v", got, want))
}

// stored reads Redis without a store, which might mend it.
func (w *world) stored() (store.State, error) {
	all, _, err := w.client.snapshot(w.Context(), nil)
	if err != nil {
		return store.State{}, err
	}
	return all.state(w.client.codec, time.Time{})
}

func (w *world) holds(want ...schemas.Decision) error {
	state, err := w.stored()
	return errors.Join(err, unless(slices.Equal(ids(state.Decisions), ids(want)), "Redis has %v, want %v", ids(state.Decisions), ids(want)))
}

func ids(decisions []schemas.Decision) (list []string) {
	for i := range decisions {
		list = append(list, decisions[i].ID)
	}
	slices.Sort(list)
	return list
}

// ban is the nth sample, enforced on the whole of its address.
func ban(n int) schemas.Decision {
	d := storetest.Decision(n)
	d.Observed, d.Traits = false, schemas.Traits{}
	return d
}

func bans(first, count int) (decisions []schemas.Decision) {
	for n := range count {
		decisions = append(decisions, ban(first+n))
	}
	return decisions
}

func banned(decisions ...schemas.Decision) map[string]string {
	keys := map[string]string{}
	for i := range decisions {
		keys[decisions[i].Subject.String()] = "ban"
	}
	return keys
}

func subject(addr string) schemas.Subject { return schemas.AddressSubject(netip.MustParseAddr(addr)) }

// strike is the change that the ladder makes with a decision.
func strike(decisions ...schemas.Decision) store.Change {
	change := storetest.Change(decisions...)
	for i := range change.Standings {
		change.Standings[i].PardonedAt = time.Time{}
	}
	return change
}

func pardon(d schemas.Decision) store.Change {
	at := d.Start.Add(time.Minute)
	return store.Change{Lift: []string{d.ID}, Standings: []store.Standing{{Site: d.Site, Subject: d.Subject, PardonedAt: at, ForgetAt: at.Add(time.Minute)}}}
}

// sink notes every decision that it has ever lost or regained.
type sink struct {
	*Follower
	mu             sync.Mutex
	held           map[string]bool
	gone, returned []string
	// gate holds up a Put while a test has it.
	gate sync.Mutex
}

func (w *world) follow() *sink {
	s := &sink{held: map[string]bool{}}
	s.Follower = w.run(s)
	return s
}

func (w *world) run(into Sink) *Follower {
	f, err := NewFollower(w.options, into)
	must(w, err)
	var running sync.WaitGroup
	running.Go(func() { f.Run(w.Context()) })
	w.Cleanup(running.Wait)
	return f
}

func (s *sink) Reset(decisions []*schemas.Decision) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.held
	s.held = map[string]bool{}
	for _, d := range decisions {
		s.add(d.ID)
		delete(before, d.ID)
	}
	s.gone = slices.AppendSeq(s.gone, maps.Keys(before))
}

func (s *sink) add(id string) {
	if s.held[id] = true; slices.Contains(s.gone, id) {
		s.returned = append(s.returned, id)
	}
}

func (s *sink) Put(d *schemas.Decision) {
	s.gate.Lock()
	defer s.gate.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.add(d.ID)
}

func (s *sink) Lift(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.held, id)
	s.gone = append(s.gone, id)
}

// has also fails if a decision was ever dropped and came back: a ban that lapsed, or a pardon that was undone.
func (s *sink) has(want ...schemas.Decision) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	got := slices.Sorted(maps.Keys(s.held))
	return errors.Join(unless(slices.Equal(got, ids(want)), "the sink has %v, want %v", got, ids(want)), unless(s.returned == nil, "%v went and came back", s.returned))
}

func (s *sink) syncedTo(want ...schemas.Decision) error {
	status := s.Status()
	return errors.Join(unless(status.InSync, "not in sync: %+v", status), s.has(want...))
}
