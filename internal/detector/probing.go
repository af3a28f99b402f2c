package detector

import "github.com/levee/levee/internal/measure"

// chargeProbing looks for many senders that each probe a little. One dead link draws a crowd too,
// so probes must be for different things.
func (j *Judge) chargeProbing(g *group, r *route, tick int64) (charge, bool) {
	c := charge{name: "probing", what: "asked for different things that do not exist", minActs: 2}
	paths := distinct(g, func(m *member) uint32 { return hashPath(m.Act.Path) })
	if j.model.Habits.Failing || !j.Routes.settled(tick) || !j.atLeast(g, 30) || paths < 0.6*g.size() || g.count(isCleared) >= 0.1*g.size() {
		return c, false
	}
	several := g.count(func(m *member) bool { return m.Acts >= 1.8 }) >= 0.6*g.size()
	if g.followsLinks() && g.median(acts) <= measure.HumanRefusals {
		return c, false
	}
	if g.cell()&measure.WithReferer != 0 {
		// An open page asks for what it lacks on one route, and in bursts.
		routes := distinct(g, func(m *member) uint64 { return m.Act.Routes[measure.OneRoute] })
		unprompted := g.count(func(m *member) bool { return !m.Introduced && m.Run.Gaps > 0 && m.Acts <= 2*m.Run.Beats() })
		return c, several && (routes >= 0.6*g.size() || unprompted >= 0.6*g.size())
	}
	if several {
		return c, true
	}
	// People who each follow one dead link try it again or go on, and others find theirs.
	tried, cleared := g.matured(tick, 10, horizons[measure.Probing])
	return c, tried >= 20 && cleared+g.count(func(m *member) bool { return m.Repeats }) < 0.05*g.size() &&
		r.Recent[measure.RouteStrangerErrors] >= (r.Recent.strangers(anyCell)-r.Baseline.strangers(anyCell))/2
}

// followsLinks reports whether a group may be readers whom links led to one part of the site.
// When that is gone, most of them give up after a few.
func (g *group) followsLinks() bool {
	const led = measure.AsBrowser | measure.WithReferer
	return g.cell()&led == led && !g.members[0].Write && shared(g, func(m *member) uint64 { return m.Act.Routes[measure.OneSection] }) != 0
}
