package detector

import (
	"fmt"
	"math"
	"time"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// MemberLead goes before a campaign's sentence in the finding on a member.
const MemberLead = "Took part in a campaign: "

// Conviction is a judge's finding on a campaign or one of its members.
type Conviction struct {
	schemas.Finding
	// Key is the member's, or zero for the campaign itself.
	Key measure.Key
	// Withdraws says that the decisions on the campaign's traits must end, for the reason in its summary.
	Withdraws bool
}

func (j *Judge) report(c *campaign, tick int64) Conviction {
	c.Reported, c.Hits = tick, 0
	f := j.finding(c, schemas.Subject{Kind: schemas.KindCampaign, ID: c.ID}, c.Began, tick)
	f.Traits = c.Traits
	return Conviction{Finding: f}
}

func (j *Judge) reportMember(c *campaign, m *member, tick int64) Conviction {
	f := j.finding(c, m.Subject, max(m.First, tick-horizons[measure.Loading]), tick)
	f.Rule, f.Summary = "campaign.member", MemberLead+f.Summary
	f.AgentFamily, f.Request.Example = classify.Family(m.Act.Agent), example(m.Act.Method, m.Act.MessageType, m.Act.Path)
	f.Traits = schemas.Traits{Route: classify.Route(m.Act.Path), Method: m.Act.Method, Agent: m.Act.Agent}
	f.VoidsPasses = m.OnPass
	return Conviction{Finding: f, Key: m.Key}
}

// reportNetworks stops the strangers of each network that holds many members, which spares everyone elsewhere.
// It reports whether that covers most of the group.
func (j *Judge) reportNetworks(c *campaign, g *group, tick int64, convictions []Conviction) ([]Conviction, bool) {
	const manyMembers = 8
	var networks census
	covered := 0
	for _, m := range g.members {
		if m.Subject.Kind != schemas.KindAddress || m.Established || m.Cleared {
			continue
		}
		count := networks.add(m.Network)
		if count == manyMembers {
			covered += manyMembers
		} else if count > manyMembers {
			covered++
		}
		if count != manyMembers || len(c.Networks) >= maxMembers || tick-c.Networks[m.Network] < repeatSeconds {
			continue
		}
		if c.Networks == nil {
			c.Networks = map[uint64]int64{}
		}
		c.Networks[m.Network] = tick
		f := j.finding(c, schemas.Subject{Kind: schemas.KindNetwork, Prefix: m.Key.Network().Prefix()}, tick, tick)
		f.Rule, f.Summary = "campaign.network", "Held many members of a campaign: "+f.Summary
		f.Traits = schemas.Traits{Strangers: true, Browser: g.cell()&measure.AsBrowser != 0}
		convictions = append(convictions, Conviction{Finding: f})
	}
	return convictions, float32(covered) >= g.size()/2
}

func (j *Judge) finding(c *campaign, subject schemas.Subject, since, tick int64) schemas.Finding {
	return schemas.Finding{
		Time: time.Unix(tick, 0).UTC(), Site: j.site, Subject: subject, Warrants: schemas.Challenge,
		Since: time.Unix(since, 0).UTC(), Shadow: j.settings.Mode == config.Shadow, PerMinute: j.model.softRate(), Evidence: c.Evidence,
	}
}

func (j *Judge) describe(c *campaign, g *group, charged charge, tick int64) schemas.Evidence {
	first := &g.members[0].Act
	evidence := schemas.Evidence{
		Detector: "campaign", Rule: "campaign." + charged.name, Campaign: c.ID, Members: c.Members,
		Score:       round(1-math.Exp(-float64(c.Members)/(2*minGroup)), 2),
		AgentFamily: agentFamily(g),
		Request:     schemas.Request{Example: example(first.Method, first.MessageType, g.route()), MessageType: clip(first.MessageType)},
	}
	if name := j.Routes.publicName(first.Routes[g.level:]...); name != "" {
		evidence.Routes = []string{name}
	}
	if charged.slow {
		evidence.Summary = fmt.Sprintf("%s addresses in %s %s; they claim to be browsers, but real ones load this site's assets.",
			number(g.size()), stretch(tick-g.began()), charged.what)
		evidence.Reasons = []schemas.Reason{{Feature: "share_loading_assets", Normal: round(float64(j.model.Habits.AssetShare), 2)}}
		return evidence
	}
	evidence.Summary = fmt.Sprintf("%s addresses %s, at about %s such requests a minute where %s is usual.",
		number(float32(c.Members)), charged.what, number(charged.perMinute), number(charged.usual))
	evidence.Reasons = []schemas.Reason{
		{Feature: "route_requests_per_minute", Seen: round(float64(charged.perMinute), 0), Normal: round(float64(charged.usual), 1)},
	}
	return evidence
}

func agentFamily(g *group) string {
	if agent := consensus(g, agentOf); agent != "" {
		return classify.Family(agent)
	}
	return "various"
}
