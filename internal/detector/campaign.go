package detector

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

const (
	maxCampaigns = 32
	// These bound the time between two findings on one campaign.
	minRenewalSeconds, maxRenewalSeconds = 30, 3600
)

// campaign is a group that was found guilty, for as long as it stays active. Fields are exported for gob.
type campaign struct {
	ID   string
	Harm measure.Harm
	// Key is the route, section or site that it acts on, and Cell the kind of request that it makes.
	Key  uint64
	Cell measure.Cell
	Slow bool
	// Began and Seen are its first and latest second, and Found and Reported those of its first and latest finding.
	Began, Seen, Found, Reported int64
	Members                      int
	Evidence                     schemas.Evidence
	// Networks holds when each network was last reported.
	Networks map[uint64]int64

	// Traits are set while addresses never seen before keep coming. Rate is how many of their requests a second
	// justified that, and Hits counts those that have matched since Reported.
	Traits schemas.Traits
	Rate   float32
	Hits   int
	// AgentShare and PathShare are the shares of the site's usual strangers that have the traits' agent or fingerprint, and their one path, or 1.
	AgentShare, PathShare float32
	// ReaderShare is the share of a sweep's latest strangers that turned out to read.
	ReaderShare float32
}

func (j *Judge) campaignOn(harm measure.Harm, key uint64) *campaign {
	for _, c := range j.Campaigns {
		if c.Harm == harm && c.Key == key {
			return c
		}
	}
	return nil
}

// ActiveCampaigns counts those that the next tick would keep, which a site without traffic never has.
func (j *Judge) ActiveCampaigns(second int64) (count int) {
	for _, c := range j.Campaigns {
		if second-c.Seen <= horizons[c.Harm] {
			count++
		}
	}
	return count
}

// Hit tells the judge that a campaign's traits stopped some requests. Those never reach the site, so this is
// the only sign that the campaign goes on. A negative count takes hits back, such as those of people who solved.
func (j *Judge) Hit(id string, count int) {
	for _, c := range j.Campaigns {
		if c.ID == id {
			c.Hits += count
		}
	}
}

func (j *Judge) findCampaigns(tick int64, convictions []Conviction) []Conviction {
	if j.settings.Mode == config.Off {
		return convictions
	}
	for harm := range measure.NumHarms {
		pool := &j.Pools[harm]
		if pool.Fresh == 0 || len(pool.slots) < minGroup {
			continue
		}
		pool.Fresh = 0
		for _, cluster := range j.sorter.cluster(pool, tick-horizons[harm], tick) {
			convictions = j.try(harm, cluster, tick, convictions)
		}
	}
	if len(j.Campaigns) == 0 {
		return convictions
	}
	for _, c := range j.Campaigns {
		convictions = j.renew(c, tick, convictions)
	}
	j.Campaigns = slices.DeleteFunc(j.Campaigns, func(c *campaign) bool { return tick-c.Seen > horizons[c.Harm] || tick < c.Began })
	return convictions
}

// try charges a cluster route by route, then what is left by section, then as a whole.
func (j *Judge) try(harm measure.Harm, cluster []*member, tick int64, convictions []Conviction) []Conviction {
	for level := measure.OneRoute; level < measure.NumLevels && len(cluster) >= minGroup; level++ {
		var groups []group
		groups, cluster = j.sorter.split(harm, level, cluster)
		for i := range groups {
			if c, guilty := j.charge(&groups[i], tick); guilty {
				convictions = j.convict(&groups[i], c, tick, convictions)
			} else {
				cluster = append(cluster, groups[i].members...)
			}
		}
	}
	return convictions
}

