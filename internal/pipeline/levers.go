package pipeline

import (
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

const (
	// undoRoom is how many subjects one call undoes, which bounds the wait of events and the rows that wait for the disk.
	undoRoom = 8000
	// networkCost is what a network takes of that room, since clearing its evidence means walking every shard.
	networkCost = 200
)

// SetPause tells the court of an order to pause or to resume. Tell it again when a pause has run out.
func (c *Court) SetPause(order control.Pause, now time.Time) {
	if c.ladder.SetPause(order, now) {
		// Abuse that was only observed is reported again with its next request.
		c.shards.reopen()
	}
}

// ChallengeRoute challenges the requests that have some traits, on a person's word.
func (c *Court) ChallengeRoute(order actions.Order, traits schemas.Traits) (schemas.Decision, error) {
	if err := c.checkSite(&order); err != nil {
		return schemas.Decision{}, err
	}
	return c.ladder.ChallengeRoute(order, traits)
}

// RaiseBudget gives a site, or each site, a ban budget for a while, and describes those sites. With 0 the config's holds again.
func (c *Court) RaiseBudget(order actions.Order, bans int) (sites []SiteStats, err error) {
	if err := c.checkSite(&order); err != nil {
		return nil, err
	}
	for _, site := range c.sites {
		if order.Site != schemas.AllSites && order.Site != site.name {
			continue
		}
		one := order
		one.Site = site.name
		if err := c.ladder.RaiseBudget(one, bans); err != nil {
			return nil, err
		}
		sites = append(sites, c.describeSite(site, order.At))
	}
	// Whoever was only challenged for want of budget, and goes on, is judged again.
	c.shards.reopen()
	return sites, nil
}

// PlanUndo gives all that an undo would take back, and changes nothing.
func (c *Court) PlanUndo(undo actions.Undo) ([]*actions.Undoing, error) {
	if err := c.checkSite(&undo.Order); err != nil {
		return nil, err
	}
	return c.ladder.PlanUndo(&undo), nil
}

// Undo lifts decisions, takes back their strikes and clears their evidence. Unlike a pardon it vouches for nobody.
// It does a bounded part, so call it until there is no more.
func (c *Court) Undo(undo actions.Undo) (done []*actions.Undoing, more bool, err error) {
	plan, err := c.PlanUndo(undo)
	if err != nil {
		return nil, false, err
	}
	undo.At = c.afterAllEvents(undo.At)
	var cleared []store.Standing
	for room := undoRoom; room > 0 && len(done) < len(plan); room-- {
		u := plan[len(done)]
		c.ladder.Undo(&undo, u)
		if done = plan[:len(done)+1]; u.Automatic() {
			cleared = append(cleared, store.Standing{Site: u.Site, Subject: u.Subject, AmendedAt: undo.At})
		}
		if u.Subject.Kind == schemas.KindNetwork {
			room -= networkCost
		}
	}
	c.clearEvidence(cleared)
	return done, len(done) < len(plan), nil
}

// clearEvidence clears what is held against each standing's subject, up to the time of its undo.
func (c *Court) clearEvidence(undone []store.Standing) {
	for index, site := range c.sites {
		subjects := map[schemas.Subject]bool{}
		for i := range undone {
			standing := &undone[i]
			if standing.Site != site.name || standing.Subject == (schemas.Subject{}) {
				continue
			}
			until, affected := standing.AmendedAt.Add(pardonGrace).Unix(), []schemas.Subject{standing.Subject}
			if standing.Subject.Kind == schemas.KindCampaign {
				affected = site.judge.EndCampaign(standing.Subject.ID, until)
			}
			for _, subject := range affected {
				subjects[subject] = true
				c.notePardon(index, subject)
				c.shards.clear(index, subject, until)
			}
		}
		if len(subjects) > 0 {
			site.judge.Forget(func(member schemas.Subject) bool { return subjects[member] })
		}
	}
}

func (c *counter) clear(site int, subject schemas.Subject, until int64) {
	c.forget(site, subject, until)
	if _, known := c.set.Visitors.Since(c.hosts.names[site], subject); known || !isSender(subject) {
		return
	}
	// Its finding took it off the list of visitors, and only becoming established anew puts it back.
	key := measure.KeyOf(site, subject, c.seed)
	if s := c.shards[key.Shard(NumShards)].Find(key); s != nil {
		s.Established = false
	}
}

func (a *adviser) clear(site int, subject schemas.Subject, until int64) {
	a.tellOf(subject, Advice{Clear: &mention{site, subject, until}})
}
