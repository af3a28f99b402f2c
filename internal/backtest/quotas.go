package backtest

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/history"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// maxTenants bounds the tenants that a quota for each tenant is tried on.
const maxTenants = 1000

// bucket is a quota that meets a second's requests all at once, as it would in a log that is stamped to the second.
type bucket struct {
	quota *config.Quota
	// used is as of the second last.
	used float64
	last int64
}

func (b *bucket) refuses(second int64, requests uint32) int64 {
	q, hour := b.quota, history.HourOfDay(second/60)
	limit, extra := q.Limit, q.ExtraBurst
	if len(q.Hourly.Limit) > 0 {
		limit = q.Hourly.Limit[hour]
	}
	if len(q.Hourly.ExtraBurst) > 0 {
		extra = q.Hourly.ExtraBurst[hour]
	}
	b.used, b.last = max(b.used-float64(second-b.last)*limit/q.Per.Seconds(), 0), second
	passed := min(int64(requests), max(int64(cmp.Or(q.Burst, limit)+extra-b.used+1e-6), 0))
	b.used += float64(passed)
	return int64(requests) - passed
}

// countsTotals reports whether the roll-ups tell apart all that a quota does.
func countsTotals(q *config.Quota) bool {
	shared := slices.Equal(q.By, []string{"site"}) || slices.Equal(q.By, []string{"tenant"}) && len(q.Tenants) > 0
	return shared && len(q.Methods)+len(q.MessageTypes)+len(q.Costs) == 0 && q.SignedIn+q.Enterprise == 0
}

// binding gives a config's quota by this name if it refuses on the site, or else nil.
func binding(settings *config.Config, name, site string) *config.Quota {
	for i := range settings.Gate.Quotas {
		q := &settings.Gate.Quotas[i]
		if q.Name == name && !q.AlertOnly && settings.Ceiling(site) > schemas.Allow && (len(q.Sites) == 0 || slices.Contains(q.Sites, site)) {
			return q
		}
	}
	return nil
}

// trial is one quota on one site, with what it refuses under each config.
type trial struct {
	name, site string
	quotas     [2]*config.Quota
	refused    [2]int64
	first      time.Time
}

// changedQuotas gives the quotas that refuse differently under the candidate.
func (e *estimate) changedQuotas() (trials []*trial, tenants []string) {
	var names []string
	for _, q := range slices.Concat(e.both[0].Gate.Quotas, e.both[1].Gate.Quotas) {
		names, tenants = append(names, q.Name), append(tenants, q.Tenants...)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		for _, site := range e.both[1].SiteNames() {
			t := &trial{name: name, site: site, quotas: [2]*config.Quota{binding(&e.both[0], name, site), binding(&e.both[1], name, site)}}
			if !reflect.DeepEqual(t.quotas[0], t.quotas[1]) {
				trials = append(trials, t)
			}
		}
	}
	return trials, tenants
}

// tryQuotas runs each changed quota on totals, by itself, over the ordinary traffic.
func (e *estimate) tryQuotas(ctx context.Context) error {
	trials, names := e.changedQuotas()
	traffic := e.store.Traffic(names)
	tenants, err := e.look(ctx, traffic)
	if err != nil {
		return err
	}
	var series []*history.Series
	var personal []*trial
	for _, t := range trials {
		if slices.ContainsFunc(t.quotas[:], func(q *config.Quota) bool { return q != nil && !countsTotals(q) }) {
			personal = append(personal, t)
			continue
		}
		for index, q := range t.quotas {
			for _, filter := range e.filtersOf(q, t.site, tenants) {
				series = append(series, t.follow(index, filter))
			}
		}
	}
	if len(series) > 0 {
		if err := history.Follow(ctx, traffic, series); err != nil {
			return err
		}
		e.result.Notes = append(e.result.Notes, "Each changed quota on totals was tried alone on the ordinary traffic, as a token bucket. "+
			"The audit does not say whose requests it would refuse, and includes those of exempt clients.")
	}
	for _, t := range trials {
		if !slices.Contains(personal, t) {
			q := e.result.quota(t.name)
			if q.Current, q.Candidate = q.Current+t.refused[0], q.Candidate+t.refused[1]; t.refused[1] > t.refused[0] {
				q.addOrdinary(t.refused[1]-t.refused[0], t.first)
			}
		}
	}
	return e.tryOnSamples(ctx, personal)
}

// look counts the requests, and finds the tenants.
func (e *estimate) look(ctx context.Context, traffic history.Traffic) (tenants map[history.Tenant]bool, err error) {
	tenants = map[history.Tenant]bool{}
	return tenants, traffic(ctx, func(m *history.Minute) {
		e.result.see(time.Unix(m.Number*60, 0))
		e.result.see(time.Unix(m.Number*60+59, 0))
		for i := range m.Rows {
			e.result.Requests += m.Rows[i].Seconds.Sum()
			if tenant := m.Rows[i].Tenant; tenant != (history.Tenant{}) && !tenant.Other && len(tenants) <= maxTenants {
				tenants[tenant] = true
			}
		}
	})
}

