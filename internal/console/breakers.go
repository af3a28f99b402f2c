package console

import (
	"slices"
	"strings"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/breakerstore"
	"github.com/levee/levee/internal/chart"
	"github.com/levee/levee/internal/control"
)

// BreakerTone colours a breaker's state.
func (p *leversPage) BreakerTone(b admin.Breaker) chart.Tone {
	switch {
	case b.Unused:
		return chart.Accent
	case b.State == control.BreakerOpen:
		return chart.Ban
	case b.State != control.BreakerClosed || b.Forced != nil:
		return chart.Challenge
	}
	return chart.Good
}

// trippedBreakers has a sentence for each breaker that holds requests back.
func trippedBreakers(breakers []admin.Breaker) (lines []string) {
	for _, b := range breakers {
		if b.State != control.BreakerClosed && !b.Unused {
			lines = append(lines, "The breaker "+b.Name+" is "+b.Standing()+".")
		}
	}
	return lines
}

// PickBreaker offers each breaker by its name.
func (p *leversPage) PickBreaker() picker {
	var pairs []string
	for _, b := range p.Status.Breakers {
		pairs = append(pairs, b.Name, b.Name)
	}
	return p.Pick("name", "Breaker", "", pairs...)
}

func orderBreaker(v *visit) (receipt, error) {
	verb, order := admin.BreakerVerb(v.field("verb")), admin.BreakerOrder{Name: v.field("name"), Reason: v.field("reason"), Author: v.operator.Name}
	// The three orders share one form.
	if verb != admin.ResetBreaker {
		order.For = v.field("for")
	}
	if _, err := order.Check(verb); err != nil {
		return receipt{}, err
	}
	done, err := v.api.OrderBreaker(v.r.Context(), verb, order)
	r := receipt{Tone: chart.Good, Title: strings.TrimSuffix(breakerstore.Describe(&done.Order), "."), Notes: slices.Concat(done.Problems, done.Notes)}
	if done.Shared {
		r.Notes = append(r.Notes, "It is in Redis, so the gates that share it follow within a second.")
	}
	if len(done.Problems)+len(done.Notes) > 0 {
		r.Tone = chart.Challenge
	}
	return r, err
}
