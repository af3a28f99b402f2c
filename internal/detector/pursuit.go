package detector

import (
	"fmt"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// A pursuit is a subject's use of one route. Visitors do something with what they get: they follow a result, or load a
// page's pictures. A use that is barren of all that, and keeps no timer, needs far less depth to count, or no baseline at all.
type pursuit struct {
	usage
	step  *measure.Step
	usual measure.Depth
	// tolerance multiplies every count.
	tolerance float32
}

// requeriedShare is the part of the uses that must bring a new query for a path to count as searched or made to order.
const requeriedShare = 0.75

// maxVariedShare is the part of the uses between which others at the address may have done something else.
const maxVariedShare = 0.4

// The rules on pursuits. Each is a finding only if the forest agrees.
var (
	overused   = rule{name: "overuse", feature: measure.RouteDepth, oneRoute: true}
	sequential = rule{name: "sequence", feature: measure.IDsInOrder, oneRoute: true, what: "asking for one id after another"}
	busting    = rule{name: "busting", feature: measure.NewQueries, oneRoute: true, what: "getting the same page under ever new queries"}
	refetching = rule{name: "refetch", feature: measure.RefetchedBytes, oneRoute: true, what: "fetching the same large answers again"}
	straining  = rule{name: "strain", feature: measure.BarrenUses, oneRoute: true, what: "with no pause and nothing else in between"}
	draining   = rule{name: "outsized", feature: measure.BytesConsumed, oneRoute: true, what: "getting answers hundreds of times the route's usual size"}

	pursuitRules = [...]*rule{&draining, &overused, &sequential, &busting, &refetching, &straining}
)

// testPursuit gives the breach of a subject that makes more of one route than a visitor does.
func (sc *Screen) testPursuit(step *measure.Step, model *Model) breach {
	s, use := step.Subject, step.Use
	if use.Reached&(1<<measure.Over8) == 0 || model.Habits.Failing || use.PerMinute < measure.MainUseShare*s.Count(measure.BusySeconds, measure.Minute) {
		return breach{}
	}
	write := step.Marks.Has(measure.Writes) || step.Marks.Has(measure.Messages)
	// Where the log has no assets, the many calls of a page's scripts are what shows that it was rendered.
	scripted := !model.Habits.ExpectsAssets() && step.Claim == classify.Browser && !use.IsBarren() && use.Count+use.Extra < 0.2*s.Count(measure.Dynamic, measure.Quarter)
	p := pursuit{
		usage: usage{Use: use, claim: step.Claim, write: write, browsed: s.Browsed || scripted, bytes: step.Event.ResponseBytes},
		step:  step, usual: model.Habits.Depths[step.Routes[measure.OneRoute]], tolerance: float32(sc.forest.Tolerance) * sharers(s),
	}
	b := breach{level: schemas.Challenge, span: measure.Quarter, threshold: p.usual.Uses, pursued: true}
	bounds, deep := p.isTooDeep()
	barren := p.isAimless()
	switch {
	case deep && (!bounds.harmless || p.looksUp()), p.drawsBlanks(), p.floodsQueries():
		b.rule = &overused
	case p.walksIDs() && !model.Habits.Pages[step.Routes[measure.OneRoute]]:
		b.rule = &sequential
	case barren && p.bustsCache():
		b.rule = &busting
	case barren && p.refetches():
		b.rule = &refetching
	case barren && p.strains() && !mayBeShared(s, &model.Habits):
		b.rule = &straining
	case p.drains():
		b.rule = &draining
	case deep && !p.mayBeAJob():
		b.rule, b.level = &overused, schemas.Limit
	}
	return b
}

// isTooDeep reports whether the use has broken its bounds by itself.
func (p *pursuit) isTooDeep() (overuse, bool) {
	const outsized, outsizedWeight = 6, 4
	bounds, ok := p.bounds()
	times := bounds.alone * p.tolerance
	if p.IsBarren() && p.Count >= 20 && p.usual.Bytes > 0 && p.Bytes >= outsized*max(p.usual.Bytes, smallBytes) {
		times /= outsizedWeight
	}
	typing := !p.usual.Singly && !p.IsBarren() && p.Extra > p.Count && p.Share(p.Requeried) > 0.5
	return bounds, ok && !typing && p.Exceeds(p.usual, times) && p.PerMinute >= 1.5*bounds.pace
}

// mayBeAJob gives an export or a sync, which reads each thing once, a quarter of an hour to finish.
func (p *pursuit) mayBeAJob() bool {
	return !p.write && p.Same < p.Count/2 && p.Second-p.Began < measure.Quarter.Seconds()
}

// looksUp reports whether a use feeds a list to a look-up. An export carries data away, and a poll keeps time.
func (p *pursuit) looksUp() bool {
	const least = 60
	return !p.write && p.Count >= least*p.tolerance && p.Bytes < smallBytes && p.Share(p.Requeried) >= requeriedShare && p.Share(p.Steady) < steadyShare
}

// drawsBlanks reports whether a look-up keeps getting the same empty answer, where the route's few uses find something.
func (p *pursuit) drawsBlanks() bool {
	const depths, pace = 6, 10
	return p.looksUp() && !p.isTimed() && p.Share(p.Echoed) >= 0.6 && p.Bytes <= p.usual.Bytes/2 &&
		p.Exceeds(p.usual, 1) && p.Count+p.Extra >= depths*p.usual.Uses*p.tolerance && p.PerMinute >= pace
}

// drains reports whether a subject keeps putting questions to one path whose answers dwarf everyone else's.
// Exports and dashboards do that too, so they are spared unless they press on with what the site often cannot answer.
func (p *pursuit) drains() bool {
	const outsized, leastBytes, leastFailing, least = 200, 1 << 20, 10, 60
	bytes := min(p.Bytes, float32(p.bytes))
	if p.usual.Bytes == 0 || p.Began <= p.usual.Since || bytes < max(outsized*p.usual.Bytes, leastBytes) ||
		!p.IsBarren() || p.Share(p.Requeried)+p.Same/p.Count < 0.75 {
		return false
	}
	const leastFailures, failingShare = 4.5, 0.25
	if s := p.step.Subject; s.Count(measure.ServerErrors, measure.Quarter) >= max(leastFailures, failingShare*s.Count(measure.Dynamic, measure.Quarter)) {
		return p.Count >= leastFailing*p.tolerance
	}
	return p.write && p.isAimless() && p.Count >= least*p.tolerance
}

// isCostly leaves out what a box that suggests words or an open tab asks for.
func (p *pursuit) isCostly() bool {
	const costlySeconds = 0.2
	return p.Bytes >= costlyBytes || p.step.Subject.Share(measure.Seconds, measure.Requests, measure.Minute) >= costlySeconds
}

// floodsQueries reports whether a supposed browser keeps asking one path new questions, where others ask a few.
func (p *pursuit) floodsQueries() bool {
	const depths, least, pace = 8, 32, 10
	requests := p.Count
	if p.usual.Singly {
		requests += p.Extra
	}
	// At several requests a second, others at the address may well do something in between.
	aimless := p.isAimless() || requests >= 2*p.Count && p.Share(p.Varied) <= maxVariedShare && !p.isTimed()
	return aimless && p.claim == classify.Browser && !p.write && p.Exceeds(p.usual, 1) && p.isCostly() && p.Share(p.Requeried) >= requeriedShare &&
		p.Count >= least/2 && requests >= max(depths*p.usual.Uses, least)*p.tolerance && p.PerMinute >= pace
}

// walksIDs reports whether a program counts through a route's ids, where others look up a few. People who follow
// a link to the next page do the same, as do crawlers, so browsers and pages are left to the other rules.
func (p *pursuit) walksIDs() bool {
	const least = 28
	return p.claim != classify.Browser && !p.write && p.step.Marks.Has(measure.Dynamic) && (p.Exceeds(p.usual, 2*p.tolerance) || p.Outpaces(p.usual, 1.5*p.tolerance)) &&
		p.Count >= least*p.tolerance && p.Share(p.Ordered) >= 0.8 && p.Share(p.Varied) <= maxVariedShare
}

// bustsCache reports whether a visitor keeps getting one page under new queries. A person who reloads keeps the query,
// and one who presses a page's own refresh button does so slowly and soon tires.
func (p *pursuit) bustsCache() bool {
	const least, quickPace = 30, 14
	count := p.Count
	if p.PerMinute >= quickPace {
		count *= 2
	}
	return p.browsed && p.step.Marks.Has(measure.Pages) && count >= least*p.tolerance && p.Share(p.Echoed) >= 0.75
}

// refetches reports whether a subject keeps fetching large answers that it has. Build machines behind one address
// each fetch the same files, so a program gets far longer unless the answer is made for its query.
func (p *pursuit) refetches() bool {
	const leastBytes = 32 << 20
	least := 16 * p.tolerance
	if p.claim != classify.Browser && p.step.Event.Query == "" {
		least *= 8
	}
	return p.Count >= least && p.Share(p.Refetched) >= 0.6 && p.RefetchedBytes() >= leastBytes*p.tolerance
}

// strains reports whether a supposed browser has kept the site at work for longer than a person's hand does.
// A page's bursts come with pauses. People flick through pictures for minutes, but seldom twice in a second.
func (p *pursuit) strains() bool {
	least, pace := float32(150), float32(25)
	if p.Share(p.Requeried) >= requeriedShare && p.Extra >= 0.4*p.Count {
		least = 60
	}
	if p.Extra > 3*p.Count {
		pace = 52
	}
	return p.claim == classify.Browser && !p.write && p.Same < p.Count/2 && p.isCostly() && p.isMadeToOrder() &&
		p.Count >= least*p.tolerance && p.PerMinute >= pace
}

// isMadeToOrder leaves out a player's segments and an album's thumbnails, which come for as long as someone watches or scrolls.
func (p *pursuit) isMadeToOrder() bool {
	const thumbnailBytes = 128 << 10
	return p.step.Marks.Has(measure.Dynamic) || p.Share(p.Requeried) >= requeriedShare && p.Bytes > thumbnailBytes
}

// blameFor says whether a use's voice is alone at its address in going so deep into the route.
func blameFor(step *measure.Step) measure.Blame {
	for i := range step.Subject.Uses {
		other := &step.Subject.Uses[i]
		if other.Route == step.Use.Route && other.Voice != step.Use.Voice && other.Count >= step.Use.Count/2 {
			return measure.BlameNobody
		}
	}
	return measure.BlameThisVoice
}

func summarisePursuit(use *measure.Use, model *Model, b breach, grounds string) string {
	seen := fmt.Sprintf("Used one route about %s times within %s", number(use.Count+use.Extra), b.span)
	if b.rule == &overused {
		return fmt.Sprintf("%s; %s, and 19 in 20 of the route's users stop at %s.", seen, grounds, number(b.threshold))
	}
	return fmt.Sprintf("%s, %s; %s, and 19 in 20 clients here have %s.", seen, b.rule.what, grounds, noMoreThan(model.common[b.rule.feature], b.rule.feature))
}
