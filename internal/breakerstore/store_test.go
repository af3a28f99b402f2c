package breakerstore

import (
	"errors"
	"testing"
	"time"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/internal/redisconn"
	"github.com/levee/levee/internal/testenv"
)

func TestRubbishIsReplacedStaleCircuitsGoAndNewerFormatsStay(t *testing.T) {
	url, prefix := testenv.Redis(t)
	conn, err := redisconn.Open(redisconn.Options{URL: url, Prefix: prefix})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	s := New(conn)
	ctx, now := t.Context(), time.Date(2030, 3, 14, 3, 0, 0, 0, time.UTC)
	var own, others Orders
	own.Issue(now, control.BreakerOrder{Name: "a", Force: control.BreakerOpen})
	// A clock that is behind still gives the later order.
	order, _ := own.Issue(now.Add(-time.Hour), control.BreakerOrder{Name: "a", Force: control.BreakerClosed})
	s.redis.HSet(ctx, s.key, "order:a", "rubbish", "circuit:b", `{"version":1}`)
	if err := errors.Join(s.Put(ctx, "a", Circuit{Seen: now}), s.Put(ctx, "gone", Circuit{Seen: now.Add(-time.Hour)})); err != nil {
		t.Fatal(err)
	}
	for _, orders := range []*Orders{&own, &others} {
		circuits, err := s.Exchange(ctx, now, orders)
		if got := orders.Of("a"); err != nil || len(circuits) != 1 || got.Force != control.BreakerClosed || !got.At.Equal(order.At) {
			t.Fatalf("circuits %v, order %+v, error %v", circuits, got, err)
		}
	}
	if s.redis.HExists(ctx, s.key, "circuit:gone").Val() {
		t.Error("a circuit that no gate has stays")
	}
	const newer = `{"version":2,"order":[]}`
	s.redis.HSet(ctx, s.key, "order:a", newer)
	if _, err := s.Exchange(ctx, now, &own); !errors.Is(err, compat.ErrNewer) || s.redis.HGet(ctx, s.key, "order:a").Val() != newer {
		t.Errorf("a newer format gives %v", err)
	}
}
