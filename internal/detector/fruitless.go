package detector

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// A sender can fake every sign of a visitor, but not that its use of a form ends as an honest use does.

const (
	// minTries is the shortest run in vain that counts.
	minTries = 2
	// minStuck is how many members must have had the time to get somewhere, and maxFreed the share of them that may have.
	minStuck, maxFreed, maxFreedAtHome = 20, 0.06, 0.2
	// stuckFactor is how many times as many senders as usual must be getting nowhere.
	stuckFactor = 20
	// refusedPatience and idlePatience are that time in seconds. A code may take minutes to arrive.
	refusedPatience, idlePatience = 45, 150
	// rushSeconds is how long after a rush of accepted submissions a form may be refusing because it has run out.
	rushSeconds = 1800
	// olderSeconds is how long before its journey a visitor must have come to count as an older one, who gets olderTries more.
	olderSeconds, olderTries = 600, 3
	// longRun is more tries than people make.
	longRun = measure.MaxTries / 2
	// lagSeconds is how long the submissions that were under way when a group began may still end well.
	lagSeconds = 10
)

// admitJourney takes a profile only while its form is pressed, so that ordinary mistakes are never clustered.
func (j *Judge) admitJourney(p *measure.Profile, tick int64) {
	route, pool := p.Act.Routes[measure.OneRoute], &j.Pools[measure.Fruitless]
	f := j.Forms[route]
	if f == nil || !j.Routes.settled(tick) || j.isPardoned(p) {
		return
	}
	if turn, _ := p.Journey.Run(); !f.isPressed(&p.Journey) || turn == measure.Taken && !f.leadsOn() {
		return
	}
	slot, held := pool.slots[p.Key]
	if held && j.saysMore(&pool.Members[slot], p) {
		return
	}
	if !held && len(pool.Members) == maxMembers && j.campaignOn(measure.Fruitless, route) == nil {
		// Those who came first must have their time.
		if next := &pool.Members[pool.Next]; !next.Removed && next.Campaign == "" && within(tick, next.Journey.Began, idlePatience+measure.Minute.Seconds()) {
			pool.Fresh++
			return
		}
	}
	pool.admit(p, tick, true, &j.texts)
}

// saysMore reports whether a member's journey should be kept over its latest, on another form. A pool holds one
// for each sender: that of its refusals, or else that on the better known form.
func (j *Judge) saysMore(m *member, p *measure.Profile) bool {
	kept, offered := j.Forms[m.Act.Routes[measure.OneRoute]], j.Forms[p.Act.Routes[measure.OneRoute]]
	if kept == nil || kept == offered || m.Cleared || p.Last-m.Last > measure.Minute.Seconds() {
		return false
	}
	return cmp.Or(cmp.Compare(m.Journey.Untaken, p.Journey.Untaken), cmp.Compare(kept.Usual.WentOn, offered.Usual.WentOn)) >= 0
}

// leadsOn reports whether most whose submission is taken go on to something new.
func (f *form) leadsOn() bool {
	const minSeen, most = 8, 0.5
	return f.Usual.WentOn*f.Minutes >= minSeen && f.Usual.WentOn >= most*f.Usual.reached(measure.Taken, 1)
}