func (j *Judge) convict(g *group, charged charge, tick int64, convictions []Conviction) []Conviction {
	c := j.campaignOn(g.harm, g.key)
	isNew := c == nil
	if isNew {
		if len(j.Campaigns) >= maxCampaigns {
			j.dropLeastCampaign()
		}
		id := xxh3.HashString(fmt.Sprint(j.site, g.harm, g.level, j.Routes.publicName(g.key), tick))
		c = &campaign{ID: fmt.Sprintf("%08x", uint32(id)), Harm: g.harm, Key: g.key, Cell: g.cell(), Began: g.began(), Found: tick, Slow: true}
		j.Campaigns = append(j.Campaigns, c)
	}
	c.Seen, c.Slow = tick, c.Slow && charged.slow
	if !charged.slow {
		j.noteIncident(tick)
	}
	for _, m := range g.members {
		if m.Campaign != c.ID {
			m.Campaign = c.ID
			c.Members++
			j.Training.withdraw(m.Key)
		}
	}
	c.Evidence = j.describe(c, g, charged, tick)

	convictions, byNetwork := j.reportNetworks(c, g, tick, convictions)
	if c.Traits == (schemas.Traits{}) && !byNetwork {
		if c.Traits, c.Rate = j.traitsFor(c, g, charged, tick); isNew || c.Traits != (schemas.Traits{}) {
			convictions = append(convictions, j.report(c, tick))
		}
	}
	if byNetwork || g.harm == measure.Loading && charged.name != "reload" && charged.usual >= 1 {
		// Honest strangers fall into this cluster too, such as readers with warm caches.
		charged.minActs *= 2
	}
	for _, m := range g.members {
		if !m.Reported && !m.Shared && !m.Cleared && m.answersFor(charged) {
			m.Reported = true
			convictions = append(convictions, j.reportMember(c, m, tick))
		}
	}
	return convictions
}

// dropLeastCampaign makes room, so that a few decoys cannot keep a real campaign out. Its decisions run their course.
func (j *Judge) dropLeastCampaign() {
	least := slices.MinFunc(j.Campaigns, func(a, b *campaign) int { return cmp.Or(cmp.Compare(a.Rate, b.Rate), cmp.Compare(a.Seen, b.Seen)) })
	j.Campaigns = slices.DeleteFunc(j.Campaigns, func(c *campaign) bool { return c == least })
}

// answersFor reports whether a member has done enough for a decision of its own.
// A person can reload a slow page a few times before its assets get going.
func (m *member) answersFor(charged charge) bool {
	const impatientSeconds = 5
	if m.Harm == measure.Fruitless && isOlder(m) {
		charged.minActs += olderTries
	}
	if m.Harm == measure.Hammering && (pace(m) < charged.minPace || m.Roams && !charged.roams || charged.sparesTimers && keepsTime(m)) {
		return false
	}
	if charged.races && (!m.Bare || m.Repeats) {
		return false
	}
	if charged.name == "reload" {
		lags := m.Run.Gaps > 0 && pace(m) < charged.minPace && m.Reloads < 2*charged.minActs
		if lags || m.Reloads+roundingSlack < charged.minActs-1 {
			return false
		}
	}
	if m.Harm == measure.Loading && m.Last-m.First < impatientSeconds && !m.Churns {
		return m.Acts >= 2*charged.minActs
	}
	return m.Acts+roundingSlack >= charged.minActs
}

// renew reports a campaign again while its traits go on stopping requests, and drops them once that dwindles.
func (j *Judge) renew(c *campaign, tick int64, convictions []Conviction) []Conviction {
	// A quarter of the campaign's age is also a quarter of its decision's length.
	elapsed, period := tick-c.Reported, min(max((c.Reported-c.Began)/4, minRenewalSeconds), maxRenewalSeconds)
	if c.Traits == (schemas.Traits{}) {
		return convictions
	}
	if honest, all := j.bystanders(c, tick); !c.Slow && honest >= minBystanders+all/bystanderShare {
		return append(convictions, j.withdraw(c, honest, all, tick))
	}
	if elapsed < period {
		return convictions
	}
	perMinute := 60 * float32(c.Hits) / float32(elapsed)
	const dwindledBy, idlePeriods = 5, 3
	if c.Hits > 0 && (c.Slow || perMinute >= 60*c.Rate/dwindledBy && perMinute >= precision/2*j.ordinaryPerMinute(c, c.Traits.Browser, tick)) {
		// A slow campaign's few hits could all be innocent, so only new members keep it alive.
		if !c.Slow {
			c.Seen = tick
			j.noteIncident(tick)
		}
		return append(convictions, j.report(c, tick))
	}
	if elapsed >= idlePeriods*period {
		c.Traits, c.Reported = schemas.Traits{}, tick
	}
	return convictions
}

// withdraw ends the decisions on a campaign's traits. Its members are then stopped one by one.
func (j *Judge) withdraw(c *campaign, honest, all float32, tick int64) Conviction {
	c.Traits = schemas.Traits{}
	conviction := j.report(c, tick)
	conviction.Withdraws = true
	conviction.Summary = fmt.Sprintf("About %s of the %s requests a minute with the campaign's traits now come from honest strangers.", number(honest), number(max(all, honest)))
	return conviction
}
