package actions

import (
	"errors"
	"fmt"
	"time"

	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

// The widest networks that a person may ban or allow. Anything wider is taken for a slip.
const minIPv4Bits, minIPv6Bits = 8, 24

// ErrRefused is wrapped by the error for an order that levee will not carry out.
var ErrRefused = errors.New("refused")

// Order is a person's instruction about a subject.
type Order struct {
	// Site is a site's name, or [schemas.AllSites].
	Site    string
	Subject schemas.Subject
	At      time.Time
	// For is the length of a ban or an exemption.
	For            time.Duration
	Author, Reason string
	// Only, if set, keeps a pardon from lifting the decisions that are narrowed to other traits than these.
	Only *schemas.Traits `json:",omitempty"`
}

func (o *Order) decision(action schemas.Action, rule string) schemas.Decision {
	return schemas.Decision{
		Site: o.Site, Subject: o.Subject, Action: action, Start: o.At.UTC(), Author: o.Author,
		Evidence: schemas.Evidence{Detector: "manual", Rule: rule, Summary: o.Reason},
	}
}

func (o *Order) isOn(site string) bool { return o.Site == schemas.AllSites || o.Site == site }

func (o *Order) check() error {
	prefix := o.Subject.Prefix
	switch {
	case o.Author == "":
		return fmt.Errorf("%w: it needs an author", ErrRefused)
	case o.For <= 0:
		return fmt.Errorf("%w: it needs a length, such as 10m", ErrRefused)
	case o.Subject.Kind == schemas.KindCampaign:
		return fmt.Errorf("%w: a campaign is known by traits that innocent people can share, so it can only be pardoned, or its known members confirmed", ErrRefused)
	case prefix.IsValid() && (prefix.Bits() < minIPv4Bits || prefix.Addr().Is6() && prefix.Bits() < minIPv6Bits):
		return fmt.Errorf("%w: %s is wider than /%d (IPv6: /%d)", ErrRefused, prefix, minIPv4Bits, minIPv6Bits)
	}
	return nil
}

// Ban bans a subject on a person's word, in place of any earlier order. It needs no evidence and no budget,
// but the allowlist, the proxies and the host's own addresses stay out of reach.
func (l *Ladder) Ban(order Order) (schemas.Decision, error) {
	if err := order.check(); err != nil {
		return schemas.Decision{}, err
	}
	if guard := l.Exempts(order.Site, order.Subject, order.At); guard != "" && guard != match.GuardCrawler {
		l.refusals[guard]++
		return schemas.Decision{}, fmt.Errorf("%w: %s is protected by the %s guard", ErrRefused, order.Subject, guard)
	}
	d := order.decision(schemas.Ban, "manual.ban")
	d.Observed = l.hardestCeiling(order.Site) < schemas.Ban
	l.EndWait(order.Site, order.Subject)
	return l.carryOut(d, &order), nil
}

// Allow exempts a subject for a while, in place of any earlier order.
func (l *Ladder) Allow(order Order) (schemas.Decision, error) {
	if err := order.check(); err != nil {
		return schemas.Decision{}, err
	}
	return l.carryOut(order.decision(schemas.Allow, "manual.allow"), &order), nil
}

// Spare keeps the decisions on networks and campaigns from meeting an address for a while, in place of any earlier order.
func (l *Ladder) Spare(order Order) (schemas.Decision, error) {
	if err := order.check(); err != nil {
		return schemas.Decision{}, err
	}
	if order.Subject.Kind != schemas.KindAddress {
		return schemas.Decision{}, fmt.Errorf("%w: only an address can be spared", ErrRefused)
	}
	d := order.decision(schemas.Allow, "manual.spare")
	d.Spares = true
	return l.carryOut(d, &order), nil
}

func (l *Ladder) carryOut(d schemas.Decision, order *Order) schemas.Decision {
	d.Expires = d.Start.Add(order.For)
	for held := range l.set.On(d.Subject) {
		if held.Author != "" && held.Site == d.Site {
			l.lift(held.ID)
		}
	}
	l.put(&d)
	return d
}

func (l *Ladder) hardestCeiling(site string) schemas.Action {
	ceiling := l.settings.Ceiling(site)
	if site == schemas.AllSites {
		for _, configured := range l.settings.Sites {
			ceiling = max(ceiling, l.settings.Ceiling(configured.Name))
		}
	}
	return ceiling
}

// setting is the audit's record of an order that has no subject.
func (o *Order) setting(rule, said string) schemas.Decision {
	d := o.decision(schemas.Allow, rule)
	if d.Summary = said; o.Reason != "" {
		d.Summary += " " + o.Reason
	}
	return d
}

// RuleChallenge is the rule of a person's challenge of a route.
const RuleChallenge = "manual.challenge"

// maxRouteChallenges bounds a list that every request is matched against.
const maxRouteChallenges = 32

// ChallengeRoute challenges the requests that have some traits, in place of any earlier order on the same route and method.
// Like every decision that goes by traits alone, it has a campaign for its subject.
func (l *Ladder) ChallengeRoute(order Order, traits schemas.Traits) (schemas.Decision, error) {
	if err := order.check(); err != nil {
		return schemas.Decision{}, err
	}
	digest := l.ids.digest(fmt.Appendf(nil, "route %q %q %q", order.Site, traits.Route, traits.Method))
	order.Subject = schemas.Subject{Kind: schemas.KindCampaign, ID: fmt.Sprintf("%.4x", digest)}
	others := 0
	for held := range l.set.All() {
		if held.Traits.Pattern && held.Subject != order.Subject && held.Expires.After(order.At) {
			others++
		}
	}
	if others >= maxRouteChallenges {
		return schemas.Decision{}, fmt.Errorf("%w: %d routes are challenged already; end one, or use a wider pattern", ErrRefused, others)
	}
	d := order.decision(schemas.Challenge, RuleChallenge)
	d.Traits, d.Routes, d.Observed = traits, []string{traits.Route}, l.hardestCeiling(order.Site) < schemas.Challenge
	return l.carryOut(d, &order), nil
}