// chargeFruitless looks for many senders that keep submitting one form and get nowhere, while it works for others.
func (j *Judge) chargeFruitless(g *group, tick int64) (c charge, guilty bool) {
	f := j.Forms[g.key]
	if g.level != measure.OneRoute || f == nil || !j.atLeast(g, minStuck) {
		return c, false
	}
	f.advance(tick, &j.Routes)
	turn, _ := g.members[0].Journey.Run()
	approach := g.members[0].Journey.Approach
	began := tick - int64(g.quantile(nearlyAllShare, func(m *member) float32 { return float32(tick - m.Journey.Began) }))
	works, known := f.worksSince(turn, began+lagSeconds, tick)
	if earlier := j.campaignOn(g.harm, g.key); earlier != nil {
		// Its first members may have left the pool.
		began = min(began, earlier.Began)
	}
	pace, honest := f.pace(began, tick), f.honestPerMinute(turn, approach)
	runs := &pace.Runs[turn][approach]

	tries, freed := minTries, float32(maxFreed)
	switch {
	case approach == measure.AtHome:
		// Whoever is in the midst of a visit goes on whatever happens, so only a long run tells.
		tries, freed = measure.HumanRefusals+1, maxFreedAtHome
	case j.campaignOn(measure.Guessing, g.key) != nil:
		// That stops most of them sooner, which leaves little to gain for the risk.
		tries = measure.HumanRefusals
	case !known:
		tries++
	}
	stopAt := j.triesThatTell(tries, runs, &honest)
	if stopAt < measure.MaxTries {
		tries = stopAt
	}
	if runs[tries-1] < stuckFactor*float32(j.settings.Tolerance)*honest[tries-1] || known && !works {
		return c, false
	}
	// Of the readers who try a dead link twice, few go on beyond what people do.
	const persistingShare = 0.25
	if g.followsLinks() && runs[measure.HumanRefusals] < persistingShare*runs[1] {
		return c, false
	}
	stuck := j.stuckMembers(g, turn, tries, tick)
	if !j.atLeast(&stuck, minStuck) {
		return c, false
	}
	if turn == measure.Refused && works && j.model.Habits.ExpectsAssets() && stuck.has(nearlyAllShare, posesAsBrowser) {
		freed = max(freed, stuck.luck())
	}
	if stuck.count(isCleared) > freed*stuck.size() || stuck.has(halfShare, isOlder) {
		return c, false
	}
	c = charge{name: "fruitless", minActs: float32(stopAt), perMinute: sum(runs[:])}
	c.usual = f.Usual.reached(measure.Taken, 1) + f.Usual.reached(measure.Refused, 1)
	if turn == measure.Refused {
		guilty = j.areGuessing(&stuck, f, works, tick)
		c.what = fmt.Sprintf("were each refused by one form %d times or more, and %s of %s then got in or went on", tries, number(stuck.count(isCleared)), number(stuck.size()))
	} else {
		guilty = works && f.leadsOn() && f.isResubmittedUnusually(runs)
		c.what = fmt.Sprintf("each submitted one form %d times or more, and %s of %s then went on as %.0f%% of its users do", tries,
			number(stuck.count(isCleared)), number(stuck.size()), 100*min(measure.Ratio(f.Usual.WentOn, f.Usual.reached(turn, 1)), 1))
	}
	if guilty {
		f.AbusedAt = tick
	}
	return c, guilty
}

// isResubmittedUnusually reports whether far more of the extra submissions that were taken are made again than is the form's habit.
// In a crowd, the same share as ever tries again.
func (f *form) isResubmittedUnusually(extra *[measure.MaxTries]float32) bool {
	const leastShare, timesUsual, enoughShare, habitualShare = 0.25, 1.5, 0.75, 0.5
	usualShare := measure.Ratio(f.Usual.reached(measure.Taken, 2), f.Usual.reached(measure.Taken, 1))
	return usualShare < habitualShare && extra[1] >= min(leastShare+timesUsual*usualShare, enoughShare)*extra[0]
}

// luck is the share of guessers that may get in: some guesses are right, so it grows with their tries.
func (g *group) luck() float32 {
	const perTry, most = 0.05, 0.3
	if g.has(halfShare, isAccused) {
		// Those already stopped are no longer profiled, so their counts stay where they were.
		return most
	}
	return min(perTry*g.median(acts), most)
}

// triesThatTell gives the fewest tries in vain after which stopping a sender is precise enough, or [measure.MaxTries].
func (j *Judge) triesThatTell(tries int, extra, honest *[measure.MaxTries]float32) int {
	// A decision on an address stops all of its visit, where traits stop one request.
	const visitRequests = 4
	least := visitRequests * precision * float32(j.settings.Tolerance)
	for tries < measure.MaxTries && max(sum(extra[tries:]), extra[tries-1]/2) < least*honest[tries-1] {
		tries++
	}
	return tries
}

// stuckMembers gives those who made some tries and have had the time to get somewhere.
func (j *Judge) stuckMembers(g *group, turn measure.Turn, tries int, tick int64) group {
	patience := int64(refusedPatience)
	if turn == measure.Taken {
		patience = idlePatience
	}
	stuck, young := *g, *g
	stuck.members, young.members = nil, nil
	for _, m := range g.members {
		switch age := tick - m.Journey.Began; {
		case int(m.Acts) < tries:
		case age >= patience || age >= refusedPatience && m.Acts >= longRun:
			stuck.members = append(stuck.members, m)
		default:
			young.members = append(young.members, m)
		}
	}
	// A large campaign fills the pool with recruits.
	if known := j.campaignOn(g.harm, g.key); known != nil && known.Cell == g.cell() && stuck.size() < minStuck && g.count(isAccused) >= minStuck {
		stuck.members = append(stuck.members, young.members...)
	}
	return stuck
}

