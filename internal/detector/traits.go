package detector

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

const (
	// precision is how many abusive requests a decision on traits must stop for each ordinary one that it would hit.
	precision = 200
	// Traits are withdrawn once one in bystanderShare of their requests is honest, beyond minBystanders a minute.
	bystanderShare, minBystanders = 10, 10
	// rareFingerprint is a share of strangers. All users of one browser have the same fingerprint, whatever its release.
	rareFingerprint = 0.05
)

// traitsFor gives the traits that cover a campaign's new addresses, and the rate of the requests that they would stop.
// It gives none where too many ordinary strangers have the same traits; members are then stopped one by one.
func (j *Judge) traitsFor(c *campaign, g *group, charged charge, tick int64) (traits schemas.Traits, perSecond float32) {
	if g.harm == measure.Stalling || g.harm == measure.Overusing || g.harm == measure.Probing && g.level == measure.WholeSite {
		return traits, 0
	}
	traits = schemas.Traits{
		Route: g.route(), Strangers: true, Browser: g.cell()&measure.AsBrowser != 0,
		Method:         consensus(g, func(m *member) string { return m.Act.Method }),
		Agent:          consensus(g, agentOf),
		TLSFingerprint: consensus(g, func(m *member) string { return m.Act.TLSFingerprint }),
		MessageType:    consensus(g, func(m *member) string { return m.Act.MessageType }),
		Query:          presence(g.cell()&measure.WithQuery != 0), Referer: presence(g.cell()&measure.WithReferer != 0),
	}
	if max(len(traits.Method), len(traits.Agent), len(traits.TLSFingerprint), len(traits.MessageType)) > maxTraitBytes {
		return schemas.Traits{}, 0
	}
	// Such traits would cover every preview and feed reader, and those cannot solve a challenge.
	anyProgram := !traits.Browser && traits.Agent == "" && traits.TLSFingerprint == ""
	if anyProgram && g.harm == measure.Sweeping && g.median(acts) >= charged.minActs {
		return schemas.Traits{}, 0
	}
	if g.count(func(m *member) bool { return m.Established }) > g.size()/2 {
		// These members know how to become established, so only older standing can spare anyone.
		traits.KnownBefore = time.Unix(c.Began-horizons[measure.Loading], 0).UTC()
	}
	if g.harm == measure.Fruitless {
		return j.journeyTraits(c, g, charged, traits, tick)
	}
	if charged.slow {
		perSecond = g.size() / float32(max(tick-g.began(), 1))
		section := j.Routes.at(g.members[0].Act.Routes[measure.OneSection], tick-1, j.inIncident(tick))
		if traits.Agent == "" && j.fingerprintShare(traits.TLSFingerprint, tick) > rareFingerprint {
			return schemas.Traits{}, perSecond
		}
		return slowTraits(traits, g, section.Baseline[measure.RouteVisitors] > 60*perSecond/10), perSecond
	}
	j.weighTraits(c, g, traits)
	ordinary := j.ordinaryPerMinute(c, traits.Browser, tick)
	if classify.Path(g.members[0].Act.Path) == classify.Asset {
		// Routes do not count assets, which every new visitor loads.
		ordinary += c.AgentShare * j.Routes.at(measure.SiteRoute, tick-1, j.inIncident(tick)).Recent[measure.RouteVisitors]
	}
	if !j.Routes.settled(tick) && g.level == measure.WholeSite || charged.perMinute < precision*ordinary {
		return schemas.Traits{}, 0
	}
	if g.members[0].isWatched() {
		// That took patience enough, and the pool has had no room for recruits.
		return traits, charged.perMinute / 60
	}
	// Where traits would hit anyone at all, first see whether stopping the members one by one is enough.
	const patienceSeconds, recruitSeconds = 30, 10
	recruits := g.recruits(tick, recruitSeconds) * 60 / recruitSeconds
	popular := c.PathShare < 1 && c.AgentShare*j.Routes.at(c.Key, tick-1, j.inIncident(tick)).Baseline[c.Cell] >= 2
	// A young site may have ordinary strangers of whom it has not learned yet, so only a heavy flood cannot wait.
	const unlearnedPerMinute = 20
	mayHit := ordinary >= 2 || popular || !j.Routes.settled(tick) && charged.perMinute < precision*unlearnedPerMinute
	if !keepsRecruiting(g, tick) || mayHit && (tick-c.Found < patienceSeconds || recruits < precision/2*ordinary) {
		return schemas.Traits{}, 0
	}
	return traits, charged.perMinute / 60
}

