// Package storetest is the contract that every back end of [store.Store] meets.
package storetest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/actions/store/internal/codec"
	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/schemas"
)

// Opener opens the same storage each time it is called.
type Opener func() (store.Store, error)

// Run checks a back end. Each call of fresh gives new, empty storage.
func Run(t *testing.T, fresh func(*testing.T) Opener) {
	for name, test := range map[string]func(*fixture){
		"every field survives reopening": roundTrip,
		"raw log text is not kept":       rawText,
		"upserts, then lifts":            upserts,
		"order":                          order,
		"expiry":                         expiry,
		"an erasure takes one subject":   erasure,
		"a failed change leaves nothing": atomic,
		"concurrent use":                 concurrent,
		"a large change is seen whole":   large,
	} {
		t.Run(name, func(t *testing.T) {
			f := &fixture{T: t, open: fresh(t)}
			f.reopen()
			t.Cleanup(func() { f.must(f.store.Close()) })
			test(f)
		})
	}
}

// Start is when the sample decisions begin.
func Start() time.Time { return time.Date(2100, 3, 1, 12, 0, 0, 123456789, time.UTC) }

// Decision is the nth sample: a ban for an hour, with every stored field set.
func Decision(n int) schemas.Decision {
	return schemas.Decision{
		ID: fmt.Sprintf("d%07d", n), Site: "shop", Action: schemas.Ban,
		Subject: schemas.AddressSubject(netip.AddrFrom4([4]byte{198, byte(n >> 16), byte(n >> 8), byte(n)})),
		Traits: schemas.Traits{
			Route: "/a/*", Method: "GET", MessageType: "join", Query: schemas.Present, Referer: schemas.Absent, Browser: true,
			Agent: "curl/8", TLSFingerprint: "t13d", Identity: "ab12", Strangers: true, KnownBefore: Start().Add(-time.Hour),
		},
		Start: Start(), Expires: Start().Add(time.Hour), Observed: true, Strike: 2, Guard: "shared", Author: "on-call",
		VoidsPasses: true, PerMinute: 90.5,
		Evidence: schemas.Evidence{
			Detector: "flood", Rule: "flood.repeat", Score: 0.1 + 0.7, Summary: "Sent 900 requests a minute; 12 is normal.",
			Reasons:  []schemas.Reason{{Feature: "rate", Seen: 900, Normal: 12, Weight: 0.5}},
			Campaign: "c1", Members: 3, Routes: []string{"/a/*"}, AgentFamily: "curl",
			Statuses: schemas.StatusMix{Success: 1, Redirect: 2, ClientError: 3, ServerError: 4},
			Request:  schemas.Request{TraceID: "t1", MessageType: "join", LatencyMS: 1.5},
		},
	}
}

// Standing is the standing of the subject of a decision. It is forgotten when the decision expires.
func Standing(d schemas.Decision) store.Standing {
	return store.Standing{Site: d.Site, Subject: d.Subject, Strikes: 2, CleanSince: d.Expires, PardonedAt: d.Start, ForgetAt: d.Expires}
}

// Change puts the decisions with their standings.
func Change(decisions ...schemas.Decision) store.Change {
	change := store.Change{Put: decisions}
	for _, d := range decisions {
		change.Standings = append(change.Standings, Standing(d))
	}
	return change
}

type fixture struct {
	*testing.T
	open  Opener
	store store.Store
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) reopen() {
	f.Helper()
	if f.store != nil {
		f.must(f.store.Close())
	}
	opened, err := f.open()
	f.must(err)
	f.store = opened
}

func (f *fixture) apply(change store.Change) {
	f.Helper()
	f.must(f.store.Apply(f.Context(), change))
}

func (f *fixture) expect(now time.Time, want store.Change) {
	f.Helper()
	got, err := f.store.Load(f.Context(), now)
	f.must(err)
	if !reflect.DeepEqual(got.Decisions, want.Put) {
		f.Errorf("decisions:\n got %+v\nwant %+v", got.Decisions, want.Put)
	}
	if !reflect.DeepEqual(got.Standings, want.Standings) {
		f.Errorf("standings:\n got %+v\nwant %+v", got.Standings, want.Standings)
	}
}

func roundTrip(f *fixture) {
	f.expect(Start(), store.Change{})
	var decisions []schemas.Decision
	for n, subject := range []schemas.Subject{
		schemas.AddressSubject(netip.MustParseAddr("2001:db8::1")),
		schemas.PrefixSubject(netip.MustParsePrefix("203.0.113.0/24")),
		{Kind: schemas.KindHost, ID: "Mixed.Case"},
		{Kind: schemas.KindUser, ID: " a\x00'; DROP TABLE decisions; -- "},
		{Kind: schemas.KindUser, ID: "\xfe"},
		{Kind: schemas.KindUser, ID: "\xff"},
	} {
		d := Decision(n)
		d.Subject, d.Traits.Agent = subject, "caf\xe9\x00\xc3"
		decisions = append(decisions, d)
	}
	decisions[0].Reasons[0].Seen = math.Inf(1)
	decisions[1].Expires = time.Date(9999, 1, 1, 0, 0, 0, 1, time.UTC)
	change := Change(decisions...)
	change.Put = append(change.Put, schemas.Decision{ID: "sparse", Start: Start(), Expires: Start().Add(1)})
	change.Standings[0].PardonedAt = time.Time{}
	f.apply(change)
	f.reopen()
	f.expect(Start(), change)
}

