package pipeline

import (
	"fmt"
	"slices"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

// pardonGrace covers the refusals that were on their way into the log when a pardon was given.
const pardonGrace = 2 * time.Second

func (c *Court) checkSite(order *actions.Order) error {
	if order.Site == "" {
		order.Site = schemas.AllSites
	}
	if names := c.settings.SiteNames(); order.Site != schemas.AllSites && !slices.Contains(names, order.Site) {
		return fmt.Errorf("%w: there is no site %.80q; the sites are %q", actions.ErrRefused, order.Site, names)
	}
	return nil
}

// Ban bans a subject on a person's word. An order without a site holds on all.
func (c *Court) Ban(order actions.Order) (schemas.Decision, error) {
	if err := c.checkSite(&order); err != nil {
		return schemas.Decision{}, err
	}
	if prefix := order.Subject.Prefix; prefix.IsValid() && cdnEdges().OverlapsPrefix(prefix) {
		return schemas.Decision{}, fmt.Errorf("%w: %s overlaps a CDN's edges, so a ban would hit everyone behind them", actions.ErrRefused, order.Subject)
	}
	return c.ladder.Ban(order)
}

// Allow exempts a subject for a while, and pardons it.
func (c *Court) Allow(order actions.Order) (schemas.Decision, error) {
	if err := c.checkSite(&order); err != nil {
		return schemas.Decision{}, err
	}
	decision, err := c.ladder.Allow(order)
	if err == nil {
		c.pardon(order)
	}
	return decision, err
}

// Pardon lifts the decisions on a subject, clears its strikes and evidence, and gives what it lifted.
// A network takes all within it along, and a campaign its members.
func (c *Court) Pardon(order actions.Order) ([]schemas.Decision, error) {
	if err := c.checkSite(&order); err != nil {
		return nil, err
	}
	return c.pardon(order), nil
}

// minSpare outlasts the renewals of most campaigns' decisions.
const minSpare = 24 * time.Hour

// Spare lets an address pass the decisions on campaigns and on the networks that hold it, for a day or until the last
// of them ends. It gives nil if none is in force, or if a person's allow already does more.
func (c *Court) Spare(order actions.Order) (*schemas.Decision, error) {
	if err := c.checkSite(&order); err != nil || c.ladder.Exempts(order.Site, order.Subject, order.At) == match.GuardAllowlist {
		return nil, err
	}
	for d := range c.set.All() {
		couldMeet := d.Subject.Kind == schemas.KindCampaign || d.Subject.Kind == schemas.KindNetwork && actions.Within(order.Subject, d.Subject)
		if couldMeet && d.Action != schemas.Allow && d.Expires.After(order.At) {
			order.For = max(order.For, minSpare, d.Expires.Sub(order.At))
		}
	}
	if order.For == 0 {
		return nil, nil
	}
	decision, err := c.ladder.Spare(order)
	return &decision, err
}

// Revoke takes back an exemption, a person's ban on a network or a route's challenge. It reports false for the id of any other decision.
func (c *Court) Revoke(id string, order actions.Order) bool { return c.ladder.Revoke(id, order) }

func (c *Court) pardon(order actions.Order) []schemas.Decision {
	order.At = c.afterAllEvents(order.At)
	lifted := c.ladder.Pardon(order)
	c.forget(order.Site, order.Subject, order.At)
	c.notePardons(lifted)
	if order.Subject.Kind == schemas.KindCampaign {
		for i := range lifted {
			c.forget(order.Site, lifted[i].Subject, order.At)
		}
	}
	return lifted
}

// forget clears the evidence on a subject up to a time.
func (c *Court) forget(siteName string, subject schemas.Subject, at time.Time) {
	until := at.Add(pardonGrace).Unix()
	for index, site := range c.sites {
		if siteName != schemas.AllSites && siteName != site.name {
			continue
		}
		for _, judge := range site.judges() {
			judge.Forget(func(member schemas.Subject) bool { return actions.Within(member, subject) })
			if subject.Kind == schemas.KindCampaign {
				judge.ForgetCampaign(subject.ID, until)
			}
		}
		c.notePardon(index, subject)
		vouchFor(c.set, site.name, subject)
		c.shards.forget(index, subject, until)
	}
}

// vouchFor has decisions on strangers pass by a sender that a person has pardoned.
func vouchFor(set *match.Set, site string, subject schemas.Subject) {
	if isSender(subject) {
		set.Visitors.Remove(site, subject)
		set.Visitors.Add(site, subject, time.Unix(0, 0))
	}
}
