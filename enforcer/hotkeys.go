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
	"github.com/levee/levee/enforcer/internal/marks"
	"github.com/levee/levee/internal/classify"
)

const (
	maxHotKeys = 16
	// hotCounts is the size of the hot keys' own table, which a flood of ids cannot make the quotas pay for.
	hotCounts = 1 << 16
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
	marks  *marks.Table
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
		old = &policy{hotKeys: &hotKeys{counts: limit.New(hotCounts), marks: new(marks.Table)}}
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
	case k.Route != "":
		if err := classify.CheckIDPattern(k.Route); err != nil {
			return k, err
		}
	}
	return k, checkRoutes(k.Routes)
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
