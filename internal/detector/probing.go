package detector

import "github.com/levee/levee/internal/measure"

const (
	minProbers = 30
	// severalProbes is two, of which the first has faded a little.
	severalProbes = 1.8
	// Of senders that probe once, minTriedProbers must have had probePatience seconds, and hardly any may have tried again or gone on.
	minTriedProbers, probePatience, maxHonestProbers = 20, 10, 0.05
)

// chargeProbing looks for many senders that each probe a little. One dead link draws a crowd too,
// so probes must be for different things.
func (j *Judge) chargeProbing(g *group, r *route, tick int64) (charge, bool) {
	c := charge{name: "probing", what: "asked for different things that do not exist", minActs: 2}
	paths := distinct(g, func(m *member) uint32 { return hashPath(m.Act.Path) })
	if j.model.Habits.Failing || !j.Routes.settled(tick) || !j.atLeast(g, minProbers) || paths < majorityShare*g.size() || g.has(fewShare, isCleared) {
		return c, false
	}
	several := g.has(majorityShare, func(m *member) bool { return m.Acts >= severalProbes })
	if g.followsLinks() && g.median(acts) <= measure.HumanRefusals {
		return c, false
	}
	if g.cell()&measure.WithReferer != 0 {
		// An open page asks for what it lacks on one route, and in bursts.
		routes := distinct(g, routeOf)
		unprompted := g.count(func(m *member) bool { return !m.Introduced && m.Run.Gaps > 0 && m.Acts <= 2*m.Run.Beats() })
		return c, several && (routes >= majorityShare*g.size() || unprompted >= majorityShare*g.size())
	}
	if several {
		return c, true
	}
	// People who each follow one dead link try it again or go on, and others find theirs.
	tried, cleared := g.matured(tick, probePatience, horizons[measure.Probing])
	extraStrangers := r.Recent.strangers(anyCell) - r.Baseline.strangers(anyCell)
	return c, tried >= minTriedProbers && cleared+g.count(isRepeating) < maxHonestProbers*g.size() &&
		r.Recent[measure.RouteStrangerErrors] >= extraStrangers/2
}
