package enforcer

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"net/http"
	"slices"
	"strings"

	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

// maxQuotas bounds the work for one request, as do maxRoutes and maxCosts within a quota.
const maxQuotas, maxRoutes, maxCosts = 64, 256, 256

// quota is a [Quota] on one site.
type quota struct {
	Quota
	hasher limit.Hasher
	// terms has one entry, or one for each hour of the day.
	terms []terms
	// named are the attributes of a warning about the quota.
	named  []any
	scales [trusted + 1]float64
	// personal says that the quota counts single clients, so that halving it is a limit on a suspect.
	personal bool
	// feedback is nil unless the quota is adaptive.
	feedback *feedback
}

func (p *policy) useQuotas(quotas []Quota, hasher limit.Hasher) error {
	if len(quotas) > maxQuotas {
		return fmt.Errorf("there are %d quotas, and at most %d can be", len(quotas), maxQuotas)
	}
	var problems []error
	named := map[string]bool{}
	for _, from := range quotas {
		q, err := newQuota(from)
		if from.Name == "" || named[from.Name] {
			err = errors.New("needs a name of its own")
		}
		named[from.Name] = true
		if err = cmp.Or(p.checkSites(from.Sites), err); err != nil {
			problems = append(problems, fmt.Errorf("quota %.80q: %w", from.Name, err))
			continue
		}
		for i := range p.sites {
			if s := &p.sites[i]; len(from.Sites) == 0 || slices.Contains(from.Sites, s.name) {
				q.hasher = hasher.Text(from.Name).Text(s.name)
				q.named = []any{"quota", from.Name, "site", s.name}
				s.quotas, s.alerts = append(s.quotas, q), s.alerts || q.alerts()
			}
		}
	}
	return errors.Join(problems...)
}

func newQuota(from Quota) (quota, error) {
	q := quota{Quota: from}
	q.By, q.Routes, q.Costs = orOnly(from.By, ByAddress), slices.Clone(from.Routes), slices.Clone(from.Costs)
	q.Methods, q.MessageTypes, q.Tenants = slices.Clone(from.Methods), slices.Clone(from.MessageTypes), slices.Clone(from.Tenants)
	if err := q.useTerms(); err != nil {
		return q, err
	}
	for _, key := range q.By {
		switch key {
		case ByAddress, ByUser, ByDevice:
			q.personal = true
		case ByNetwork, ByTenant, ByClientVersion, ByRoute, ByMessageType, BySite:
		default:
			return q, fmt.Errorf("cannot count by %.40q", key)
		}
	}
	return q, q.checkFilters()
}

func (q *quota) checkFilters() error {
	if len(q.Tenants) > maxRoutes || len(q.Costs) > maxCosts {
		return fmt.Errorf("has more than %d tenants or %d costs", maxRoutes, maxCosts)
	}
	for _, cost := range q.Costs {
		if cost.Cost < 1 || cost.Cost > limit.MaxLimit {
			return fmt.Errorf("a cost is %d, but must be from 1 to %d", cost.Cost, limit.MaxLimit)
		}
		if err := cmp.Or(classify.CheckPattern(cmp.Or(cost.Route, classify.AnyRoute)), checkMethods(cmp.Or(cost.Method, http.MethodGet))); err != nil {
			return err
		}
	}
	return cmp.Or(checkRoutes(q.Routes), checkMethods(q.Methods...))
}

// claim gives the quota's claim on a request, if the request fits.
func (q *quota) claim(r *request, m *match.Request) (check limit.Check, fits bool) {
	e := &r.event
	if !hasMethod(q.Methods, e.Method) || !q.hasMessageType(r) || len(q.Tenants) > 0 && !q.hasTenant(e.Tenant) {
		return check, false
	}
	route, fits := q.routeOf(m)
	if !fits || q.SkipAssets && m.LoadsAsset() && scriptOf(m) == "" {
		return check, false
	}
	check = limit.Check{Key: q.key(r, m, route, e.Device), Quota: q.termsAt(r.now).hard, Scale: q.scales[r.tier]}
	check.AlertOnly = q.AlertOnly || r.tier == trusted || r.site.ceiling == schemas.Allow
	if len(q.Costs) > 0 {
		literal, resolved := m.Readings()
		if check.Cost = q.cost(r, resolved); literal != resolved {
			check.Cost = max(check.Cost, q.cost(r, literal))
		}
		if script := scriptOf(m); script != "" {
			check.Cost = max(check.Cost, q.cost(r, script))
		}
	}
	return check, true
}

