package enforcer

import (
	"errors"
	"time"

	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

func (g controls) Rehearse(e *schemas.Event, at time.Time, met schemas.Action) backstage.Rehearsal {
	p := g.policy.Load()
	site := p.siteOf(e.Site)
	result := backstage.Rehearsal{Site: site.name}
	if met = min(met, site.ceiling); len(site.quotas) == 0 || met > schemas.Limit || !e.Client.IsValid() || p.exemptions.OfEvent(e) != "" {
		return result
	}
	q := request{policy: p, site: site, now: at, event: *e}
	if !e.Authenticated {
		q.event.User, q.event.Device, q.event.Tenant, q.event.Tier = "", "", "", ""
	}
	q.tier = p.identity.tierOf(&q.event)
	m := match.Request{Event: &q.event, Site: site.name, At: at}
	var room [4]limit.Check
	checks, personal := g.appendQuotas(room[:0], &q, &m)
	if met == schemas.Limit {
		halve(checks, personal)
	}
	count := g.limiter.Allow(at, checks...)
	if count.Allowed {
		result.Alerted = site.alerts && g.overAlert(&q, &m) != nil || count.WouldRefuse
		return result
	}
	for i := range site.quotas {
		if check, fits := site.quotas[i].claim(&q, &m); fits && check.Key == checks[count.Index].Key {
			result.RefusedBy = site.quotas[i].Name
		}
	}
	return result
}

func (g controls) RehearseMessage(sender *schemas.Event, text []byte) (messageType string, err error) {
	rules := g.policy.Load().sockets
	if rules == nil {
		return "", errors.New("the policy guards no WebSocket")
	}
	reading, unreadable := rules.dialect.Read(text, false)
	m := messageFrom(sender, sender.Site)
	m.Type, m.Data = rules.typeOf(reading.Type).name, reading.Body
	return m.Type, rules.examine(m, unreadable)
}
