package xdp

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/xdp/internal/filter"
	"github.com/levee/levee/schemas"
)

func TestWhichDecisionsEnterTheKernel(t *testing.T) {
	const who = "203.0.113.7"
	for why, c := range map[string]struct {
		layer  Layer
		change func(*schemas.Decision)
	}{
		"":                   {LayerXDP, func(*schemas.Decision) {}},
		"only observed":      {LayerNone, func(d *schemas.Decision) { d.Observed = true }},
		"ended":              {LayerNone, func(d *schemas.Decision) { d.Expires = d.Start }},
		"not yet begun":      {LayerNone, func(d *schemas.Decision) { d.Start = d.Start.Add(time.Minute) }},
		"only bans":          {LayerGate, func(d *schemas.Decision) { d.Action = schemas.Challenge }},
		"some requests only": {LayerGate, func(d *schemas.Decision) { d.Traits.Strangers = true }},
		"which user":         {LayerGate, func(d *schemas.Decision) { d.Subject = subject("user:ada") }},
		"every site":         {LayerGate, onSite("elsewhere")},
		"never drops":        {LayerGate, func(d *schemas.Decision) { d.Subject = subject("ffff:ffff:cb00:7107::/64") }},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := run(t, enforcing())
			d := r.ban(who, time.Hour, c.change)
			r.put(d)
			if expectLayer(t, r.Enforcer, d, c.layer, why); (len(r.lists[filter.Addresses]) == 1) != (c.layer == LayerXDP) {
				t.Errorf("%s: the kernel holds %v", why, r.lists[filter.Addresses])
			}
		})
	}
}

func TestABanForEverFitsTheKernelsClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := run(t, enforcing())
		r.put(r.ban("203.0.113.7", 0, func(d *schemas.Decision) { d.Expires = time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC) }))
		if wait(time.Hour); !r.drops("203.0.113.7") || r.Status().Repairs != 0 {
			t.Errorf("%+v", r.Status())
		}
	})
}

func TestNothingIsDroppedWhileAnAllowIsMissing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := run(t, enforcing())
		r.put(r.ban("10.0.0.0/8", time.Hour))
		r.beforeWrite = func(filter.List) error { return errors.New("out of memory") }
		r.put(r.decide(schemas.Allow, "10.9.9.9", time.Hour))
		if s := r.Status(); r.drops("10.9.9.9") || s.Failure != "out of memory" || s.InForce != 0 {
			t.Errorf("%+v", s)
		}
		r.beforeWrite = func(filter.List) error { return nil }
		if wait(tick); r.drops("10.9.9.9") || !r.drops("10.8.8.8") || r.Status().Failure != "" {
			t.Errorf("a tick later: %+v", r.Status())
		}

		for i := range 100 {
			r.put(r.decide(schemas.Allow, nth("10.0.0.0", i), time.Minute))
		}
		if r.drops("10.8.8.8") || !strings.Contains(r.Status().Failure, "room for 100") {
			t.Errorf("with too many allows: %+v", r.Status())
		}
		if wait(2 * time.Minute); !r.drops("10.8.8.8") {
			t.Errorf("once they have ended: %+v", r.Status())
		}
	})
}

func TestASlowKernelHoldsUpNoCallerAndNewBansGoFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, turn := run(t, enforcing()), make(chan error)
		r.beforeWrite = func(filter.List) error { return <-turn }
		var many []*schemas.Decision
		for i := range 10 * batchSize {
			many = append(many, r.ban(nth("10.0.0.0", i), time.Hour))
		}
		r.Reset(many)
		synctest.Wait()
		fresh := r.ban("203.0.113.7", time.Hour)
		r.put(fresh)
		expectLayer(t, r.Enforcer, fresh, LayerGate, "not yet")
		turn <- nil
		turn <- nil
		synctest.Wait()
		expectLayer(t, r.Enforcer, fresh, LayerXDP, "")
		close(turn)
		if synctest.Wait(); r.Status().InForce != len(many)+1 {
			t.Errorf("%+v", r.Status())
		}
	})
}

// world is what the gate would have: the kernel must drop nobody whom the matcher serves on any site.
type world struct {
	*running
	random    *rand.Rand
	settings  *config.Config
	decisions map[string]*schemas.Decision
}

