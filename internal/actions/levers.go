package actions

import (
	"fmt"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/schemas"
)

// maxRouteChallenges bounds a list that every request is matched against.
const maxRouteChallenges = 32

// SetPause takes an order to pause or to resume, unless it knows of a later one. During a pause, findings lead only to
// observed decisions. It reports whether a pause has just ended, so give it the order again once that has run out.
func (l *Ladder) SetPause(order control.Pause, now time.Time) (ended bool) {
	if order.Supersedes(&l.pause.Order) {
		l.pause.Order = order
		said, rule := "Resumed enforcement.", "resume"
		if order.Paused {
			said, rule = "Paused all enforcement.", "pause"
		}
		record := (&Order{Site: schemas.AllSites, At: order.At, Author: order.Author, Reason: order.Reason}).setting(rule, said)
		record.Expires = order.Until
		l.record(schemas.AuditPolicy, &record)
	}
	was := l.pause.On
	l.pause.On = l.pause.Order.InForce(now)
	return was && !l.pause.On
}

// pauseState has its fields exported for gob.
type pauseState struct {
	Order control.Pause
	// On says that the order was in force when the ladder last heard of it.
	On bool
}

// Paused reports whether findings of a given time lead only to observed decisions.
func (l *Ladder) Paused(at time.Time) bool { return l.pause.On && l.pause.Order.InForce(at) }

// setting is the audit's record of an order that has no subject.
func (o *Order) setting(rule, said string) schemas.Decision {
	d := o.decision(schemas.Allow, rule)
	if d.Summary = said; o.Reason != "" {
		d.Summary += " " + o.Reason
	}
	return d
}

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
	d := order.decision(schemas.Challenge, "challenge")
	d.Traits, d.Routes, d.Observed = traits, []string{traits.Route}, l.hardestCeiling(order.Site) < schemas.Challenge
	return l.carryOut(d, &order), nil
}

// RaiseBudget lets one site make so many automatic bans an hour for a while. With 0 the config's budget holds again.
func (l *Ladder) RaiseBudget(order Order, bans int) error {
	configured, at := l.settings.Ladder.BanBudget, order.At.UTC()
	if bans != 0 && bans <= configured {
		return fmt.Errorf("%w: %d is no more than ladder.ban_budget, which is %d; to lower that, change the config", ErrRefused, bans, configured)
	}
	key := standingKey{site: order.Site}
	last := l.standings.bySubject[key]
	standing := store.Standing{
		Site: order.Site, BanBudget: bans, CleanSince: at.Add(order.For), ForgetAt: later(last.ForgetAt, at.Add(order.For)),
		AmendedAt: later(at, last.AmendedAt.Add(time.Nanosecond)),
	}
	l.standings.bySubject[key] = standing
	l.noteStanding(standing, true)
	record := order.setting("budget", fmt.Sprintf("Set the ban budget back to %d.", configured))
	if bans != 0 {
		record = order.setting("budget", fmt.Sprintf("Raised the ban budget from %d to %d.", configured, bans))
		record.Expires = standing.CleanSince
	}
	l.record(schemas.AuditPolicy, &record)
	return nil
}

// Budget gives a site's automatic bans for an hour, and the end of the raise if that is where they come from.
func (l *Ladder) Budget(site string, at time.Time) (bans int, until time.Time) {
	if raise := l.standings.bySubject[standingKey{site: site}]; raise.BanBudget > l.settings.Ladder.BanBudget && at.Before(raise.CleanSince) {
		return raise.BanBudget, raise.CleanSince
	}
	return l.settings.Ladder.BanBudget, time.Time{}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
