package enforcer

import (
	"slices"
	"time"

	"github.com/levee/levee/enforcer/internal/breaker"
	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

// limitedPerMinute is how often a client may be over a quota before it gets breakers of its own.
const limitedPerMinute = 10

// passage holds a request's tickets: for its sender's own breaker, its flow's and the upstream's.
type passage [3]breaker.Ticket

// witnessOf names who has one vote on a circuit.
func (g *Gate) witnessOf(q *request) breaker.Client {
	if q.event.User == "" {
		return g.voice(q.event.Client)
	}
	return uint64(q.sender(g.keys.breakers).Key())
}

// noteLimited hears of each request that was over a quota of its sender's own.
func (g *Gate) noteLimited(q *request) {
	if len(q.policy.breakers.all) == 0 {
		return
	}
	key := q.sender(g.keys.breakers).Key()
	if !g.limiter.Allow(q.now, limit.Check{Key: key, Quota: limit.Quota{Limit: limitedPerMinute, Period: time.Minute}}).Allowed {
		g.breaking.limited.Add(q.now, uint64(key))
	}
}

// tightening is what is left of a request's quotas, and of its WebSocket's idle timeout, for the sake of its breakers.
func (g *Gate) tightening(q *request, m *match.Request) float64 {
	share := 1.0
	if q.policy.breakers.calm() {
		return share
	}
	for _, f := range q.policy.breakers.met(q, m) {
		if f == nil {
			continue
		}
		if state, _ := f.circuit.StateFor(q.now, g.witnessOf(q)); state != control.BreakerClosed {
			share = min(share, f.Tighten)
		}
	}
	return share
}

// heedBreakers is for a WebSocket's message. That has no answer and can be no probe, so it is refused only while a circuit is fully open.
func (g *Gate) heedBreakers(q *request, v *verdict) {
	if v.refuses() || v.exempt || q.policy.breakers.calm() {
		return
	}
	defer g.failOpen()
	for _, f := range q.policy.breakers.met(q, &match.Request{Event: &q.event}) {
		if f == nil {
			continue
		}
		if state, wait := f.circuit.StateFor(q.now, g.witnessOf(q)); state == control.BreakerOpen {
			f.turnAway(q, v, wait, false)
			return
		}
	}
}

func (f *fuse) turnAway(q *request, v *verdict, wait time.Duration, byOwn bool) {
	if q.site.ceiling == schemas.Allow {
		f.wouldRefuse.Add(1)
		return
	}
	if byOwn {
		f.ownRefused.Add(1)
	} else {
		f.refused.Add(1)
	}
	v.outcome, v.count, v.scope = schemas.GateCircuitOpen, limit.Result{RetryAfter: wait}, "route"
	// A client has one circuit of its own under each breaker, so none of them covers the site if there are several.
	if len(f.Routes)+len(f.Methods)+len(f.MessageTypes) == 0 && (!byOwn || len(q.policy.breakers.all) == 1) {
		v.scope = "site"
	}
	q.event.Gate, q.event.Refused = v.outcome, true
}

// passBreakers refuses a request that one of its circuits holds back.
func (x *exchange) passBreakers(v *verdict) {
	if v.refuses() || v.exempt || len(x.policy.breakers.all) == 0 {
		return
	}
	g, q := x.gate, &x.request
	defer g.failOpen()
	m := match.Request{Event: &q.event}
	met := x.policy.breakers.met(q, &m)
	narrowest := met[0]
	if narrowest == nil {
		narrowest = met[1]
	}
	if narrowest == nil {
		return
	}
	subject := uint64(q.sender(g.keys.breakers).Key())
	// Under a challenge of everyone, only the holders of passes are left to tell how the origin does.
	doubtful := v.suspect && v.outcome != schemas.GatePassed || g.breaking.limited.Has(q.now, subject)
	untimed := slices.ContainsFunc(met[:], func(f *fuse) bool { return f != nil && firstRoute(f.SlowRoutes, &m) >= 0 })
	x.passage = new(passage)
	admit := func(f *fuse, circuit *breaker.Circuit, ticket *breaker.Ticket) bool {
		wait, ok := circuit.Admit(q.now, ticket)
		if !ok {
			x.leaveBreakers()
			f.turnAway(q, v, wait, circuit != f.circuit)
		}
		return ok
	}
	if doubtful {
		x.passage[0] = breaker.Ticket{Client: subject, Untimed: untimed}
		if own := g.ownCircuit(narrowest, q, subject); own != nil && !admit(narrowest, own, &x.passage[0]) {
			return
		}
	}
	witness := g.witnessOf(q)
	for i, f := range met {
		if f == nil {
			continue
		}
		x.passage[i+1] = breaker.Ticket{Client: witness, Suspect: doubtful, Untimed: untimed, Excused: f != narrowest}
		if !admit(f, f.circuit, &x.passage[i+1]) {
			return
		}
	}
}

// ownCircuit is nil when there is no room for it, or an order holds the breaker.
func (g *Gate) ownCircuit(f *fuse, q *request, subject breaker.Client) *breaker.Circuit {
	if order := g.breaking.orders.Of(f.Name); order.InForce(q.now) {
		return nil
	}
	return f.own.Of(q.now, subject, func() *breaker.Circuit {
		whom := q.aboutSender()
		return breaker.New(f.ownTerms, func(c breaker.Change) { g.ownBreakerChanged(f.Name, whom, &c) })
	})
}

// beginBreakers starts the origin's clock, so that an answer which never comes counts too.
func (x *exchange) beginBreakers() {
	if x.passage == nil {
		return
	}
	defer x.gate.failOpen()
	began, body := x.wait.began, x.wait.body
	took := func(now time.Time) time.Duration {
		a := answer{at: now, took: now.Sub(began)}
		if body != nil {
			body.discount(&a)
		}
		return a.took
	}
	for i := range x.passage {
		x.passage[i].Begin(began, took)
	}
}

func (x *exchange) tellBreakers(a *answer) {
	if x.passage == nil {
		return
	}
	for i := range x.passage {
		x.passage[i].Finish(a.at, breaker.Answer{Took: a.took, Failed: a.failed(), Abandoned: a.abandoned})
	}
}

// leaveBreakers frees a probe, or a place in a ramp, however the request ended.
func (x *exchange) leaveBreakers() {
	if x.passage == nil {
		return
	}
	for i := range x.passage {
		x.passage[i].Release()
	}
	x.passage = nil
}