var (
	worldSites    = []string{config.DefaultSite, "shop"}
	worldSubjects = []string{"10.0.0.1", "10.0.0.2", "10.0.1.1", "10.0.0.0/24", "10.0.0.0/16", "2001:db8::/64", "2001:db8::/48"}
	worldClients  = []string{"10.0.0.1", "10.0.0.2", "10.0.0.3", "10.0.1.1", "10.0.2.2", "2001:db8::1", "2001:db8:0:1::1"}
)

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (w *world) changeAtRandom() {
	id, seconds := fmt.Sprint(w.random.IntN(20)), func(most int) time.Duration { return time.Duration(w.random.IntN(most)) * time.Second }
	switch w.random.IntN(14) {
	case 0, 1:
		delete(w.decisions, id)
		w.Lift(id)
	case 2:
		delete(w.decisions, id)
		w.Reset(slices.Collect(maps.Values(w.decisions)))
	case 3:
		w.settings = enforcing(func(c *config.Config) {
			c.Sites = []config.Site{{Name: "shop", Enforce: oneOf[config.Enforcement](w.random, "", "", "ban", "challenge")}}
			c.Allow = []schemas.Subject{subject(oneOf(w.random, worldSubjects[:4]...))}
		})
		w.Configure(w.settings)
	case 4:
		clear(w.lists[w.random.IntN(3)])
		wait(w.settings.XDP.ReconcileEvery)
	case 5:
		wait(seconds(60))
	default:
		action := oneOf(w.random, schemas.Ban, schemas.Ban, schemas.Ban, schemas.Ban, schemas.Challenge, schemas.Allow)
		d := w.decide(action, oneOf(w.random, worldSubjects...), seconds(400), onSite(oneOf(w.random, config.DefaultSite, "shop", schemas.AllSites, "other")))
		if d.ID, d.Observed, d.Proxied = id, w.random.IntN(10) == 0, w.random.IntN(10) == 0; action == schemas.Ban {
			d.Start = d.Start.Add(oneOf(w.random, 0, 0, 20*time.Second+tick/2))
		}
		w.decisions[id] = d
		w.Enforcer.Put(d)
	}
	synctest.Wait()
}

// mustDrop asks the matcher about the bans on one subject at a time, since the kernel does not add up different ones.
func (w *world) mustDrop(client string) bool {
	exempt := new(match.Exemptions)
	for _, allowed := range w.settings.Allow {
		exempt.Add(match.GuardAllowlist, allowed)
	}
	return slices.ContainsFunc(worldSubjects, func(banned string) bool {
		set := match.NewSet(exempt)
		for _, d := range w.decisions {
			if d.Action == schemas.Allow || d.Subject == subject(banned) && !d.Proxied && d.Start.Before(time.Now().Add(tick)) {
				begun := *d
				begun.Start = time.Time{}
				set.Put(&begun)
			}
		}
		return !slices.ContainsFunc(worldSites, func(site string) bool {
			request := match.Request{Event: &schemas.Event{Client: netip.MustParseAddr(client)}, Site: site, At: time.Now()}
			return min(set.Match(&request, false).Action, w.settings.Ceiling(site)) != schemas.Ban
		})
	})
}

func TestTheKernelDropsWhatEverySitesGateWouldBan(t *testing.T) {
	verdicts := map[bool]int{}
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			settings := enforcing(func(c *config.Config) { c.Sites = []config.Site{{Name: "shop"}} })
			w := world{run(t, settings), rand.New(rand.NewPCG(seed, 0)), settings, map[string]*schemas.Decision{}}
			for step := range 200 {
				w.changeAtRandom()
				for _, client := range worldClients {
					want := w.mustDrop(client)
					if verdicts[want]++; w.drops(client) != want {
						t.Fatalf("seed %d, step %d: dropping %s should be %t; %+v", seed, step, client, want, w.Status())
					}
				}
			}
			wait(10 * time.Minute)
			if held := w.byID.len() + w.mirrors[filter.Addresses].slots.len() + w.mirrors[filter.Networks].slots.len() + len(w.lists[filter.Addresses]); held > 0 {
				t.Errorf("seed %d: %d things outlived every decision", seed, held)
			}
		})
	}
	if min(verdicts[true], verdicts[false]) < 2000 {
		t.Errorf("the verdicts are too one-sided to prove much: %v", verdicts)
	}
}

func TestNamingTheInterfacesSitesLetsTheirBansIn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := run(t, enforcing(func(c *config.Config) {
			c.Enforce, c.Sites, c.XDP.Sites = "off", []config.Site{{Name: "shop", Enforce: "ban"}, {Name: "blog"}}, []string{"shop"}
		}))
		if r.put(r.ban("203.0.113.7", time.Hour, onSite("shop"))); !r.drops("203.0.113.7") {
			t.Errorf("%+v", r.Status())
		}
	})
}
