package detector

import "github.com/levee/levee/internal/measure"

const (
	// surgeFactor is how many times its usual traffic a route must get before a group is charged with it.
	surgeFactor = 4
	// minLoadPerMinute is the least load that counts as harm, and minSiteShare its least share of the site's usual.
	minLoadPerMinute, minSiteShare = 60, 0.05
	// minFailuresPerMinute is the same for guesses, probes and stalls.
	minFailuresPerMinute = 15
	// A steady stream fills the 3-second window to 3.5 seconds' worth.
	burstsPerMinute = 60 / 3.5
)

// horizons are how far back each kind of campaign is looked for, in seconds. Guessing pays even when slow.
var horizons = [measure.NumHarms]int64{
	measure.Loading: 180, measure.Guessing: 6 * 3600, measure.Probing: 120, measure.Stalling: 300, measure.Overusing: 180,
	measure.Hammering: 120, measure.Sweeping: 180, measure.Fruitless: 1800,
}

// charge is the case against a group. Being many and alike is none: crowds are too.
type charge struct {
	name string
	// what completes "40 addresses ...".
	what string
	// perMinute and usual are the route's traffic of the group's kind, now and as a rule.
	perMinute, usual float32
	// minActs is how much a member must have done to get a decision of its own.
	minActs float32
	// slow marks a campaign that is no surge, and is known only by its members' sameness.
	slow bool
	// minPace, sparesTimers and roams say which members of a group are like the rest.
	minPace             float32
	sparesTimers, roams bool
	// races leaves out members that do anything but take one page after another.
	races bool
}

// pressure gives a route's traffic of one kind: in the last minute, at its present pace, and as a rule.
func pressure(harm measure.Harm, cell measure.Cell, r *route) (recent, pace, usual float32) {
	counter := measure.RouteStrangerErrors
	switch harm {
	case measure.Guessing:
		counter = measure.RouteSuspectWrites
	case measure.Overusing:
		counter = measure.RouteDeepUses
	case measure.Hammering:
		counter = measure.RouteHammered
	case measure.Loading, measure.Sweeping:
		counter = measure.RouteCounter(cell)
	}
	return r.Recent[counter], max(r.Recent[counter], r.Burst[counter]*burstsPerMinute), r.Baseline[counter]
}

// surges reports whether a route has enough of one kind of traffic to do harm, and far more than usual.
func (j *Judge) surges(harm measure.Harm, cell measure.Cell, key uint64, tick int64) bool {
	frozen := j.inIncident(tick)
	recent, pace, usual := pressure(harm, cell, j.Routes.at(key, tick-1, frozen))
	least := float32(minFailuresPerMinute)
	if harm == measure.Loading || harm == measure.Hammering || harm == measure.Sweeping {
		least = max(minLoadPerMinute, minSiteShare*j.Routes.at(measure.SiteRoute, tick-1, frozen).Baseline[measure.RouteRequests])
	}
	tolerance := float32(j.settings.Tolerance)
	steep := pace >= surgeFactor*surgeFactor*usual*tolerance && recent >= 1.5*usual
	return recent >= least*tolerance && (steep || recent >= surgeFactor*usual*tolerance)
}

// deservesLook reports whether a new profile could complete a campaign, so that calm traffic is never clustered.
func (j *Judge) deservesLook(p *measure.Profile, tick int64) bool {
	if p.Harm == measure.Guessing {
		return true
	}
	for _, key := range p.Act.Routes {
		if j.campaignOn(p.Harm, key) != nil || j.surges(p.Harm, p.Act.Cell, key, tick) {
			return true
		}
	}
	return false
}

// charge finds what a group is guilty of, if anything.
func (j *Judge) charge(g *group, tick int64) (c charge, guilty bool) {
	if g.harm == measure.Fruitless {
		return j.chargeFruitless(g, tick)
	}
	r := j.Routes.at(g.key, tick-1, j.inIncident(tick))
	recent, perMinute, usual := pressure(g.harm, g.cell(), r)
	surging := j.surges(g.harm, g.cell(), g.key, tick) && g.accountsFor(recent-usual, tick)
	if known := j.campaignOn(g.harm, g.key); known != nil && known.Cell == g.cell() && !known.Slow && g.harm != measure.Probing {
		// Members already stopped no longer count as the route's traffic, but while they carry on, so does the campaign.
		surging = surging || r.Recent[measure.RouteSuspects] >= max(minLoadPerMinute, surgeFactor*usual)
	}
	switch {
	case g.harm == measure.Guessing:
		c, guilty = j.chargeGuessing(g, r, surging, tick)
	case !surging:
	case g.harm == measure.Loading:
		// A reader who looks again now and then is in the cluster too, but at a fraction of its pace.
		if c, guilty = j.chargeLoading(g, r); guilty {
			c.minPace = min(g.median(pace)/4, handPerMinute/3)
		}
	case g.harm == measure.Overusing:
		c, guilty = j.chargeOverusing(g, r)
	case g.harm == measure.Hammering:
		c, guilty = j.chargeHammering(g, r, tick)
	case g.harm == measure.Sweeping:
		c, guilty = j.chargeSweeping(g, r, tick)
	case g.harm == measure.Stalling:
		c, guilty = j.chargeStalling(g, tick)
	default:
		c, guilty = j.chargeProbing(g, r, tick)
	}
	c.perMinute, c.usual = perMinute, usual
	return c, guilty
}

// accountsFor reports whether the members made a good part of a route's extra requests. Otherwise one busy sender
// would turn the bystanders on its route into a campaign.
func (g *group) accountsFor(extra float32, tick int64) bool {
	var made, active float32
	for _, m := range g.members {
		weight := measure.Minute.Fade(tick - m.Last)
		made, active = made+weight*min(m.Acts, m.Rate), active+weight
	}
	return made >= extra/4 || active >= maxMembers/4 || g.members[0].isWatched() && g.size() >= minWatched
}

// atLeast reports whether a group has a size, times the tolerance.
func (j *Judge) atLeast(g *group, size float32) bool {
	return g.size() >= size*float32(j.settings.Tolerance)
}

// chargeStalling looks for many senders that each hold a few connections open.
func (j *Judge) chargeStalling(g *group, tick int64) (charge, bool) {
	const minStallers, severalStalls = 20, 2.5
	guilty := !j.model.Habits.Failing && j.Routes.settled(tick) && j.atLeast(g, minStallers) && g.median(acts) >= severalStalls
	return charge{name: "stalling", what: "held connections open without finishing a request", minActs: 3}, guilty
}
