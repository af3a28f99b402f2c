package detector

import (
	"fmt"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/measure"
)

func (j *Judge) overuses(p *measure.Profile) bool {
	use := usage{Use: &p.Use, claim: p.Claim, write: p.Write, browsed: p.Browsed, bytes: p.Act.Bytes}
	return use.tooDeepTogether(j.model.Habits.Depths[p.Act.Routes[measure.OneRoute]], float32(j.settings.Tolerance))
}

// chargeOverusing looks for many senders that each go too deep into one route. When a crowd takes to a route,
// some go deep too, but most of its use still comes from those who do not.
func (j *Judge) chargeOverusing(g *group, r *route) (charge, bool) {
	deep := r.Recent[measure.RouteDeepUses] + r.Recent[measure.RouteSuspects]
	// When a crowd leaves, its keenest are the last to go.
	lingering := deep < r.CrowdedBy && j.campaignOn(g.harm, g.key) == nil
	const deepPerShallow = 3
	overused := g.level == measure.OneRoute && j.atLeast(g, minGroup) && deep >= deepPerShallow*r.shallowUses()
	if !overused || lingering || j.model.Habits.Failing || !j.Routes.settled(r.Second) || j.explainsRefusals(g, r.Second) {
		return charge{}, false
	}
	// A few customers' exports may fall due together, but each has a program of its own.
	exports := g.count(func(m *member) bool {
		return m.Claim != classify.Browser && !m.Write && m.Use.Same+m.Use.Failed < m.Use.Count/2
	})
	if exports > g.size()/2 && !j.atLeast(g, 2*minGroup) && consensus(g, agentOf) == "" {
		return charge{}, false
	}
	usual := j.model.Habits.Depths[g.key]
	what := fmt.Sprintf("each used one route about %s times, where 19 in 20 of its users stop at %s", number(g.median(acts)), number(usual.Uses))
	if usual.Uses == 0 || g.median(acts) < 2*usual.Uses {
		pace := g.median(func(m *member) float32 { return m.Use.PerMinute })
		what = fmt.Sprintf("each used one route about %s times a minute, where 19 in 20 of its users stay under %s", number(pace), number(usual.PerMinute))
	}
	return charge{name: "overuse", what: what}, true
}