// filtersOf gives one filter for each count that a quota keeps.
func (e *estimate) filtersOf(q *config.Quota, site string, tenants map[history.Tenant]bool) (filters []history.Filter) {
	if q == nil {
		return nil
	}
	filter := history.Filter{Site: site, Routes: q.Routes, AnyTenant: slices.Contains(q.Tenants, "*")}
	if len(q.Routes) > 0 && !q.SkipAssets {
		e.result.blindf("The assets, and the routes that few networks ask for, that the quota %s would count on %s.", q.Name, site)
	}
	if len(q.Tenants) > 0 && (e.store.Keys == nil && !filter.AnyTenant || len(tenants) > maxTenants && filter.AnyTenant) {
		e.result.blindf("All that the quota %s does on %s: that takes the hash key, and at most %d tenants.", q.Name, site, maxTenants)
	}
	for _, name := range q.Tenants {
		if !filter.AnyTenant {
			filter.Tenants = append(filter.Tenants, history.Tenant{Name: name})
		}
	}
	if q.By[0] == "site" {
		return []history.Filter{filter}
	}
	for tenant := range tenants {
		if filter.AnyTenant || slices.Contains(filter.Tenants, tenant) {
			filters = append(filters, history.Filter{Site: site, Routes: q.Routes, Tenants: []history.Tenant{tenant}})
		}
	}
	return filters
}

func (t *trial) follow(index int, filter history.Filter) *history.Series {
	b := bucket{quota: t.quotas[index]}
	return &history.Series{Filter: filter, Keep: func(number int64, requests *history.Seconds) {
		for second, count := range requests {
			at := number*60 + int64(second)
			refused := b.refuses(at, count)
			if t.refused[index] += refused; refused > 0 && index == 1 && (t.first.IsZero() || at < t.first.Unix()) {
				t.first = time.Unix(at, 0).UTC()
			}
		}
	}}
}

// tryOnSamples holds the quotas that count clients apart against the sampled rates of ordinary addresses.
// That finds some of those who would be refused, and never shows that there are none.
func (e *estimate) tryOnSamples(ctx context.Context, trials []*trial) error {
	for i, t := range trials {
		if i == 0 || t.name != trials[i-1].name {
			e.result.blindf("All whom the quota %s refuses: the audit has no requests by client, method or tier.", t.name)
		}
	}
	trials = slices.DeleteFunc(trials, func(t *trial) bool {
		return !countsAddresses(t.quotas[1]) || t.quotas[0] != nil && !countsAddresses(t.quotas[0])
	})
	if len(trials) == 0 {
		return nil
	}
	listed := map[schemas.Digest]bool{}
	return e.store.Vectors(ctx, func(v *audit.VectorRow) {
		for _, t := range trials {
			if v.Rule != "" || v.Site != t.site || listed[v.SubjectHash] || len(listed) >= maxClients || excess(t.quotas[0], v) > 0 {
				continue
			}
			if over := excess(t.quotas[1], v); over > 0 {
				listed[v.SubjectHash] = true
				e.result.quota(t.name).addOrdinary(over, v.Time)
				e.result.quota(t.name).Candidate += over
				e.result.Clients = append(e.result.Clients, Client{
					Client: history.NameOf(v.SubjectKind, v.SubjectHash, v.Network), Label: e.store.Labels.OfRecord(&schemas.AuditRecord{SubjectHash: v.SubjectHash}),
					Change: NewlyHit, Candidate: Refused, Requests: over,
					Cause: Cause{t.site, "quota:" + t.name, fmt.Sprintf("Was sampled at about %.0f requests in a minute. %s", sampledRate(t.quotas[1], v), describeQuota(t.quotas[1]))},
				})
			}
		}
	})
}

func countsAddresses(q *config.Quota) bool {
	return q != nil && (len(q.By) == 0 || slices.Equal(q.By, []string{"address"})) && q.SignedIn+q.Enterprise == 0 &&
		len(q.Routes)+len(q.Methods)+len(q.MessageTypes)+len(q.Tenants)+len(q.Costs)+len(q.Hourly.Limit)+len(q.Hourly.ExtraBurst) == 0
}

func sampledRate(q *config.Quota, v *audit.VectorRow) float64 {
	if q.SkipAssets {
		return float64(v.Features[measure.DynamicPerMinute.String()])
	}
	return float64(v.Features[measure.RequestsPerMinute.String()])
}

// excess is by how many requests a sampled minute exceeds a full bucket and a minute's refill.
func excess(q *config.Quota, v *audit.VectorRow) int64 {
	if q == nil {
		return 0
	}
	return int64(sampledRate(q, v) - cmp.Or(q.Burst, q.Limit) - q.ExtraBurst - q.Limit/q.Per.Minutes())
}
