package pipeline

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

// MaxMembers bounds the subjects that one order bans, allows or labels.
const MaxMembers = 5000

// guardBeyond stands for [MaxMembers].
const guardBeyond = "too_many"

// ErrNoSuspect is wrapped by the error for the confirmation of a subject that levee holds nothing against.
var ErrNoSuspect = fmt.Errorf("%w: levee holds nothing against it", actions.ErrRefused)

// LeftOut is a subject that an order passed by, and the guard that saw to it.
type LeftOut struct {
	Subject schemas.Subject `json:"subject"`
	Guard   string          `json:"guard"`
}

// Roll is what an order did to each of its subjects.
type Roll struct {
	Made    []*schemas.Decision
	LeftOut []LeftOut
	Labels  int
}

// Judged picks the decisions that a person's verdict is about: for each subject and site, the hardest and then the
// latest of levee's own. A campaign's own comes first, and the rest oldest first.
func Judged(decisions []*schemas.Decision, site string) []*schemas.Decision {
	type place struct {
		site    string
		subject schemas.Subject
	}
	weight := func(d *schemas.Decision) schemas.Action {
		if d.Guard == actions.GuardWaiting {
			return schemas.Ban
		}
		return d.Action
	}
	picked := map[place]*schemas.Decision{}
	for _, d := range decisions {
		if d.Author != "" || d.Action == schemas.Allow || site != "" && site != schemas.AllSites && site != d.Site {
			continue
		}
		if best := picked[place{d.Site, d.Subject}]; best == nil || cmp.Or(cmp.Compare(weight(d), weight(best)), match.ByStart(d, best)) > 0 {
			picked[place{d.Site, d.Subject}] = d
		}
	}
	return inFront(slices.SortedFunc(maps.Values(picked), match.ByStart), func(d *schemas.Decision) bool { return d.Subject.Kind == schemas.KindCampaign })
}

// inFront gives the decisions that a test accepts, and then the others, each in their order.
func inFront(decisions []*schemas.Decision, accepts func(*schemas.Decision) bool) (front []*schemas.Decision) {
	var rest []*schemas.Decision
	for _, d := range decisions {
		if accepts(d) {
			front = append(front, d)
		} else {
			rest = append(rest, d)
		}
	}
	return append(front, rest...)
}

// Label records a person's verdict on some decisions, and gives the number of labels.
func (c *Court) Label(judged []*schemas.Decision, verdict schemas.Action, order actions.Order) int {
	judged = judged[:min(len(judged), MaxMembers)]
	for _, d := range judged {
		c.ladder.Label(d, verdict, &order)
	}
	return len(judged)
}

// Confirm labels some decisions as right, and bans their subjects as far as the guards allow.
// A subject that is banned already stays as it is, unless the order has a length.
func (c *Court) Confirm(order actions.Order, judged []*schemas.Decision) (roll Roll, err error) {
	if err := c.checkSite(&order); err != nil {
		return roll, err
	}
	if len(judged) == 0 {
		return roll, fmt.Errorf("%w; to ban it all the same, use levee ban %s", ErrNoSuspect, order.Subject)
	}
	// With more members than one order takes, the next order must get to the rest.
	for _, d := range inFront(judged, func(d *schemas.Decision) bool { return !c.ladder.Banned(d, &order) }) {
		guard, exempt := c.withholds(d, &order)
		needsBan := order.For > 0 || !c.ladder.Banned(d, &order)
		if guard == "" && needsBan && len(roll.Made) == MaxMembers {
			guard, exempt = guardBeyond, true
		}
		if !exempt && roll.Labels < 2*MaxMembers {
			c.ladder.Label(d, schemas.Ban, &order)
			roll.Labels++
		}
		switch {
		case d.Subject.Kind == schemas.KindCampaign:
		case guard != "":
			roll.LeftOut = append(roll.LeftOut, LeftOut{d.Subject, guard})
		case needsBan:
			roll.Made = append(roll.Made, new(c.ladder.Confirm(d, order)))
		}
		if guard != guardBeyond {
			c.ladder.EndWait(d.Site, d.Subject)
		}
	}
	return roll, nil
}

func (c *Court) withholds(d *schemas.Decision, order *actions.Order) (guard string, exempt bool) {
	if guard, exempt = c.ladder.Withholds(d, order); guard != "" {
		return guard, exempt
	}
	site := c.siteNamed(d.Site)
	if prefix := d.Subject.Prefix; prefix.IsValid() && cdnEdges().OverlapsPrefix(prefix) || isSender(d.Subject) && site >= 0 && c.sites[site].masks.covers(d.Subject) {
		return actions.GuardMasked, false
	}
	return "", false
}

// AllowCampaign pardons a campaign, and exempts each of its known members. Its traits are not exempted, since anyone can put them on.
func (c *Court) AllowCampaign(order actions.Order, judged []*schemas.Decision) (roll Roll, err error) {
	if err := c.checkSite(&order); err != nil {
		return roll, err
	}
	for _, d := range judged {
		switch {
		case d.Subject.Kind == schemas.KindCampaign:
		case d.Subject.Kind == schemas.KindNetwork:
			roll.LeftOut = append(roll.LeftOut, LeftOut{d.Subject, actions.GuardCollective})
		case len(roll.Made) == MaxMembers:
			roll.LeftOut = append(roll.LeftOut, LeftOut{d.Subject, guardBeyond})
		default:
			one := order
			one.Site, one.Subject = d.Site, d.Subject
			allow, err := c.ladder.Allow(one)
			if err != nil {
				return roll, err
			}
			roll.Made = append(roll.Made, &allow)
		}
	}
	c.pardon(order)
	return roll, nil
}
