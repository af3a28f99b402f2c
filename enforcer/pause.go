package enforcer

import (
	"time"

	"github.com/levee/levee/internal/control"
)

// Pause stops enforcement at this gate until the given time, or with a zero time until [Gate.Resume]. Meanwhile no decision,
// quota, cap or breaker refuses a request. The gate keeps its decisions and goes on reporting events.
// Of this order and one that a follower brings, the later holds.
func (g *Gate) Pause(until time.Time) { g.orderPause(control.Pause{Paused: true, Until: until}) }

// Resume ends a pause at this gate, wherever it was ordered.
func (g *Gate) Resume() { g.orderPause(control.Pause{}) }

// orderPause dates an order after the last one, even if that came from a clock which is ahead.
func (g *Gate) orderPause(order control.Pause) {
	order.At = g.options.Now()
	if last := g.pause.Load(); last != nil && !order.At.After(last.At) {
		order.At = last.At.Add(time.Nanosecond)
	}
	controls{g}.SetPause(order)
}

func (g controls) SetPause(order control.Pause) {
	for {
		last := g.pause.Load()
		if last != nil && !order.Supersedes(last) || g.pause.CompareAndSwap(last, &order) {
			return
		}
	}
}

// inEffect gives the policy by which a request is judged now.
func (g *Gate) inEffect() *policy {
	p := g.policy.Load()
	if order := g.pause.Load(); order != nil && order.Paused && order.InForce(g.options.Now()) {
		return p.paused
	}
	return p
}

// enforcingNothing gives a copy whose sites have neither steps nor quotas.
func (p *policy) enforcingNothing() *policy {
	idle := *p
	idle.sites, idle.trial = make([]site, len(p.sites)), nil
	for i := range p.sites {
		idle.sites[i].name = p.sites[i].name
	}
	return &idle
}
