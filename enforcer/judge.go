package enforcer

import (
	"math"
	"math/rand/v2"
	"net/http"
	"runtime/debug"
	"time"

	"github.com/levee/levee/enforcer/internal/challenge"
	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

const timedOneIn = 64

// verdict is the gate's answer to one request. The request's event has the outcome too.
type verdict struct {
	outcome schemas.GateOutcome
	// exempt and suspect are about a request that is let through.
	exempt, suspect bool
	// strike sets a puzzle's difficulty.
	strike int
	// count is that of the tightest quota. For a ban, RetryAfter is what is left of it.
	count limit.Result
	// scope says how much an open circuit covers.
	scope string
}

func (v *verdict) refuses() bool {
	return v.outcome != schemas.GateAllowed && v.outcome != schemas.GatePassed
}

// decide describes and judges a request. If the gate panics, the request is allowed.
func (g *Gate) decide(q *request, p *policy, a *arrival) (v verdict) {
	v = verdict{outcome: schemas.GateAllowed, exempt: true}
	defer g.failOpen()
	// Reading the clock twice for each request would slow every verdict.
	if rand.Uint32()%timedOneIn == 0 {
		defer g.timeVerdict(time.Now())
	}
	g.describe(q, p, a)
	q.event.Gate = v.outcome
	if v = g.judge(q); v.exempt {
		g.counters.exempt.Add(1)
	}
	q.event.Gate, q.event.Refused = v.outcome, v.refuses()
	return v
}

func (g *Gate) timeVerdict(began time.Time) { g.verdictTimes.Add(time.Since(began)) }

// failOpen is deferred around the gate's own work, and never around another's handler.
func (g *Gate) failOpen() {
	if cause := recover(); cause != nil {
		g.counters.panics.Add(1)
		g.warn(panicked, "cause", cause, "stack", string(debug.Stack()))
	}
}

// judge gives the verdict and charges the request to its quotas. It neither waits nor, as a rule, allocates.
// The look-ups in the two large tables are begun first, so that they overlap with each other and with the rest.
func (g *Gate) judge(q *request) verdict {
	e, v := &q.event, verdict{outcome: schemas.GateAllowed}
	g.decisions.Prefetch(e.Client)
	m := match.Request{Event: e, Site: q.site.name, At: q.now}
	var room [8]limit.Check
	checks, personal := g.appendQuotas(room[:0], q, &m)
	page := g.pages.find(e)
	pass, hasPass := q.policy.challenger.Pass(q.header, q.site.name, q.now)
	ruling := g.decisions.Match(&m, q.policy.exemptions)
	// Requests without an address would all share one count.
	if v.exempt = ruling.Exempt || !e.Client.IsValid(); v.exempt {
		return v
	}
	if len(q.policy.feeds) > 0 && g.consultFeeds(q, &ruling, &v) {
		return v
	}
	action := min(ruling.Action(), q.site.ceiling)
	if action > schemas.Allow {
		v.suspect, e.Decision, q.met = true, ruling.Rule.ID, ruling.Rule
	}
	if hasPass = hasPass && !ruling.Voids(pass.Earned) && !g.decisions.Revoked(q.site.name, pass.ID, q.now); hasPass {
		e.Pass = pass.ID
	}
	device := g.meetDevice(q, e.Pass)
	claims := claims{personal: personal, quotas: len(checks), allowancesFrom: math.MaxInt}
	switch {
	case action == schemas.Allow:
	case action == schemas.Limit:
		checks = g.slowDown(checks, personal, q, &m, ruling.Rule)
	case action == schemas.Ban:
		v = verdict{outcome: schemas.GateBanned, count: limit.Result{RetryAfter: ruling.Rule.Left(q.now)}}
	case hasPass && q.policy.challenger.Spend(pass, e.Client, q.now) == challenge.Good:
		if v.outcome = schemas.GatePassed; ruling.Limit != nil {
			checks = g.slowDown(checks, personal, q, &m, ruling.Limit)
		}
	case canSolve(q):
		v = verdict{outcome: schemas.GateChallenged, strike: int(ruling.Rule.Strike)}
	default:
		halve(checks, personal)
		v.strike, claims.allowancesFrom = int(ruling.Rule.Strike), len(checks)
		checks = g.appendAllowance(checks, q, &m, ruling.Rule)
	}
	var ownCount bool
	if !v.refuses() && len(checks) > 0 {
		if q.policy.hotKeys != nil {
			g.spareSharedQuotas(q, &m, checks[:claims.quotas], personal)
		}
		ownCount = g.chargeClaims(q, &m, &v, checks, claims, &device)
	}
	if !v.refuses() && q.policy.hotKeys != nil {
		g.coolHotKeys(q, &m, &v)
		ownCount = true
	}
	if v.outcome == schemas.GateOverQuota {
		g.noteLimited(q)
	}
	if q.policy.devices != nil {
		g.rateDevice(q, &v, &device, action, ownCount)
	}
	if !v.refuses() && e.Method == http.MethodGet {
		page.remember()
	}
	return v
}
