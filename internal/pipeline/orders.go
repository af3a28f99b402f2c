package pipeline

import (
	"fmt"
	"slices"
	"time"

	"github.com/levee/levee/actions"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// pardonGrace covers the refusals that were on their way into the log when a pardon was given.
const pardonGrace = 2 * time.Second

func (c *Core) checkSite(order *actions.Order) error {
	if order.Site == "" {
		order.Site = schemas.AllSites
	}
	if names := c.sites.names(); order.Site != schemas.AllSites && !slices.Contains(names, order.Site) {
		return fmt.Errorf("%w: there is no site %.80q; the sites are %q", actions.ErrRefused, order.Site, names)
	}
	return nil
}

// Ban bans a subject on a person's word. An order without a site holds on all.
func (c *Core) Ban(order actions.Order) (schemas.Decision, error) {
	if err := c.checkSite(&order); err != nil {
		return schemas.Decision{}, err
	}
	if prefix := order.Subject.Prefix; prefix.IsValid() && cdnEdges().OverlapsPrefix(prefix) {
		return schemas.Decision{}, fmt.Errorf("%w: %s overlaps a CDN's edges, so a ban would hit everyone behind them", actions.ErrRefused, order.Subject)
	}
	return c.ladder.Ban(order)
}

// Allow exempts a subject for a while, and pardons it.
func (c *Core) Allow(order actions.Order) (schemas.Decision, error) {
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
func (c *Core) Pardon(order actions.Order) ([]schemas.Decision, error) {
	if err := c.checkSite(&order); err != nil {
		return nil, err
	}
	return c.pardon(order), nil
}

// Revoke takes back an exemption, or a person's ban on a network. It reports false for the id of any other decision.
func (c *Core) Revoke(id string, order actions.Order) bool { return c.ladder.Revoke(id, order) }

func (c *Core) pardon(order actions.Order) []schemas.Decision {
	// A gateway's clock may run ahead of this host's.
	if c.clock.Latest.After(order.At) {
		order.At = c.clock.Latest
	}
	lifted := c.ladder.Pardon(order)
	c.forget(order.Site, order.Subject, order.At)
	if order.Subject.Kind == schemas.KindCampaign {
		for i := range lifted {
			c.forget(order.Site, lifted[i].Subject, order.At)
		}
	}
	return lifted
}

// forget clears the evidence on a subject up to a time.
func (c *Core) forget(siteName string, subject schemas.Subject, at time.Time) {
	until := at.Add(pardonGrace).Unix()
	for index, site := range c.sites.all {
		if siteName != schemas.AllSites && siteName != site.name {
			continue
		}
		site.judge.Forget(func(member schemas.Subject) bool { return actions.Within(member, subject) })
		key := measure.KeyOf(index, subject, c.seed)
		switch subject.Kind {
		case schemas.KindCampaign:
			site.judge.ForgetCampaign(subject.ID, until)
		case schemas.KindNetwork:
			for i := range c.shards {
				c.shards[i].ForgetNetwork(index, subject.Prefix, until)
			}
		case schemas.KindUser, schemas.KindDevice:
			c.shards[key.Shard(numShards)].ForgetIdentity(key, until)
		case schemas.KindAddress, schemas.KindHost:
			c.shards[key.Shard(numShards)].ForgetSender(key, until)
			// A person has vouched for it, so decisions on strangers pass it by.
			c.set.Visitors.Remove(site.name, subject)
			c.set.Visitors.Add(site.name, subject, time.Unix(0, 0))
		}
	}
}
