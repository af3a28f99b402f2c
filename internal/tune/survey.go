package tune

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/history"
)

const (
	// maxRanked bounds the routes and the tenants of a site that are ranked, and maxTenants those that are measured.
	maxRanked, maxTenants = 20_000, 1000
	// week is what it takes to have seen a site's busiest weekday. It is a day short, so that seven days of logs will do.
	week = 6 * 24 * time.Hour
)

// survey is a first look at the traffic: when each site was observed, and which routes and tenants are busy.
type survey struct {
	sites map[string]*siteSurvey
	// ordinary counts requests by the minute, over all sites.
	ordinary map[int64]int64
}

type siteSurvey struct {
	first, last int64
	// observed counts minutes by the hour of the day. A clock hour without any request is taken for a gap in the data.
	observed [hoursPerDay]int64
	routes   map[string]int64
	tenants  map[history.Tenant]int64
	// moreTenants says that some tenants cannot be told apart.
	moreTenants bool
}

func newSurvey(ctx context.Context, traffic history.Traffic) (*survey, error) {
	s := &survey{sites: map[string]*siteSurvey{}, ordinary: map[int64]int64{}}
	err := traffic(ctx, s.add)
	for _, site := range s.sites {
		site.observed[history.HourOfDay(site.first)] -= int64(minuteTime(site.first).Minute())
		site.observed[history.HourOfDay(site.last)] -= 59 - int64(minuteTime(site.last).Minute())
	}
	return s, err
}

func minuteTime(number int64) time.Time { return time.Unix(number*60, 0).UTC() }

func (s *survey) add(m *history.Minute) {
	site := s.sites[m.Site]
	if site == nil || site.last/60 != m.Number/60 {
		if site == nil {
			site = &siteSurvey{first: m.Number, routes: map[string]int64{}, tenants: map[history.Tenant]int64{}}
			s.sites[m.Site] = site
		}
		site.observed[history.HourOfDay(m.Number)] += 60
	}
	site.last = m.Number
	for i := range m.Rows {
		row := &m.Rows[i]
		if row.Suspect {
			continue
		}
		requests := row.Seconds.Sum()
		s.ordinary[m.Number] += requests
		if route := strings.ToLower(row.Route); site.routes[route] > 0 || len(site.routes) < maxRanked && suitsQuota(route) {
			site.routes[route] += requests
		}
		switch {
		case row.Tenant == history.Tenant{}:
		case !row.Tenant.Other && (site.tenants[row.Tenant] > 0 || len(site.tenants) < maxRanked):
			site.tenants[row.Tenant] += requests
		default:
			site.moreTenants = true
		}
	}
}

// suitsQuota refuses files, sections, redacted names, unfilled placeholders, and a route that begins with a star,
// as which a quota would count rows that have no name.
func suitsQuota(route string) bool {
	return classify.CheckPattern(route) == nil && !strings.HasPrefix(route, "/*") && !strings.ContainsAny(route, "[…{<") &&
		!strings.Contains(route, "/:") && !strings.HasSuffix(route, classify.AnyRoute) && classify.Path(route) == classify.Dynamic
}

func (s *siteSurvey) minutes() (sum int64) {
	for _, minutes := range s.observed {
		sum += minutes
	}
	return sum
}

// coversWeek allows for a quiet site's hours without a request.
func (s *siteSurvey) coversWeek() bool {
	return time.Duration(s.last-s.first)*time.Minute >= week && time.Duration(s.minutes())*time.Minute >= week/2
}

// coversHours reports whether each hour of the day was observed on about a week of days.
func (s *siteSurvey) coversHours() bool {
	return time.Duration(slices.Min(s.observed[:]))*time.Minute*hoursPerDay >= week
}

func (s *survey) ordinarySince(since time.Time) (requests int64) {
	for number, count := range s.ordinary {
		if !minuteTime(number + 1).Before(since) {
			requests += count
		}
	}
	return requests
}

func busiest[K comparable](requests map[K]int64, name func(K) string) []K {
	return slices.SortedFunc(maps.Keys(requests), func(a, b K) int {
		if order := cmp.Compare(requests[b], requests[a]); order != 0 {
			return order
		}
		return cmp.Compare(name(a), name(b))
	})
}
