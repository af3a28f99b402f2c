package enforcer

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/levee/levee/enforcer/internal/hot"
	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

const (
	maxHotKeys = 16
	// hotCounts is the size of the hot keys' own table, which a flood of ids cannot make the quotas pay for.
	hotCounts = 1 << 16
	// visitorShare is what one address may have of a resource that is hot.
	visitorShare = 0.25
	// A key that stays hot is entered in the audit once. After hotQuiet without a refusal it is news again.
	hotQuiet = 10 * time.Minute
)

// HotKey limits any user, device or resource whose rate stands out from its peers', and leaves the others alone.
// Each gate counts by itself. Each zero value means the default.
type HotKey struct {
	// Name is unique. What the gate has seen outlives a reload under the same name.
	Name string
	// Exactly one of these gives the id. By is [ByUser] or [ByDevice]. The others name a resource: the segments that
	// the * of a route stands for, a query parameter, or a header that a trusted proxy sets or removes on every request.
	By                   Key
	Route, Query, Header string
	// Sites and Routes are filters, as in a [Quota].
	Sites, Routes []string

	// An id is held to median + Factor × IQR requests in each Per. The defaults are 3 and 10 seconds.
	Per    time.Duration
	Factor float64
	// No id is held to less than Floor, 50, and none at all among fewer than MinPeers, 20.
	Floor    float64
	MinPeers int
	// AlertOnly counts what would be refused, and refuses nothing.
	AlertOnly bool
}

// HotKeyStats describes a [HotKey] on one site.
type HotKeyStats struct {
	Name, Site string
	// Threshold is in requests for each Per, and 0 with too few Peers. Both are of the tier with the most peers.
	Threshold float64
	Peers     int
	// Found counts the ids that became hot, and Excess their requests that were refused, or would have been.
	Found, Excess uint64
}

// hotKeys are a policy's, by the name of the site.
type hotKeys struct {
	sites  map[string][]hotKey
	counts *limit.Limiter
	marks  *hot.Marks
}

// hotKey is a [HotKey] on one site.
type hotKey struct {
	HotKey
	settings hot.Settings
	hasher   limit.Hasher
	*hotState
}

// hotState outlives a reload.
type hotState struct {
	// Users and devices are compared within their tier. Resources have only the first.
	peers         [trusted]hot.Peers
	found, excess atomic.Uint64
}

func (g *Gate) useHotKeys(p *policy, from *Policy, old *policy) error {
	switch {
	case len(from.HotKeys) == 0:
		return nil
	case len(from.HotKeys) > maxHotKeys:
		return fmt.Errorf("there are %d hot keys, and at most %d can be", len(from.HotKeys), maxHotKeys)
	case old == nil || old.hotKeys == nil:
		old = &policy{hotKeys: &hotKeys{counts: limit.New(hotCounts), marks: new(hot.Marks)}}
	}
	p.hotKeys = &hotKeys{sites: map[string][]hotKey{}, counts: old.hotKeys.counts, marks: old.hotKeys.marks}
	for i, rule := range from.HotKeys {
		k, err := newHotKey(rule)
		if rule.Name == "" || slices.ContainsFunc(from.HotKeys[:i], func(other HotKey) bool { return other.Name == rule.Name }) {
			err = errors.New("needs a name of its own")
		}
		if err = cmp.Or(err, p.checkSites(rule.Sites)); err != nil {
			return fmt.Errorf("hot key %.80q: %w", rule.Name, err)
		}
		for _, s := range p.sites {
			if len(rule.Sites) > 0 && !slices.Contains(rule.Sites, s.name) {
				continue
			}
			k.hasher, k.hotState = g.keys.hot.Text(rule.Name).Text(s.name), new(hotState)
			for _, had := range old.hotKeys.sites[s.name] {
				if had.Name == k.Name && had.settings.Period == k.settings.Period {
					k.hotState = had.hotState
				}
			}
			p.hotKeys.sites[s.name] = append(p.hotKeys.sites[s.name], k)
		}
	}
	return nil
}

