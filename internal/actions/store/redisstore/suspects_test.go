package redisstore

import (
	"errors"
	"net/netip"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/schemas"
)

func whichSuspects(w *world) {
	d := bans(0, 12)
	d[1].Observed = true
	d[2].Action = schemas.Allow
	d[3].Traits.Route = "/login"
	d[4].Subject = schemas.PrefixSubject(netip.MustParsePrefix("203.0.113.0/24"))
	d[5].Subject = schemas.Subject{Kind: schemas.KindUser, ID: "198.0.0.5"}
	d[6].Subject, d[6].Action = subject("2001:db8:1:2::7"), schemas.Limit
	d[7].Start = d[7].Start.Add(time.Minute)
	d[8].Subject = d[2].Subject
	d[9].Expires = w.now()
	d[11].Subject, d[11].Action, d[11].Site = d[10].Subject, schemas.Allow, "another site"
	s := w.open()
	w.apply(s, store.Change{Put: d})
	want := map[string]string{"198.0.0.0": "ban", "198.0.0.10": "ban", "2001:db8:1:2::/64": "limit"}
	must(w, w.hasSuspects(want))

	w.advance(time.Minute)
	w.apply(s, store.Change{Lift: []string{d[0].ID, d[2].ID}})
	delete(want, "198.0.0.0")
	want["198.0.0.7"], want["198.0.0.2"] = "ban", "ban"
	eventually(w, func() error { return w.hasSuspects(want) })
}

func overlappingSuspects(w *world) {
	s, hard, mild, brief := w.open(), ban(1), ban(1), ban(1)
	mild.ID, mild.Action, mild.Expires = "mild", schemas.Challenge, hard.Expires.Add(time.Hour)
	brief.ID, brief.Expires = "brief", brief.Start.Add(time.Minute)
	expect := func(action string, expires time.Time) {
		w.Helper()
		eventually(w, func() error {
			got, err := w.client.redis.Do(w.Context(), "pexpiretime", w.client.suspectKey("198.0.0.1")).Int64()
			return errors.Join(err, w.hasSuspects(map[string]string{"198.0.0.1": action}), unless(got == expires.UnixMilli(), "expires at %s, want %s", time.UnixMilli(got).UTC(), expires))
		})
	}
	w.apply(s, store.Change{Put: []schemas.Decision{hard, brief}})
	expect("ban", hard.Expires)
	w.apply(s, store.Change{Put: []schemas.Decision{mild}})
	expect("ban", hard.Expires.Add(stepSlack))
	w.apply(s, store.Change{Lift: []string{hard.ID}})
	expect("ban", brief.Expires.Add(stepSlack))
	w.advance(time.Minute)
	expect("challenge", mild.Expires)
	w.apply(s, store.Change{Lift: []string{mild.ID}})
	eventually(w, func() error { return w.hasSuspects(nil) })
}

func reviewedSuspects(w *world) {
	decisions := bans(0, 300)
	w.apply(w.open(), store.Change{Put: decisions})
	set := func(address, action string) {
		must(w, w.client.redis.Set(w.Context(), w.client.suspectKey(address), action, 0).Err())
	}
	set("not an address", "someone else's")
	set("192.0.2.1", "ban")
	set("198.0.0.1", "limit")
	must(w, w.client.redis.Del(w.Context(), w.client.suspectKey("198.0.0.2")).Err())
	want := banned(decisions...)
	want["not an address"] = "someone else's"
	eventually(w, func() error { return w.hasSuspects(want) })
}

func TestSuspectKeyExpiresWithoutAWriter(t *testing.T) {
	t.Parallel()
	w := anyWorld(t)
	w.clock.Store(time.Now().UnixNano())
	s, brief, long := w.open(), ban(1), ban(2)
	brief.Start, brief.Expires, long.Start = w.now(), w.now().Add(time.Second), w.now()
	w.apply(s, strike(brief, long))
	must(t, s.Close())
	eventually(t, func() error { return w.hasSuspects(banned(long)) })
	must(t, w.holds(brief, long))
}