func rawText(f *fixture) {
	d := Decision(1)
	d.Request.User, d.Request.Device, d.Request.Example = "alice", "phone", "GET /?token=1"
	f.apply(Change(d))
	f.expect(Start(), Change(Decision(1)))
}

func upserts(f *fixture) {
	f.apply(Change(Decision(1), Decision(2)))
	longer := Decision(1)
	longer.Expires = longer.Expires.Add(time.Hour)
	elsewhere := Standing(longer)
	elsewhere.Site = "wiki"
	change := store.Change{
		Put:       []schemas.Decision{longer, Decision(3)},
		Lift:      []string{Decision(2).ID, Decision(3).ID, "unknown"},
		Standings: []store.Standing{Standing(longer), elsewhere},
	}
	for range 2 {
		f.apply(change)
		f.expect(Start(), store.Change{Put: change.Put[:1], Standings: []store.Standing{Standing(longer), Standing(Decision(2)), elsewhere}})
	}
}

func erasure(f *fixture) {
	user := schemas.Subject{Kind: schemas.KindUser, ID: "ann"}
	own, singledOut, later := Decision(1), Decision(2), Decision(4)
	own.Subject, singledOut.Traits.Identity = user, classify.Identity(&schemas.Event{User: user.ID})
	later.Subject, later.Start = user, Start().Add(time.Minute)
	f.apply(Change(own, singledOut, Decision(3)))
	f.apply(store.Change{Put: []schemas.Decision{later}})
	f.must(f.store.Erase(f.Context(), store.Erasure{Subject: user, At: Start()}))
	f.reopen()
	f.expect(time.Time{}, store.Change{Put: []schemas.Decision{Decision(3), later}, Standings: []store.Standing{Standing(singledOut), Standing(Decision(3))}})
}

func order(f *fixture) {
	early := Decision(3)
	early.Start = early.Start.Add(-1).In(time.FixedZone("east", 5*3600+1))
	f.apply(Change(Decision(2), early, Decision(1)))
	early.Start = early.Start.UTC()
	want := Change(Decision(1), Decision(2), early)
	want.Put = []schemas.Decision{early, Decision(1), Decision(2)}
	f.expect(Start(), want)
}

func expiry(f *fixture) {
	short, long := Decision(1), Decision(2)
	long.Expires = long.Expires.Add(1)
	f.apply(Change(short, long))
	f.expect(short.Expires.Add(-1), Change(short, long))
	f.expect(short.Expires, Change(long))
	f.must(f.store.Prune(f.Context(), short.Expires))
	f.expect(Start(), Change(long))
}

func atomic(f *fixture) {
	f.apply(Change(Decision(1)))
	change := Change(Decision(2))
	change.Lift = []string{Decision(1).ID}

	cancelled, cancel := context.WithCancel(f.Context())
	cancel()
	if err := f.store.Apply(cancelled, change); !errors.Is(err, context.Canceled) {
		f.Errorf("got %v, want the context's error", err)
	}
	change.Standings[0].ForgetAt = Start().AddDate(9000, 0, 0)
	if err := f.store.Apply(f.Context(), change); !errors.Is(err, codec.ErrTimeRange) {
		f.Errorf("got %v, want %v", err, codec.ErrTimeRange)
	}
	f.expect(Start(), Change(Decision(1)))
}

func concurrent(f *fixture) {
	var decisions []schemas.Decision
	var group sync.WaitGroup
	for n := range 9 {
		decisions = append(decisions, Decision(n))
		group.Go(func() {
			applyErr := f.store.Apply(f.Context(), Change(Decision(n)))
			state, loadErr := f.store.Load(f.Context(), Start())
			if err := errors.Join(applyErr, loadErr, f.store.Prune(f.Context(), Start())); err != nil {
				f.Error(err)
			}
			if len(state.Decisions) != len(state.Standings) {
				f.Errorf("saw half a change: %d decisions, %d standings", len(state.Decisions), len(state.Standings))
			}
		})
	}
	group.Wait()
	f.expect(Start(), Change(decisions...))
}

func large(f *fixture) {
	decisions := make([]schemas.Decision, 700)
	for n := range decisions {
		decisions[n] = Decision(n)
	}
	applied := make(chan error, 1)
	go func() { applied <- f.store.Apply(f.Context(), Change(decisions...)) }()
	for len(applied) == 0 {
		state, err := f.store.Load(f.Context(), Start())
		if seen := len(state.Decisions) + len(state.Standings); err != nil || seen != 0 && seen != 2*len(decisions) {
			f.Errorf("saw %d decisions and %d standings, with error %v", len(state.Decisions), len(state.Standings), err)
			break
		}
	}
	f.must(<-applied)
	want := Change(decisions...)
	slices.SortFunc(want.Standings, func(a, b store.Standing) int { return cmp.Compare(a.Subject.String(), b.Subject.String()) })
	f.expect(Start(), want)
}