func newHotKey(from HotKey) (hotKey, error) {
	k := hotKey{HotKey: from, settings: hot.Settings{
		Period: cmp.Or(from.Per, 10*time.Second), Factor: cmp.Or(from.Factor, 3), Floor: cmp.Or(from.Floor, 50), MinPeers: cmp.Or(from.MinPeers, 20),
	}}
	k.Routes, k.Header = slices.Clone(from.Routes), http.CanonicalHeaderKey(from.Header)
	switch s, ids := &k.settings, slices.DeleteFunc([]string{string(k.By), k.Route, k.Query, k.Header}, func(id string) bool { return id == "" }); {
	case len(ids) != 1 || k.By != "" && k.By != ByUser && k.By != ByDevice:
		return k, errors.New("needs exactly one of a route, a query parameter, a header, and counting by user or by device")
	case k.Header != "" && !httpguts.ValidHeaderFieldName(k.Header):
		return k, fmt.Errorf("%.80q is not the name of a header", k.Header)
	case s.Period < time.Second || s.Period > time.Hour:
		return k, errors.New("the period must be from a second to an hour")
	case !(s.Factor >= 1 && s.Factor <= 1000 && s.Floor >= 1 && s.Floor <= limit.MaxLimit) || s.MinPeers < 4 || s.MinPeers > 500:
		return k, errors.New("the factor must be from 1 to 1,000, the floor at least 1, and the peers from 4 to 500")
	case len(k.Routes) > maxRoutes:
		return k, fmt.Errorf("has more than %d routes", maxRoutes)
	case k.Route != "":
		if err := classify.CheckIDPattern(k.Route); err != nil {
			return k, err
		}
	}
	for _, route := range k.Routes {
		if err := classify.CheckPattern(route); err != nil {
			return k, err
		}
	}
	return k, nil
}

// coolHotKeys may refuse a request that its quotas have let through.
func (g *Gate) coolHotKeys(q *request, m *match.Request, v *verdict) {
	if q.tier == trusted {
		return
	}
	rules := q.policy.hotKeys.sites[q.site.name]
	for i := range rules {
		k := &rules[i]
		for _, id := range k.ids(q, m) {
			if id == 0 {
				continue
			}
			switch count := g.chargeHotKey(q, k, id); {
			case count.Allowed:
			case k.AlertOnly || q.site.ceiling == schemas.Allow:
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
	all, id := q.policy.hotKeys, uint64(key)
	peers, sponsor := &k.peers[anonymous], id
	if k.By != "" {
		peers = &k.peers[q.tier]
	}
	// Users are the only ids that a client cannot make up at will.
	if k.By != ByUser {
		sponsor = g.voice(q.event.Client)
	}
	threshold := peers.Count(&k.settings, q.now, id, sponsor)
	if threshold == 0 {
		return limit.Result{Allowed: true}
	}
	checks, used := [2]limit.Check{{Key: key, Quota: limit.Quota{Limit: threshold, Period: k.settings.Period}}}, 1
	if k.By == "" {
		// Whoever makes a resource hot is held back first, or one client could shut its other visitors out.
		checks[1], used = checks[0], 2
		checks[1].Key, checks[1].Scale = k.hasher.Number(id).Number(sponsor).Key(), visitorShare
		checks[1].AlertOnly = !all.marks.Within(id, q.now, k.settings.Period)
	}
	count := all.counts.Allow(q.now, checks[:used]...)
	if count.Allowed {
		return count
	}
	if higher, raised := peers.Recheck(&k.settings, q.now); raised {
		checks[0].Quota.Limit, checks[1].Quota.Limit = higher, higher
		if count = all.counts.Allow(q.now, checks[:used]...); count.Allowed {
			return count
		}
	}
	if k.excess.Add(1); count.Index == 0 {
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

func (g *Gate) hotKeyStats() (stats []HotKeyStats) {
	p := g.policy.Load()
	if p.hotKeys == nil {
		return nil
	}
	for _, site := range p.sites {
		for _, k := range p.hotKeys.sites[site.name] {
			s := HotKeyStats{Name: k.Name, Site: site.name, Found: k.found.Load(), Excess: k.excess.Load()}
			for i := range k.peers {
				if threshold, peers := k.peers[i].State(&k.settings, g.options.Now()); peers > s.Peers {
					s.Threshold, s.Peers = threshold, peers
				}
			}
			stats = append(stats, s)
		}
	}
	return stats
}
