package review

import (
	"slices"
	"strings"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/schemas"
)

// search is what a person has typed, once it is understood. At most one field is set.
type search struct {
	Subject schemas.Subject `json:",omitzero"`
	Hash    schemas.Digest  `json:",omitzero"`
	ID      string          `json:",omitempty"`
	Words   string          `json:",omitempty"`
}

func (q *inquiry) understand(text string) search {
	var hash schemas.Digest
	if hash.UnmarshalText([]byte(text)) == nil {
		return search{Hash: hash}
	}
	target, err := admin.ParseTarget(text)
	if err == nil && target.Reference != "" {
		// Many a word looks like a reference.
		var explanation admin.Explanation
		explanation, err = q.Explain(q.ctx, target)
		target.Subject = explanation.Subject
	}
	if err != nil {
		return search{Words: text}
	}
	return search{Subject: target.Subject, Hash: target.Hash, ID: target.ID}
}

func (s *search) finds(d *schemas.Decision, keys *audit.Keys) bool {
	switch {
	case s.Subject.Kind != "":
		return actions.Within(d.Subject, s.Subject) || actions.Within(s.Subject, d.Subject) || s.Subject.Kind == schemas.KindCampaign && s.Subject.ID == d.Campaign
	case s.Hash != schemas.Digest{}:
		return slices.Contains(keys.Digests(d.Subject), s.Hash)
	case s.ID != "":
		return d.ID == s.ID
	case s.Words == "":
		return true
	}
	words := strings.ToLower(s.Words)
	holds := func(text string) bool { return strings.Contains(strings.ToLower(text), words) }
	return holds(d.Rule) || holds(d.Guard) || holds(d.Author) || holds(d.Summary) || slices.ContainsFunc(d.Routes, holds) || holds(d.Subject.String())
}

// narrow has a filter match what was searched for, as far as redacted records can tell.
func (s *search) narrow(filter *audit.Filter, keys *audit.Keys) {
	filter.Decision, filter.Text = s.ID, s.Words
	switch network := networkOf(s.Subject); {
	case s.Hash != schemas.Digest{}:
		filter.Identities = []schemas.Digest{s.Hash}
	case s.Subject.Kind == "":
	case s.Subject.Kind == schemas.KindCampaign:
		filter.Campaigns = []string{s.Subject.ID}
	case network.String() == s.Subject.String():
		filter.Network = network
	default:
		filter.Identities = keys.Digests(s.Subject)
	}
}

func actionsNamed(name string) []schemas.Action {
	var action schemas.Action
	if action.UnmarshalText([]byte(name)) != nil {
		return nil
	}
	return []schemas.Action{action}
}
