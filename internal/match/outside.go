package match

import "github.com/levee/levee/schemas"

// CrowdRule gives a rule that no table holds, for a step against many senders who are each counted alone.
func CrowdRule(id, name string, action schemas.Action) *Rule {
	return &Rule{ID: id, Action: action, terms: &terms{rule: name, subject: schemas.Subject{Kind: schemas.KindCampaign}}}
}

// Spared reports whether a person has spared the sender from all that is not about its own conduct.
func (r *Ruling) Spared() bool { return r.spared }
