package detector

import "github.com/levee/levee/internal/measure"

const (
	// repeatedReloads a minute is more than a second look, and impatientReloads more than most of a crowd makes, even one that is waiting for news.
	repeatedReloads, impatientReloads = 3.5, 10
	// bareShare is the part of a group that must have loaded no assets.
	bareShare = 0.8
	// The addresses that it takes: of cache busters, of programs that fetch a page again, and of a crawl beside a crowd.
	minBusters, minRefetchers, minCrawlers = 20, 30, 20
)

// chargeLoading looks for a sign that the senders of a surge are not people.
func (j *Judge) chargeLoading(g *group, r *route) (charge, bool) {
	browser, bare := g.cell()&measure.AsBrowser != 0, g.has(bareShare, isBare)
	// Where visitors who load assets keep reloading too, the members may be their neighbours with warm caches.
	const membersPerReload, leastReloads = 4, 4
	site := j.Routes.find(measure.SiteRoute)
	awaited := site != nil && within(site.Second, site.AwaitedAt, horizons[measure.Loading]) && site.AwaitedBy >= max(g.size()/membersPerReload, leastReloads)
	switch {
	case j.atLeast(g, minGroup) && g.has(majorityShare, isChurning):
		return charge{name: "disguise", what: "each kept changing its agent", minActs: 2}, true
	case j.atLeast(g, minBusters) && bare && g.cell()&measure.WithQuery != 0 && distinct(g, func(m *member) uint32 { return m.Act.QueryNames }) >= mostShare*g.size():
		return charge{name: "cache_busting", what: "asked for pages under made-up query parameters", minActs: 2}, true
	case browser && awaited && g.median(reloads) < 2*impatientReloads:
	case j.atLeast(g, minGroup) && bare && browser && j.model.Habits.ExpectsAssets() && g.median(reloads) >= repeatedReloads:
		return charge{name: "reload", what: "kept reloading a page as browsers that load none of its assets", minActs: 3}, true
	case j.atLeast(g, minGroup) && bare && g.median(reloads) >= impatientReloads:
		return charge{name: "reload", what: "kept reloading a page every few seconds", minActs: impatientReloads - 2}, true
	case j.atLeast(g, minRefetchers) && bare && g.cell()&(measure.AsBrowser|measure.WithQuery) == 0 && g.median(reloads) >= repeatedReloads:
		// With a query they may be mail scanners, which check one link for each recipient.
		return charge{name: "reload", what: "kept fetching a page again, as no feed reader or monitor needs to", minActs: 4}, true
	case bare && browser && j.nobodyRenders(g, r):
		return charge{name: "crawl", what: "fetched pages as browsers that load none of their assets", minActs: 3}, true
	case bare && browser && j.outreadsVisitors(g, r):
		return charge{name: "crawl", what: "each fetched page after page without their assets, as the crowd beside them does not", minActs: 4}, true
	}
	return charge{}, false
}

// nobodyRenders reports whether a surge of browsers lacks the visitors that any real crowd on this site has.
func (j *Judge) nobodyRenders(g *group, r *route) bool {
	const minAssetShare, minExpected, fewReloads, maxRenderingShare = 0.15, 20, 2.5, 0.03
	habits := &j.model.Habits
	expected := habits.AssetShare * g.size()
	if habits.AssetShare < minAssetShare || expected < minExpected*float32(j.settings.Tolerance) {
		return false
	}
	extraNewcomers := r.Recent[measure.RouteNewcomers] - r.Baseline[measure.RouteNewcomers]
	if g.cell()&measure.WithReferer != 0 && r.extraKnown() >= r.Recent[g.cell()]+r.Recent[measure.RouteSuspects] {
		// The visitors came earlier, and are reading on beside the members.
		return false
	}
	if g.hasFewPaths() && g.median(reloads) < fewReloads {
		if j.isEmbedded(g) {
			return false
		}
		// Mail filters and prefetch proxies fetch a few links for people, from their own networks or at a modest pace.
		if _, pace, _ := pressure(g.harm, g.cell(), r); !g.isScattered() || pace < 2*minSweepPerMinute {
			return false
		}
	}
	return extraNewcomers >= minLoadPerMinute/2 && r.extraVisitors() < maxRenderingShare*extraNewcomers
}

// isEmbedded reports whether a group fetches what other sites embed. No browser has rendered such a route,
// and its usual users are just like the members: strangers who come with a referer.
func (j *Judge) isEmbedded(g *group) bool {
	const leastPerMinute, strangerShare = 1, 0.7
	key := consensus(g, routeOf)
	r := j.Routes.find(key)
	return r != nil && g.cell()&measure.WithReferer != 0 && !j.model.Habits.Pages[key] &&
		r.Baseline[g.cell()] >= max(leastPerMinute, strangerShare*r.Baseline[measure.RouteRequests])
}

// outreadsVisitors finds a crawl beside a real crowd. The crowd's warm caches load no assets either,
// but most of them stop after a few pages, or else those who do load assets read on as far.
func (j *Judge) outreadsVisitors(g *group, r *route) bool {
	const minPages, minPerMinute = 8, 5
	return j.model.Habits.ExpectsAssets() && j.atLeast(g, minCrawlers) && g.median(beats) >= minPages && g.median(acts) >= minPerMinute &&
		g.isScattered() && !g.has(halfShare, keepsTime) && r.extraKnown() < (r.Recent[g.cell()]+r.Recent[measure.RouteSuspects])/3
}
