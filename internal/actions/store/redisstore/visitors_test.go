package redisstore

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

// doorman notes, as each decision comes, how many of the regulars it knows. It takes none while its lock is held.
type doorman struct {
	sync.Mutex
	visitors match.SharedVisitors
	known    []int
}

const regulars = 2000

func regular(n int) schemas.Subject {
	return schemas.AddressSubject(netip.AddrFrom4([4]byte{10, 0, byte(n >> 8), byte(n)}))
}

func (d *doorman) PutVisitors(page []byte)   { _ = d.visitors.PutPage(page) } // A refused page shows in the count.
func (d *doorman) Reset([]*schemas.Decision) {}
func (d *doorman) Lift(string)               {}

func (d *doorman) Put(*schemas.Decision) {
	d.Lock()
	defer d.Unlock()
	count := 0
	for n := range regulars {
		if _, known := d.visitors.Since("shop", regular(n)); known {
			count++
		}
	}
	d.known = append(d.known, count)
}

func TestVisitorsComeBeforeDecisionsAndTheRosterShowsWhoIsBehind(t *testing.T) {
	t.Parallel()
	url, prefix := testenv.Redis(t)
	secret, options, sink := []byte("the secret of the gates"), Options{URL: url, Prefix: prefix}, &doorman{}
	sink.visitors.Accept(secret)
	follower, err := NewFollower(options, sink)
	must(t, err)
	follower.Announce("gate-1", "middleware")
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { follower.Run(ctx) })
	defer running.Wait()
	defer stop()
	open := func() *Store {
		s, err := Open(t.Context(), options)
		must(t, err)
		t.Cleanup(func() { must(t, s.Close()) })
		return s
	}
	first := open()
	listed := func(want ...Enforcer) func() error {
		return func() error {
			if got, err := first.Enforcers(t.Context(), 0); err != nil || !slices.Equal(got, want) {
				return fmt.Errorf("the roster is %+v, %w", got, err)
			}
			return nil
		}
	}
	current := listed(Enforcer{Name: "gate-1", About: "middleware", Current: true})
	eventually(t, current)

	var visitors match.Visitors
	for n := range regulars {
		visitors.Add("shop", regular(n), time.Unix(1000, 0))
	}
	write := func(s *Store, id string) {
		decision := schemas.Decision{ID: id, Site: "shop", Subject: regular(0), Action: schemas.Limit, Expires: time.Now().Add(time.Hour)}
		must(t, s.Apply(t.Context(), store.Change{Put: []schemas.Decision{decision}, Visitors: match.NewPages(secret, "fleet").All(&visitors)}))
	}
	sink.Lock()
	write(first, "a")
	behind := listed(Enforcer{Name: "gate-1", About: "middleware"})()
	sink.Unlock()
	must(t, behind)
	eventually(t, current)

	// The next judge has the same origin, so its pages replace these.
	visitors.Remove("shop", regular(7))
	write(open(), "b")
	eventually(t, current)
	stop()
	running.Wait()
	if want := []int{regulars, regulars - 1}; !slices.Equal(sink.known, want) {
		t.Errorf("at each decision the sink knew %v visitors, want %v", sink.known, want)
	}
	must(t, listed()())
}
