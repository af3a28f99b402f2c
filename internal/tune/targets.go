package tune

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/history"
)

// namePrefix begins the names of the quotas that tuning keeps up to date. It touches no others.
const namePrefix = "tuned-"

// AnyTenant stands for each tenant on its own.
const AnyTenant = "*"

var notInNames = regexp.MustCompile(`[^A-Za-z0-9]+`)

// target is a site's whole traffic, one of its routes, one tenant, or any tenant.
type target struct {
	site, route string
	tenant      history.Tenant
	survey      *siteSurvey
	// meters has one meter, or for any tenant one for each.
	meters []*meter
	// quota is the index of its quota in the config, or -1.
	quota int
}

// profile has the highest rates of any of the target's meters.
func (t *target) profile(per time.Duration) *profile {
	var widest profile
	for _, m := range t.meters {
		widest.widen(new(m.profile(per, &t.survey.observed)))
	}
	return &widest
}

// tunedTenants names the tenants that have a quota of their own from tuning.
func tunedTenants(settings *config.Config) (names []string) {
	for i := range settings.Gate.Quotas {
		if q := &settings.Gate.Quotas[i]; isTuned(q) {
			names = append(names, q.Tenants...)
		}
	}
	return names
}

// isTuned reports whether a quota still counts what the roll-ups do.
func isTuned(q *config.Quota) bool {
	by := "site"
	if slices.Contains(q.Tenants, AnyTenant) {
		by = "tenant"
	}
	return strings.HasPrefix(q.Name, namePrefix) && slices.Equal(q.By, []string{by}) && len(q.Sites) == 1 && len(q.Routes)+len(q.Tenants) <= 1 &&
		slices.Contains(periods[:], q.Per) && q.Algorithm != "sliding_window" && len(q.Costs)+len(q.Methods)+len(q.MessageTypes) == 0
}

// wanted gives the routes and tenants that have a quota, are the busiest or were asked for,
// and the index of each quota by its route and tenant.
func wanted(o *Options, site string, s *siteSurvey) (routes []string, tenants []history.Tenant, quotas map[[2]string]int) {
	quotas = map[[2]string]int{}
	for i := range o.Settings.Gate.Quotas {
		q := &o.Settings.Gate.Quotas[i]
		if !isTuned(q) || q.Sites[0] != site {
			continue
		}
		route, tenant := strings.ToLower(strings.Join(q.Routes, "")), strings.Join(q.Tenants, "")
		if quotas[[2]string{route, tenant}] = i; route != "" {
			routes = append(routes, route)
		} else if tenant != "" && tenant != AnyTenant {
			tenants = append(tenants, history.Tenant{Name: tenant})
		}
	}
	routes, tenants = filled(routes, busiest(s.routes, strings.Clone), o.Top), filled(tenants, busiest(s.tenants, history.Tenant.String), o.Top)
	for _, route := range o.Routes {
		routes = append(routes, strings.ToLower(route))
	}
	for _, name := range o.Tenants {
		if tenant := (history.Tenant{Name: name}); s.tenants[tenant] > 0 {
			tenants = append(tenants, tenant)
		}
	}
	return routes, tenants, quotas
}

// chooseTargets keeps those that have a quota, so that a route which swaps ranks with another adds none.
func chooseTargets(o *Options, site string, s *siteSurvey) (targets []*target, meters []*meter) {
	routes, tenants, quotas := wanted(o, site, s)
	add := func(route string, tenant history.Tenant, measured ...*meter) {
		index, has := quotas[[2]string{route, tenant.Name}]
		if unnamed := tenant != (history.Tenant{}) && tenant.Name == ""; !has || unnamed {
			index = -1
		}
		targets = append(targets, &target{site: site, route: route, tenant: tenant, survey: s, meters: measured, quota: index})
	}
	measure := func(filter history.Filter) *meter {
		filter.Site = site
		meters = append(meters, newMeter(filter))
		return meters[len(meters)-1]
	}
	add("", history.Tenant{}, measure(history.Filter{}))
	for _, route := range filled(routes, busiest(s.routes, strings.Clone), 0) {
		add(route, history.Tenant{}, measure(history.Filter{Routes: []string{route}}))
	}
	ranked := busiest(s.tenants, history.Tenant.String)
	shown := filled(tenants, ranked, 0)
	var everyTenant []*meter
	for i, tenant := range filled(shown, ranked, maxTenants) {
		everyTenant = append(everyTenant, measure(history.Filter{Tenants: []history.Tenant{tenant}}))
		if slices.Contains(shown, tenant) && tenant.Name != AnyTenant {
			add("", tenant, everyTenant[i])
		}
	}
	if s.moreTenants = s.moreTenants || len(ranked) > maxTenants; len(ranked) > 0 {
		add("", history.Tenant{Name: AnyTenant}, everyTenant...)
	}
	return targets, meters
}

// filled gives all that must be there, and the highest of the rest up to a size, in the order of their ranks.
func filled[T comparable](musts, ranked []T, size int) (chosen []T) {
	missing := map[T]bool{}
	for _, item := range musts {
		missing[item] = true
	}
	room := size - len(missing)
	for _, item := range ranked {
		if missing[item] {
			chosen = append(chosen, item)
		} else if room > 0 {
			chosen, room = append(chosen, item), room-1
		}
		delete(missing, item)
	}
	for _, item := range musts {
		if missing[item] {
			chosen = append(chosen, item)
		}
		delete(missing, item)
	}
	return chosen
}

// name is the same on every run. The digest tells apart routes and tenants that read alike once shortened.
func (t *target) name() string {
	short := func(text string, size int) string {
		text = strings.Trim(notInNames.ReplaceAllString(text, "-"), "-")
		return strings.TrimRight(text[:min(len(text), size)], "-")
	}
	what := ""
	switch {
	case t.route == "/":
		what = "home"
	case t.route != "":
		what = short(t.route, 24)
	case t.tenant.Name == AnyTenant:
		what = "tenants"
	case t.tenant.Name != "":
		what = "tenant-" + short(t.tenant.Name, 17)
	case len(namePrefix+t.site) <= 63:
		return namePrefix + t.site
	}
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", t.site, t.route, t.tenant.Name))
	return fmt.Sprintf("%s%s-%s-%x", namePrefix, short(t.site, 24), what, digest[:2])
}
