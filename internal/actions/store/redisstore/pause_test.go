package redisstore

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/schemas"
)

// countingSink knows of no pauses.
type countingSink struct {
	mu   sync.Mutex
	held int
}

func (s *countingSink) change(count func(int) int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.held = count(s.held)
}

func (s *countingSink) Reset(all []*schemas.Decision) { s.change(func(int) int { return len(all) }) }
func (s *countingSink) Put(*schemas.Decision)         { s.change(func(n int) int { return n + 1 }) }
func (s *countingSink) Lift(string)                   { s.change(func(n int) int { return n - 1 }) }

func (s *countingSink) holds(want int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return unless(s.held == want, "the sink has %d decisions, want %d", s.held, want)
}

func pausing(w *world) {
	t, sink := w.TB, &countingSink{}
	s, all := w.open(), bans(1, 3)
	for i := range all {
		all[i].Start, all[i].Expires = w.now(), w.now().Add(time.Hour)
	}
	w.apply(s, strike(all[:2]...))
	follower, err := NewFollower(w.options, sink)
	must(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var following sync.WaitGroup
	following.Go(func() { follower.Run(ctx) })
	defer following.Wait()
	defer stop()
	eventually(t, func() error { return sink.holds(2) })

	pauses, err := NewSwitch(w.options)
	must(t, err)
	defer pauses.Close()
	order := control.Pause{Paused: true, At: w.now(), Until: w.now().Add(time.Minute)}
	for _, given := range []control.Pause{order, {At: order.At.Add(-time.Second)}, {}} {
		if latest, err := pauses.Exchange(ctx, given); err != nil || latest != order {
			t.Fatalf("after %+v, Redis has %+v: %v", given, latest, err)
		}
	}
	must(t, pauses.SettleSuspects(ctx))
	w.apply(s, strike(all[2]))
	must(t, w.hasSuspects(nil))
	eventually(t, func() error { return sink.holds(0) })

	w.advance(2 * time.Minute)
	eventually(t, func() error { return errors.Join(sink.holds(3), w.hasSuspects(banned(all...))) })

	must(t, w.client.redis.Set(ctx, w.client.key("pause"), `{"version": 2}`, 0).Err())
	if _, err := pauses.Exchange(ctx, order); !errors.Is(err, compat.ErrNewer) {
		t.Errorf("a newer order gave %v", err)
	}
}