// weighTraits notes how common a campaign's agent, fingerprint and path were before it began.
func (j *Judge) weighTraits(c *campaign, g *group, traits schemas.Traits) {
	first := slices.MinFunc(g.members, func(a, b *member) int { return cmp.Compare(a.First, b.First) }).First
	before := max(min(first, c.Began-watchSeconds), c.Began-60*settledMinutes)
	c.AgentShare, c.PathShare = 1, 1
	if i := slices.IndexFunc(g.members, func(m *member) bool { return m.Act.Agent == traits.Agent }); traits.Agent != "" {
		c.AgentShare = j.Strangers.share(before, func(r sampledRequest) bool { return r.Agent == g.members[i].Act.AgentHash })
	}
	c.AgentShare = min(c.AgentShare, j.fingerprintShare(traits.TLSFingerprint, before))
	if path := hashPath(traits.Route); !strings.Contains(traits.Route, "*") {
		c.PathShare = j.Strangers.share(before, func(r sampledRequest) bool { return r.Path == path })
	}
}

// fingerprintShare counts requests without a fingerprint as having this one, since the gateway may only just have begun to log it.
func (j *Judge) fingerprintShare(fingerprint string, before int64) float32 {
	hash := measure.HashFingerprint(fingerprint)
	if hash == 0 {
		return 1
	}
	return j.Strangers.share(before, func(r sampledRequest) bool { return r.Fingerprint == hash || r.Fingerprint == 0 })
}

// ordinaryPerMinute estimates the honest strangers who have a campaign's traits: the usual ones, and any crowd now arriving.
func (j *Judge) ordinaryPerMinute(c *campaign, onlyBrowsers bool, tick int64) float32 {
	frozen := j.inIncident(tick)
	r, site := j.Routes.at(c.Key, tick-1, frozen), j.Routes.at(measure.SiteRoute, tick-1, frozen)
	usual := r.Baseline[c.Cell]
	if !onlyBrowsers {
		usual += r.Baseline[c.Cell|measure.AsBrowser]
	}
	honest, _ := j.bystanders(c, tick)
	return min(usual, min(c.AgentShare, c.PathShare)*site.Baseline.strangers(anyCell)) + honest
}

func anyCell(measure.Cell) bool { return true }

// bystanders estimates the last minute's requests with a campaign's traits that are neither its own nor usual, and gives all of them.
func (j *Judge) bystanders(c *campaign, tick int64) (honest, all float32) {
	r := j.Routes.at(c.Key, tick-1, j.inIncident(tick))
	honest, all = c.AgentShare*r.extraVisitors(), r.Recent[c.Cell]
	harmful, _, _ := pressure(c.Harm, c.Cell, r)
	// A few guesses and probes succeed.
	others := all - 1.05*harmful - 2*r.Baseline[c.Cell] - 2
	switch {
	case c.Harm == measure.Guessing, c.Harm == measure.Probing:
		honest = max(honest, others)
	case c.Harm == measure.Sweeping:
		// Most readers do not show it within a minute.
		honest = max(honest, all*min(5*c.ReaderShare, 1))
	case c.Harm == measure.Hammering && c.AgentShare > 0.01 && (c.Cell&measure.AsBrowser == 0 || !j.model.Habits.ExpectsAssets()):
		honest = max(honest, others)
	}
	return honest, all + r.Recent[measure.RouteSuspects]
}

// keepsRecruiting reports whether new addresses come fast enough that stopping members one by one would lag.
func keepsRecruiting(g *group, tick int64) bool {
	const seconds, least = 30, 12
	return g.recruits(tick, seconds) >= least
}

// slowTraits gives the traits of a slow campaign. With no surge to measure precision by, it takes a shared agent or
// a rare fingerprint. Each address comes only once or twice, so they cover the way to the form too, unless visitors arrive that way.
func slowTraits(traits schemas.Traits, g *group, visited bool) schemas.Traits {
	entry := consensus(g, func(m *member) string { return classify.Section(m.Entry.Path) })
	if section := classify.Section(g.members[0].Act.Path); entry == section && section != "/" && !visited {
		traits.Route, traits.Method, traits.Query, traits.Referer = section, "", "", ""
	}
	return traits
}

func presence(present bool) schemas.Presence {
	if present {
		return schemas.Present
	}
	return schemas.Absent
}
