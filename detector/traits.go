package detector

import (
	"time"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// precision is how many abusive requests a decision on traits must stop for each ordinary one that it would hit.
const precision = 200

// traitsFor gives the traits that cover a campaign's new addresses, and the rate of the requests that they would stop.
// It gives none where too many ordinary strangers have the same traits; members are then stopped one by one.
func (j *Judge) traitsFor(c *campaign, g *group, charged charge, tick int64) (traits schemas.Traits, perSecond float32) {
	if g.harm == measure.Stalling || g.harm == measure.Overusing || g.harm == measure.Probing && g.level == measure.WholeSite {
		return traits, 0
	}
	traits = schemas.Traits{
		Route: g.route(), Strangers: true, Browser: g.cell()&measure.AsBrowser != 0,
		Method:         shared(g, func(m *member) string { return m.Act.Method }),
		Agent:          shared(g, func(m *member) string { return m.Act.Agent }),
		TLSFingerprint: shared(g, func(m *member) string { return m.Act.TLSFingerprint }),
		MessageType:    shared(g, func(m *member) string { return m.Act.MessageType }),
		Query:          presence(g.cell()&measure.WithQuery != 0), Referer: presence(g.cell()&measure.WithReferer != 0),
	}
	if max(len(traits.Method), len(traits.Agent), len(traits.TLSFingerprint), len(traits.MessageType)) > maxTraitBytes {
		return schemas.Traits{}, 0
	}
	if g.count(func(m *member) bool { return m.Established }) > g.size()/2 {
		// These members know how to become established, so only older standing can spare anyone.
		traits.KnownBefore = time.Unix(c.Began-horizons[measure.Loading], 0).UTC()
	}
	if charged.slow {
		perSecond = g.size() / float32(max(tick-g.began(), 1))
		section := j.Routes.at(g.members[0].Act.Routes[measure.OneSection], tick-1, j.inIncident(tick))
		return slowTraits(traits, g, section.Baseline[measure.RouteVisitors] > 60*perSecond/10), perSecond
	}
	ordinary := j.ordinaryPerMinute(c, traits.Browser, tick)
	if !j.Routes.settled(tick) && g.level == measure.WholeSite || charged.perMinute < precision*ordinary || !keepsRecruiting(g, tick) {
		return schemas.Traits{}, 0
	}
	// Where traits would hit anyone at all, first see whether stopping the members one by one is enough.
	const patienceSeconds, recruitSeconds = 30, 10
	recruits := g.count(func(m *member) bool { return tick-m.First <= recruitSeconds }) * 60 / recruitSeconds
	if ordinary >= 2 && (tick-c.Found < patienceSeconds || recruits < precision/2*ordinary) {
		return schemas.Traits{}, 0
	}
	return traits, charged.perMinute / 60
}

// ordinaryPerMinute estimates the honest strangers who have a campaign's traits: the usual ones, and any crowd now arriving.
func (j *Judge) ordinaryPerMinute(c *campaign, onlyBrowsers bool, tick int64) float32 {
	r := j.Routes.at(c.Key, tick-1, j.inIncident(tick))
	ordinary := r.Baseline[c.Cell]
	if !onlyBrowsers {
		ordinary += r.Baseline[c.Cell|measure.AsBrowser]
	}
	return ordinary + r.extraVisitors()
}

// keepsRecruiting reports whether new addresses come fast enough that stopping members one by one would lag.
func keepsRecruiting(g *group, tick int64) bool {
	const seconds, least = 30, 12
	return g.count(func(m *member) bool { return tick-m.First <= seconds }) >= least
}

// slowTraits gives the traits of a slow campaign. With no surge to measure precision by, it takes a shared agent or
// fingerprint. Each address comes only once or twice, so they cover the way to the form too, unless visitors arrive that way.
func slowTraits(traits schemas.Traits, g *group, visited bool) schemas.Traits {
	if traits.Agent == "" && traits.TLSFingerprint == "" {
		return schemas.Traits{}
	}
	entry := shared(g, func(m *member) string { return classify.Section(m.Entry.Path) })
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