// routeOf gives the first of the quota's routes that the request is on, or else that of the script which it runs.
func (q *quota) routeOf(m *match.Request) (route string, fits bool) {
	if len(q.Routes) == 0 {
		return "", true
	}
	if i := firstRoute(q.Routes, m); i >= 0 {
		return q.Routes[i], true
	}
	if script := scriptOf(m); script != "" {
		for _, route := range q.Routes {
			if classify.MatchPattern(route, script) {
				return route, true
			}
		}
	}
	return "", false
}

// scriptOf is empty unless the path goes on after a script's name.
func scriptOf(m *match.Request) string {
	_, resolved := m.Readings()
	return classify.Script(resolved)
}

// hasMessageType keeps a quota that was written for requests from counting a WebSocket's messages.
func (q *quota) hasMessageType(r *request) bool {
	if len(q.MessageTypes) == 0 {
		return !r.isMessage
	}
	name := r.event.MessageType
	return name != "" && (slices.Contains(q.MessageTypes, name) || slices.Contains(q.MessageTypes, anyType))
}

func (q *quota) hasTenant(name string) bool {
	return name != "" && (slices.Contains(q.Tenants, name) || slices.Contains(q.Tenants, "*"))
}

func (q *quota) cost(r *request, path string) int {
	for i := range q.Costs {
		c := &q.Costs[i]
		if (c.Method == "" || isMethod(c.Method, r.event.Method)) && (c.MessageType == "" || c.MessageType == r.event.MessageType) &&
			(c.Route == "" || classify.MatchPattern(c.Route, path)) {
			return c.Cost
		}
	}
	return 1
}

// countsIdentity reports whether the request's count is that of its user or device, which no neighbour shares.
func (q *quota) countsIdentity(e *schemas.Event) bool {
	return e.User != "" && slices.Contains(q.By, ByUser) || e.Device != "" && slices.Contains(q.By, ByDevice)
}

// keyWithoutDevice takes a request that fits.
func (q *quota) keyWithoutDevice(r *request, m *match.Request) limit.Key {
	route, _ := q.routeOf(m)
	return q.key(r, m, route, "")
}

func (q *quota) key(r *request, m *match.Request, route, device string) limit.Key {
	e, h := &r.event, q.hasher
	// Tiers with limits of their own count apart, or the generous one would use up the other's.
	if r.tier == trusted || q.scales[r.tier] != 1 {
		h = h.Number(uint64(r.tier))
	}
	orAddress := func(name string) limit.Hasher {
		if name == "" {
			return h.Number(0).Address(e.Client)
		}
		return h.Number(1).Text(name)
	}
	for _, key := range q.By {
		switch key {
		case ByAddress:
			h = h.Address(e.Client)
		case ByNetwork:
			h = h.Network(e.Client)
		case ByUser:
			h = orAddress(e.User)
		case ByDevice:
			h = orAddress(device)
		case ByTenant:
			h = orAddress(e.Tenant)
		case ByClientVersion:
			h = orAddress(r.version)
		case ByMessageType:
			h = h.Text(e.MessageType)
		case ByRoute:
			h = withRoute(h, m, route)
		case BySite:
		}
	}
	return h.Key()
}

func withRoute(h limit.Hasher, m *match.Request, route string) limit.Hasher {
	if route == "" {
		_, resolved := m.Readings()
		for segment := range classify.Segments(strings.ToLower(resolved)) {
			h = h.Text(segment)
		}
	}
	return h.Text(route)
}

// quotas gives those that the request fits, each with the place of its check.
func (q *request) quotas(yield func(int, *quota) bool) {
	for i, rest := 0, q.fitted; rest != 0 && yield(i, &q.site.quotas[bits.TrailingZeros64(rest)]); i++ {
		rest &= rest - 1
	}
}
