package detector

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/measure"
)

const (
	maxRoutes = 8192
	// publicNetworks is how many networks must have asked for a route before it may be named in the audit.
	publicNetworks = 5
	// pageVisitors is how many browsers must have rendered a route before it counts as a page for everyone.
	pageVisitors = 3

	// baselineMinutes is the memory of a baseline.
	baselineMinutes = 60
	// settledMinutes is how long a site is watched before its baselines are believed.
	settledMinutes = 5
)

// route holds the windows of a route, a section or the whole site. Fields are exported for gob.
type route struct {
	// Name is set once the route is public.
	Name     string
	Networks uint64
	// Visitors counts all browsers that have rendered it.
	Visitors uint32

	Depth depthRecord
	// TroubledAt is the latest second in which it failed for a good part of its callers.
	TroubledAt int64
	// AwaitedBy is the most reloads a minute, beyond the usual, that visitors who load assets made lately, at AwaitedAt.
	AwaitedAt int64
	AwaitedBy float32
	// CrowdedBy is the most shallow uses a minute that it has had lately, at CrowdedAt.
	CrowdedAt int64
	CrowdedBy float32

	Second int64
	// Burst and Recent are the 3-second and one-minute windows.
	Burst, Recent routeCounts
	// Baseline is a usual minute. It learns from Current when that minute ends.
	Baseline, Current routeCounts
}

// routeTable holds a site's routes by key. Fields are exported for gob.
type routeTable struct {
	Routes map[uint64]*route
	// Born is the site's first second.
	Born int64
	// HeldUntil is the second from which it has heard of all requests again.
	HeldUntil int64
	// SurgedAt is the latest second in which a route had far more strangers than usual.
	SurgedAt int64

	// recent holds routes that were looked up lately. It grows with the table, and saves most look-ups in the map.
	recent []keyedRoute
}

type keyedRoute struct {
	key   uint64
	route *route
}

// find gives a route, or nil.
func (t *routeTable) find(key uint64) *route {
	if len(t.recent) <= len(t.Routes) {
		t.recent = make([]keyedRoute, 2<<bits.Len(uint(len(t.Routes))))
	}
	cached := &t.recent[key&uint64(len(t.recent)-1)]
	if cached.key != key || cached.route == nil {
		*cached = keyedRoute{key, t.Routes[key]}
	}
	return cached.route
}

// add counts a tally at each level. While frozen, baselines learn nothing.
func (t *routeTable) add(tally *measure.Tally, frozen bool, habits *measure.Habits) {
	if t.Born == 0 || tally.Second < t.Born-60*settledMinutes {
		t.Born = tally.Second
	}
	for level, key := range &tally.Routes {
		r := t.find(key)
		if r == nil {
			t.makeRoom(tally.Second, habits)
			r = &route{Second: tally.Second}
			t.Routes[key] = r
		}
		t.advance(r, tally.Second, frozen)
		burst, minute := shortFades(r.Second - tally.Second)
		r.Burst.add(&tally.Counts, burst)
		r.Recent.add(&tally.Counts, minute)
		r.Current.add(&tally.Counts, 1)
		if r.Recent[measure.RouteRequests] >= minLoadPerMinute && r.isSurgedBy(tally) {
			t.SurgedAt = tally.Second
		}
		if tally.Counts[measure.RouteServerErrors]|tally.Counts[measure.RouteVisitorReloads] != 0 {
			r.noteMood()
		}
		r.Networks |= tally.Networks
		if r.Name == "" && tally.Path != "" && bits.OnesCount64(r.Networks) >= publicNetworks {
			r.Name = routeName(measure.Level(level), tally.Path)
		}
		if measure.Level(level) == measure.OneRoute {
			r.learnHabits(key, tally, frozen, habits)
			r.noteCrowd()
		}
	}
}

// isSurgedBy reports whether a tally has added to a kind of strangers of which the route has far more than usual.
func (r *route) isSurgedBy(tally *measure.Tally) bool {
	for cell := range measure.NumCells {
		if tally.Counts[cell] > 0 && r.Recent[cell] >= minLoadPerMinute+2*r.Baseline[cell] {
			return true
		}
	}
	return false
}

// noteMood remembers what explains odd behaviour for longer than a window does: failures, and a crowd that waits.
func (r *route) noteMood() {
	if r.Recent[measure.RouteServerErrors] >= 5+r.Recent[measure.RouteRequests]/8 {
		r.TroubledAt = r.Second
	}
	reloads := r.Recent[measure.RouteVisitorReloads] - 2*r.Baseline[measure.RouteVisitorReloads]
	if reloads >= r.AwaitedBy || !within(r.Second, r.AwaitedAt, horizons[measure.Loading]) {
		r.AwaitedAt, r.AwaitedBy = r.Second, reloads
	}
}

// noteCrowd remembers a crowd for as long as its keenest may stay behind.
func (r *route) noteCrowd() {
	const lingerSeconds = 600
	if shallow := r.shallowUses(); shallow >= r.CrowdedBy || !within(r.Second, r.CrowdedAt, lingerSeconds) {
		r.CrowdedAt, r.CrowdedBy = r.Second, shallow
	}
}

// shallowUses counts the last minute's uses, beyond the usual ones, by those who have not gone deep.
func (r *route) shallowUses() float32 {
	return r.Recent[measure.RouteUses] - r.Recent[measure.RouteDeepUses] - r.Baseline[measure.RouteUses]
}