// worksSince reports whether others' journeys have ended well since a second, and whether enough were due to tell.
func (f *form) worksSince(stuck measure.Turn, since, tick int64) (works, known bool) {
	// Half of those that were due will do, but never just one.
	const leastBorne = 2
	since = max(since, tick-2*stretchSeconds)
	due, borne := f.Usual.fruits(stuck)*float32(tick-since)/60, float32(0)
	for _, second := range f.Fruits[stuck] {
		if second >= since {
			borne++
		}
	}
	return borne >= min(max(due/2, leastBorne), float32(len(f.Fruits[stuck]))), due >= 1
}

// areGuessing reports whether the refusals of some senders are their own doing.
func (j *Judge) areGuessing(stuck *group, f *form, works bool, tick int64) bool {
	r, first := j.Routes.at(stuck.key, tick-1, j.inIncident(tick)), stuck.members[0]
	varied := stuck.has(halfShare, func(m *member) bool { return m.Journey.Varied })
	// Those who came too late ask for the same thing again.
	soldOut := !varied && (within(tick, f.RushedAt, rushSeconds) || !f.knowsRushes())
	if soldOut || within(tick, r.TroubledAt, troubleSeconds) || !works && within(tick, j.FailedAt, troubleSeconds) {
		return false
	}
	// A device that waits for approval, or an app with a bug, asks by the clock and every few seconds.
	const slowestPollSeconds, luckyOneIn = 20, 8
	polling := func(m *member) bool {
		return m.Journey.KeepsTime() && !m.Journey.Varied && m.Act.Bytes < smallBytes && float32(m.Last-m.Journey.Began) < slowestPollSeconds*m.Acts
	}
	status := consensus(stuck, statusOf)
	switch {
	case stuck.has(halfShare, polling):
		return false
	case first.Journey.Approach == measure.AtHome:
		// A broken feature refuses the same thing every time.
		lucky := stuck.count(func(m *member) bool { return m.Journey.Lucky }) >= stuck.size()/luckyOneIn
		return works && first.Write && (varied || lucky || status == http.StatusPaymentRequired)
	case !first.Write:
		return varied
	}
	// With nobody to show that the form works, only a refusal of credentials is believed, or more tries than people make.
	return works || status == http.StatusUnauthorized || status == http.StatusForbidden || stuck.median(acts) >= longRun && status >= http.StatusBadRequest
}

// explainsRefusals reports whether members that keep failing at one thing do so because its form has run out, or takes nobody's submission.
func (j *Judge) explainsRefusals(g *group, tick int64) bool {
	const seconds, minDue = 60, 3
	f := j.Forms[g.key]
	if f == nil || !g.has(halfShare, func(m *member) bool { return min(m.Use.Failed, m.Use.Same) >= m.Use.Count/2 }) {
		return false
	}
	due := f.Usual.fruits(measure.Refused) * seconds / 60
	return within(tick, f.RushedAt, rushSeconds) || due >= minDue && !within(tick, f.Fruits[measure.Refused][0], seconds)
}

// isOlder reports whether a member was a visitor well before its journey, and came to the form by way of the site.
func isOlder(m *member) bool {
	return m.Established && m.Journey.Began-m.First >= olderSeconds && m.Journey.Approach != measure.Cold
}

func sum(values []float32) (total float32) {
	for _, value := range values {
		total += value
	}
	return total
}

// journeyTraits keeps traits only if the form's ordinary users, who look no different on arrival, are few enough.
func (j *Judge) journeyTraits(c *campaign, g *group, charged charge, traits schemas.Traits, tick int64) (schemas.Traits, float32) {
	const recruitSeconds, minRecruits, maxOrdinaryPerMinute = 120, 12, 0.25
	j.weighTraits(c, g, traits)
	ordinary := c.AgentShare * (charged.usual + 1/max(j.Forms[g.key].Minutes, 1))
	if !g.members[0].Write || ordinary > maxOrdinaryPerMinute || charged.perMinute < precision*ordinary ||
		g.recruits(tick, recruitSeconds) < minRecruits {
		return schemas.Traits{}, 0
	}
	return traits, charged.perMinute / 60
}
