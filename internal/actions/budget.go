package actions

import (
	"fmt"
	"slices"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/instant"
	"github.com/levee/levee/schemas"
)

const budgetPeriod = time.Hour

// budget holds the times of a site's automatic bans in the last hour.
type budget struct {
	bans    []time.Time
	alerted map[string]time.Time
}

func (l *Ladder) budgetOf(site string) *budget {
	if l.budgets[site] == nil {
		l.budgets[site] = &budget{alerted: map[string]time.Time{}}
	}
	return l.budgets[site]
}

func (b *budget) spent(now time.Time) (count int) {
	for _, at := range b.bans {
		if now.Sub(at).Abs() < budgetPeriod {
			count++
		}
	}
	return count
}

// spend notes a ban. One dated in the past, as from a shipper's backfill, frees nothing of the present hour.
func (b *budget) spend(at time.Time) {
	b.bans = append(slices.DeleteFunc(b.bans, func(earlier time.Time) bool { return at.Sub(earlier) >= budgetPeriod }), at)
}

// shouldAlert lets a guard alert once an hour.
func (b *budget) shouldAlert(guard string, now time.Time) bool {
	if last, ok := b.alerted[guard]; ok && now.Sub(last).Abs() < budgetPeriod {
		return false
	}
	b.alerted[guard] = now
	return true
}

// Budget gives a site's automatic bans for an hour, and the end of the raise if that is where they come from.
func (l *Ladder) Budget(site string, at time.Time) (bans int, until time.Time) {
	if raise := l.standings.bySubject[standingKey{site: site}]; raise.BanBudget > l.settings.Ladder.BanBudget && at.Before(raise.CleanSince) {
		return raise.BanBudget, raise.CleanSince
	}
	return l.settings.Ladder.BanBudget, time.Time{}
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
		Site: order.Site, BanBudget: bans, CleanSince: at.Add(order.For), ForgetAt: instant.Later(last.ForgetAt, at.Add(order.For)),
		AmendedAt: instant.Later(at, last.AmendedAt.Add(time.Nanosecond)),
	}
	l.standings.bySubject[key] = standing
	l.noteStanding(standing, true)
	record := order.setting("manual.budget", fmt.Sprintf("Set the ban budget back to %d.", configured))
	if bans != 0 {
		record = order.setting("manual.budget", fmt.Sprintf("Raised the ban budget from %d to %d.", configured, bans))
		record.Expires = standing.CleanSince
	}
	l.record(schemas.AuditPolicy, &record)
	return nil
}

// BudgetLeft gives the bans that a site may still make in the hour before the given time.
func (l *Ladder) BudgetLeft(site string, now time.Time) int {
	bans, _ := l.Budget(site, now)
	if l.settings.Ceiling(site) < schemas.Ban {
		site += observedSuffix
	}
	return max(bans-l.budgetOf(site).spent(now), 0)
}

func (l *Ladder) hasBudget(d *schemas.Decision) bool {
	bans, _ := l.Budget(d.Site, d.Start)
	return l.budgetOf(keyOf(d).site).spent(d.Start) < bans
}

// overBudget turns a ban into a challenge.
func (l *Ladder) overBudget(d *schemas.Decision) {
	d.Action, d.Guard = schemas.Challenge, GuardBudget
	d.Observed = d.Action > l.ceiling(d.Site, d.Start)
	l.refusals[GuardBudget]++
	if l.budgetOf(d.Site).shouldAlert(GuardBudget, d.Start) {
		bans, _ := l.Budget(d.Site, d.Start)
		l.alert("site %s: the budget of %d bans an hour is used up, so further abusers are challenged instead; "+
			"if the bans are right, raise ladder.ban_budget, or for a while with levee budget", d.Site, bans)
	}
}
