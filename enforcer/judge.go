package enforcer

import (
	"cmp"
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

const (
	// defaultPerMinute is the rate of a limit that names none. It is more than a person reads.
	defaultPerMinute = 120
	// assetFactor multiplies a suspect's rate for assets, which count apart so that a page loads whole.
	assetFactor = 20
	// suspectShare is what a suspect has of a quota.
	suspectShare = 0.5
	timedOneIn   = 64
)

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

// claims says what a request's checks are: first the quotas', then any of a limit, and then a challenge's allowances.
type claims struct {
	quotas, allowancesFrom int
	// personal has a bit for each quota that counts this client alone.
	personal uint64
}

// chargeClaims also names the cause of a refusal, and reports whether that was the count of the request's user or device.
func (g *Gate) chargeClaims(q *request, m *match.Request, v *verdict, checks []limit.Check, c claims, device *deviceVisit) (ownCount bool) {
	var room [8]tightened
	checks, cuts := g.tighten(checks, room[:0], q, m, device)
	if wouldRefuse := g.charge(q, m, v, checks); !v.refuses() {
		if wouldRefuse {
			g.notePressure(q, checks, -1)
		}
		return false
	}
	index, blameless := g.refusedBy(q, v, checks, cuts, c.personal)
	switch {
	case index >= c.allowancesFrom:
		v.outcome = schemas.GateThrottled
	case blameless || index < c.quotas && c.personal>>uint(index)&1 == 0:
		v.outcome = schemas.GateCrowded
	}
	g.notePressure(q, checks, index)
	for i, quota := range q.quotas {
		ownCount = ownCount || i == index && quota.countsIdentity(&q.event)
	}
	return ownCount
}

// appendQuotas also gives a bit for each check that counts this client alone.
func (g *Gate) appendQuotas(checks []limit.Check, q *request, m *match.Request) (_ []limit.Check, personal uint64) {
	q.fitted = 0
	for i := range q.site.quotas {
		quota := &q.site.quotas[i]
		if check, fits := quota.claim(q, m); fits {
			if q.fitted |= 1 << i; quota.personal {
				personal |= 1 << len(checks)
			}
			g.limiter.Prefetch(&check)
			checks = append(checks, check)
		}
	}
	return checks, personal
}

// halve leaves alone the counts that many share, which would slow them all. It reports whether a halved one can refuse.
func halve(checks []limit.Check, personal uint64) (binds bool) {
	for i := range checks {
		if personal&(1<<i) != 0 {
			checks[i].Scale *= suspectShare
			binds = binds || !checks[i].AlertOnly
		}
	}
	return binds
}

// slowDown carries out a limit.
func (g *Gate) slowDown(checks []limit.Check, personal uint64, q *request, m *match.Request, rule *match.Rule) []limit.Check {
	if halve(checks, personal) {
		return checks
	}
	return append(checks, g.softLimit(q, m, rule))
}

// softLimit holds a rule's subject to the rule's rate. A campaign is no one client, so its members count one by one.
func (g *Gate) softLimit(q *request, m *match.Request, rule *match.Rule) limit.Check {
	key, perMinute := g.keys.soft.Text(rule.ID), float64(max(rule.PerMinute, 0))
	// Only a limit's own rate allows for all of a network.
	if rule.Kind() == schemas.KindCampaign || rule.Kind() == schemas.KindNetwork && perMinute == 0 {
		key = key.Address(q.event.Client)
	}
	check := rated(key, cmp.Or(perMinute, defaultPerMinute), m.LoadsAsset())
	check.AlertOnly = q.tier == trusted
	return check
}

// rated allows a minute's worth at once.
func rated(key limit.Hasher, perMinute float64, asset bool) limit.Check {
	if asset {
		key, perMinute = key.Text("assets"), perMinute*assetFactor
	}
	return limit.Check{Key: key.Key(), Quota: limit.Quota{Limit: min(perMinute, limit.MaxLimit), Period: time.Minute}}
}

// charge is given no m for the gate's own paths, which count towards no alert threshold.
func (g *Gate) charge(q *request, m *match.Request, v *verdict, checks []limit.Check) (wouldRefuse bool) {
	v.count = g.limiter.Allow(q.now, checks...)
	wouldRefuse = v.count.WouldRefuse
	var alerting *quota
	if q.site.alerts && v.count.Allowed && m != nil {
		alerting = g.overAlert(q, m)
	}
	switch {
	case !v.count.Allowed:
		v.outcome = schemas.GateOverQuota
	case alerting != nil:
		g.counters.alerts.Add(1)
		g.warn(overAlert, alerting.named...)
	case v.count.WouldRefuse:
		g.counters.alerts.Add(1)
		g.warn(overAlertOnly)
	}
	if v.count.Allowed && (v.count.Index < 0 || checks[v.count.Index].AlertOnly) {
		// A client is not told of a quota that does not bind it.
		v.count = limit.Result{}
	}
	return wouldRefuse
}