// learnHabits notes whether a route is a page, and how deep its users go.
func (r *route) learnHabits(key uint64, tally *measure.Tally, frozen bool, habits *measure.Habits) {
	if visitors := tally.Counts[measure.RouteVisitors]; visitors > 0 {
		if r.Visitors < pageVisitors && r.Visitors+visitors >= pageVisitors {
			habits.Pages[key] = true
		}
		r.Visitors += visitors
	}
	if r.Second/epochSeconds != r.Depth.Epoch {
		known := habits.Depths[key]
		if depth := r.Depth.endEpoch(known, r.Second, frozen); depth != known {
			habits.Depths[key] = depth
		}
	}
	r.Depth.Users += float32(tally.Users[measure.Used])
	r.Depth.SizeBits += float32(tally.Counts[measure.RouteSizeBits])
	for class, users := range &tally.Users {
		r.Depth.Current[class] += float32(users)
	}
}

func routeName(level measure.Level, path string) string {
	switch level {
	case measure.OneRoute:
		return classify.Route(path)
	case measure.OneSection:
		return classify.Section(path)
	}
	return classify.AnyRoute
}

// advance ages a route's windows, and folds the minutes that have ended into its baseline.
func (t *routeTable) advance(r *route, second int64, frozen bool) {
	if second <= r.Second {
		if r.Second-second > measure.Quarter.Seconds() {
			// The clock went back.
			r.Second = second
		}
		return
	}
	if minutes := second/60 - r.Second/60; minutes > 0 {
		if !frozen {
			t.learn(r, minutes)
		}
		r.Current = routeCounts{}
	}
	burst, minute := shortFades(second - r.Second)
	r.Burst.fade(burst)
	r.Recent.fade(minute)
	r.Second = second
}

// shortFades gives the weights in a route's two windows after some seconds, without working out the longer spans'.
func shortFades(seconds int64) (burst, minute float32) {
	const fadedSeconds = 20 * 60
	if seconds >= fadedSeconds {
		return 0, 0
	}
	fades := measure.Fades(seconds)
	return fades[measure.Burst], fades[measure.Minute]
}

// idleFades is what is left of a baseline after some empty minutes.
var idleFades = func() (fades [20*baselineMinutes + 1]float32) {
	for minutes := range fades {
		fades[minutes] = float32(math.Exp(-float64(minutes) / baselineMinutes))
	}
	return fades
}()

// learn folds in the minute that ended and the empty ones after it. A minute counts for at most a few usual ones,
// so an attack that creeps up teaches the baseline only slowly.
func (t *routeTable) learn(r *route, minutes int64) {
	age := max(r.Second/60-t.Born/60+1, 1)
	l := lesson{step: 1 / float32(min(age, baselineMinutes)), idle: 1, leeway: settledLeeway}
	if age <= settledMinutes {
		l.leeway = unbounded
		t.capOnsets(r)
	}
	if t.held(r.Second) {
		l.kept = 1
	}
	switch {
	case minutes == 1:
	case age < baselineMinutes:
		l.idle = float32(age) / float32(age+minutes-1)
	default:
		l.idle = idleFades[min(minutes, int64(len(idleFades)))-1]
	}
	r.Baseline.learn(&r.Current, &l)
}

// noRoute is only ever read.
var noRoute route

// at gives a route aged to the given second, or an empty one.
func (t *routeTable) at(key uint64, second int64, frozen bool) *route {
	r := t.find(key)
	if r == nil {
		return &noRoute
	}
	t.advance(r, second, frozen)
	return r
}

// settled reports whether the site has been watched long enough for a baseline of zero to mean anything.
func (t *routeTable) settled(second int64) bool { return second-t.Born >= 60*settledMinutes }

// makeRoom drops the less used half of a full table.
func (t *routeTable) makeRoom(second int64, habits *measure.Habits) {
	if len(t.Routes) < maxRoutes {
		return
	}
	use := func(key uint64) float32 {
		r := t.Routes[key]
		return r.Recent[measure.RouteRequests]*measure.Minute.Fade(second-r.Second) + float32(bits.OnesCount64(r.Networks)) + float32(min(r.Visitors, 64))
	}
	type ranked struct {
		use float32
		key uint64
	}
	ranking := make([]ranked, 0, len(t.Routes))
	for key := range t.Routes {
		ranking = append(ranking, ranked{use(key), key})
	}
	slices.SortFunc(ranking, func(a, b ranked) int { return cmp.Or(cmp.Compare(a.use, b.use), cmp.Compare(a.key, b.key)) })
	clear(t.recent)
	for _, dropped := range ranking[:maxRoutes/2] {
		if dropped.key != measure.SiteRoute {
			delete(t.Routes, dropped.key)
			delete(habits.Pages, dropped.key)
			delete(habits.Depths, dropped.key)
		}
	}
}

// publicName gives the narrowest of a request's routes that many networks have asked for.
func (t *routeTable) publicName(keys ...uint64) string {
	for _, key := range keys {
		if r := t.Routes[key]; r != nil && r.Name != "" {
			return r.Name
		}
	}
	return ""
}

// extraVisitors counts the last minute's visitors beyond the usual ones, who go on coming during an attack.
func (r *route) extraVisitors() float32 {
	usual := r.Baseline[measure.RouteVisitors]
	return max(r.Recent[measure.RouteVisitors]-1.5*usual-2*float32(math.Sqrt(float64(usual)))-2, 0)
}

// extraKnown counts the last minute's requests of established senders beyond the usual ones.
func (r *route) extraKnown() float32 {
	known := func(c *routeCounts) float32 { return c[measure.RouteRequests] - c.strangers(anyCell) }
	return known(&r.Recent) - known(&r.Baseline)
}
