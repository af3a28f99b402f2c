package actions

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

// The guards of the ladder, besides the exemptions of package match.
const (
	guardShared    = "shared_address"
	guardMasked    = "masked_address"
	guardForgeable = "forgeable"
	guardUnchecked = "crawler_unchecked"
	guardPass      = "pass_holder"
	guardBudget    = "ban_budget"
	guardTooBroad  = "traits_too_broad"
	guardCapacity  = "capacity"
)

// GuardWaiting marks the challenge that stands in for a ban until a person confirms it.
const GuardWaiting = "awaiting_confirmation"

const (
	budgetPeriod = time.Hour
	// maxNarrowed is how many agents or identities at one address may be singled out. Whoever needs more is
	// rotating them, so further challenges leave them out.
	maxNarrowed = 8
	// maxPerSubject bounds the work of matching one request.
	maxPerSubject = 32
)

// Facts are what the guards need to know beyond the finding.
type Facts struct {
	// Exempt names a guard that covers the request itself, such as an allowlisted user's.
	Exempt string
	// Masked says that the address looks like a proxy's or a CDN's, with many people behind it.
	Masked bool
	// Unchecked says that the sender claims to be a crawler, and DNS has not yet answered.
	Unchecked bool
	// Explain, if set, completes the evidence for each entry. A finding that changes nothing then gets none.
	Explain func(*schemas.Evidence) `json:"-"`
}

// Refusals counts, by guard, the findings refused and the decisions made milder.
func (l *Ladder) Refusals() map[string]uint64 {
	counts := map[string]uint64{}
	for _, guard := range [...]string{
		match.GuardAllowlist, match.GuardOwn, match.GuardProxy, match.GuardCrawler,
		guardShared, guardMasked, guardForgeable, guardUnchecked, guardPass, guardBudget, guardTooBroad, guardCapacity, GuardWaiting,
	} {
		counts[guard] = 0
	}
	maps.Copy(counts, l.refusals)
	return counts
}

// exemption names the guard that forbids any step.
func (l *Ladder) exemption(f *schemas.Finding, facts Facts) string {
	if facts.Exempt != "" {
		return facts.Exempt
	}
	if f.Subject.Kind == schemas.KindCampaign && f.Traits == (schemas.Traits{}) {
		return guardTooBroad
	}
	return l.Exempts(f.Site, f.Subject, f.Time)
}

// Exempts names the guard that covers a subject: a standing exemption, or a person's allow.
func (l *Ladder) Exempts(site string, subject schemas.Subject, at time.Time) string {
	if l.set.Allows(site, subject, at) {
		return match.GuardAllowlist
	}
	return l.set.Exemptions.Of(subject)
}

// soften narrows a decision to the abuser where others share its address, and withholds a ban that could be unjust.
func (l *Ladder) soften(d *schemas.Decision, f *schemas.Finding, facts Facts) {
	switch {
	case facts.Masked:
		d.Guard = guardMasked
	case f.Shared:
		d.Guard = guardShared
	case d.Action == schemas.Ban && f.Forgeable:
		d.Guard = guardForgeable
	case d.Action == schemas.Ban && facts.Unchecked:
		d.Guard = guardUnchecked
	case d.Action == schemas.Ban && f.PassHolder:
		d.Guard = guardPass
	case d.Action == schemas.Ban && l.settings.Ladder.ConfirmBans:
		d.Guard = GuardWaiting
	}
	if d.Guard != "" {
		d.Action = min(d.Action, schemas.Challenge)
		l.refusals[d.Guard]++
	}
	if facts.Masked || f.Shared || d.Subject.Kind == schemas.KindCampaign || d.Subject.Kind == schemas.KindNetwork {
		d.Traits = f.Traits
	}
	if (facts.Masked || f.Shared) && d.Action == schemas.Challenge && !l.holdsTraits(d) && l.countOn(d.Subject) >= maxNarrowed {
		d.Traits.Agent, d.Traits.Identity = "", ""
	}
}

func (l *Ladder) holdsTraits(d *schemas.Decision) bool {
	for held := range l.set.On(d.Subject) {
		if held.Traits == d.Traits {
			return true
		}
	}
	return false
}

func (l *Ladder) countOn(subject schemas.Subject) (count int) {
	for range l.set.On(subject) {
		count++
	}
	return count
}

// capacityGuard refuses a new subject once memory is full. Campaigns always fit, since one covers thousands.
func (l *Ladder) capacityGuard(d, current *schemas.Decision) string {
	room := l.settings.Limits.MaxDecisions
	if d.Action == schemas.Limit {
		// Limits are cheap to provoke, and must not crowd out the steps that stop someone.
		room /= 2
	}
	if current == nil && d.Subject.Kind != schemas.KindCampaign && (l.set.Len() >= room || l.countOn(d.Subject) >= maxPerSubject) {
		return guardCapacity
	}
	return ""
}

func (l *Ladder) refuse(d schemas.Decision, guard string) {
	l.refusals[guard]++
	// With memory full, a row for each refusal would only move the overflow to the audit.
	if guard == guardCapacity {
		if l.budgetOf(d.Site).shouldAlert(guard, d.Start) {
			l.alert("site %s: limits.max_decisions (%d) is reached, so new abusers get no decision of their own", d.Site, l.settings.Limits.MaxDecisions)
		}
		return
	}
	d.Guard = guard
	l.record(schemas.AuditRefusal, &d)
}

// overBudget turns a ban into a challenge.
func (l *Ladder) overBudget(d *schemas.Decision) {
	d.Action, d.Guard = schemas.Challenge, guardBudget
	d.Observed = d.Action > l.ceiling(d.Site, d.Start)
	l.refusals[guardBudget]++
	if l.budgetOf(d.Site).shouldAlert(guardBudget, d.Start) {
		bans, _ := l.Budget(d.Site, d.Start)
		l.alert("site %s: the budget of %d bans an hour is used up, so further abusers are challenged instead; "+
			"if the bans are right, raise ladder.ban_budget, or for a while with levee budget", d.Site, bans)
	}
}

func (l *Ladder) alert(format string, args ...any) {
	l.outcome.Alerts = append(l.outcome.Alerts, fmt.Sprintf(format, args...))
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
