package enforcer

import (
	"cmp"
	"time"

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
)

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
