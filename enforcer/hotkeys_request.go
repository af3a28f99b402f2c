package enforcer

import (
	"cmp"
	"time"

	"github.com/levee/levee/enforcer/internal/hot"
	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

const (
	// visitorShare is what one address may have of a resource that is hot.
	visitorShare = 0.25
	// A key that stays hot is entered in the audit once. After hotQuiet without a refusal it is news again.
	hotQuiet = 10 * time.Minute
)

func (q *request) hotKeyRules() []hotKey {
	if q.tier == trusted {
		return nil
	}
	return q.policy.hotKeys.sites[q.site.name]
}

func (k *hotKey) refuses(q *request) bool { return !k.AlertOnly && q.site.ceiling > schemas.Allow }

func (k *hotKey) peersOf(q *request) *hot.Peers {
	if k.By == "" {
		return &k.peers[anonymous]
	}
	return &k.peers[q.tier]
}

// hotChecks gives an id's count, and for a resource that of this visitor to it.
func (g *Gate) hotChecks(q *request, k *hotKey, id limit.Key, threshold float64) (checks [2]limit.Check) {
	checks[0] = limit.Check{Key: id, Quota: limit.Quota{Limit: threshold, Period: k.settings.Period}}
	if k.By == "" {
		// Whoever makes a resource hot is held back first, or one client could shut its other visitors out.
		checks[1] = limit.Check{
			Key: k.hasher.Number(uint64(id)).Number(g.voice(q.event.Client)).Key(), Quota: checks[0].Quota, Scale: visitorShare,
			AlertOnly: !q.policy.hotKeys.marks.Within(uint64(id), q.now, k.settings.Period),
		}
	}
	return checks
}

// spareSharedQuotas takes a request that a hot key is going to refuse off the counts that many clients share.
// Otherwise a hot id would use them up with requests that never reach the origin.
func (g *Gate) spareSharedQuotas(q *request, m *match.Request, quotas []limit.Check, personal uint64) {
	if personal == 1<<len(quotas)-1 || !g.staysHot(q, m) {
		return
	}
	for i := range quotas {
		if personal&(1<<i) == 0 {
			quotas[i].Quota = limit.Quota{}
		}
	}
}

// staysHot reports whether the request names an id that is hot and has no room for it. It charges nothing.
func (g *Gate) staysHot(q *request, m *match.Request) bool {
	all, rules := q.policy.hotKeys, q.hotKeyRules()
	for i := range rules {
		k := &rules[i]
		for _, id := range k.ids(q, m) {
			if id == 0 || !k.refuses(q) || !all.marks.Within(uint64(id), q.now, k.settings.Period) {
				continue
			}
			threshold, _ := k.peersOf(q).State(&k.settings, q.now)
			if checks := g.hotChecks(q, k, id, threshold); !all.counts.Fits(q.now, checks[0]) || !all.counts.Fits(q.now, checks[1]) {
				return true
			}
		}
	}
	return false
}

// coolHotKeys may refuse a request that its quotas have let through.
func (g *Gate) coolHotKeys(q *request, m *match.Request, v *verdict) {
	rules := q.hotKeyRules()
	for i := range rules {
		k := &rules[i]
		for _, id := range k.ids(q, m) {
			if id == 0 {
				continue
			}
			switch count := g.chargeHotKey(q, k, id); {
			case count.Allowed:
			case !k.refuses(q):
				g.counters.alerts.Add(1)
			case k.By == "":
				v.outcome, v.count = schemas.GateCrowded, count
				return
			default:
				v.outcome, v.count = schemas.GateOverQuota, count
				return
			}
		}
	}
}

func (g *Gate) chargeHotKey(q *request, k *hotKey, key limit.Key) limit.Result {
	all, peers, id := q.policy.hotKeys, k.peersOf(q), uint64(key)
	sponsor := id
	// Users are the only ids that a client cannot make up at will.
	if k.By != ByUser {
		sponsor = g.voice(q.event.Client)
	}
	threshold := peers.Count(&k.settings, q.now, id, sponsor)
	if threshold == 0 {
		return limit.Result{Allowed: true}
	}
	checks := g.hotChecks(q, k, key, threshold)
	count := all.counts.Allow(q.now, checks[:]...)
	if count.Allowed {
		return count
	}
	if higher, raised := peers.Recheck(&k.settings, q.now); raised {
		checks = g.hotChecks(q, k, key, higher)
		if count = all.counts.Allow(q.now, checks[:]...); count.Allowed {
			return count
		}
	}
	// A flood that is held back no longer fills the resource's count, which would cool down and let it in again.
	turnedAway := limit.Check{Key: key ^ turnedAwayMask, Quota: checks[0].Quota}
	if k.excess.Add(1); count.Index == 0 || !all.counts.Allow(q.now, turnedAway).Allowed {
		if !all.marks.Within(id, q.now, hotQuiet) {
			g.noticeHotKey(q, k, checks[0].Quota.Limit)
		}
		all.marks.Set(id, q.now)
	}
	return count
}

func (g *Gate) noticeHotKey(q *request, k *hotKey, threshold float64) {
	k.found.Add(1)
	whom, kind := about{site: q.site.name}, cmp.Or(k.By, "resource")
	switch k.By {
	case ByUser:
		whom.user = q.event.User
	case ByDevice:
		whom.device = q.event.Device
	default:
	}
	g.notice("hotkey.found", whom, "A %s is beyond %.0f requests in %v, the threshold that its peers set for the hot key %s.", kind, threshold, k.settings.Period, k.Name)
}
