package actions

import (
	"fmt"
	"maps"
	"time"

	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

// The guards of the ladder, besides the exemptions of package match.
const (
	GuardShared    = "shared_address"
	GuardMasked    = "masked_address"
	GuardForgeable = "forgeable"
	GuardUnchecked = "crawler_unchecked"
	GuardPass      = "pass_holder"
	GuardBudget    = "ban_budget"
	GuardTooBroad  = "traits_too_broad"
	GuardCapacity  = "capacity"
)

// GuardWaiting marks the challenge that stands in for a ban until a person confirms it.
const GuardWaiting = "awaiting_confirmation"

const (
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
		GuardShared, GuardMasked, GuardForgeable, GuardUnchecked, GuardPass, GuardBudget, GuardTooBroad, GuardCapacity, GuardWaiting,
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
		return GuardTooBroad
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
		d.Guard = GuardMasked
	case f.Shared:
		d.Guard = GuardShared
	case d.Action == schemas.Ban && f.Forgeable:
		d.Guard = GuardForgeable
	case d.Action == schemas.Ban && facts.Unchecked:
		d.Guard = GuardUnchecked
	case d.Action == schemas.Ban && f.PassHolder:
		d.Guard = GuardPass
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

// coversOthers reports whether a decision is on an address that other people use too.
func coversOthers(d *schemas.Decision) bool { return d.Guard == GuardShared || d.Guard == GuardMasked }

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
		return GuardCapacity
	}
	return ""
}

func (l *Ladder) refuse(d schemas.Decision, guard string) {
	l.refusals[guard]++
	// With memory full, a row for each refusal would only move the overflow to the audit.
	if guard == GuardCapacity {
		if l.budgetOf(d.Site).shouldAlert(guard, d.Start) {
			l.alert("site %s: limits.max_decisions (%d) is reached, so new abusers get no decision of their own", d.Site, l.settings.Limits.MaxDecisions)
		}
		return
	}
	d.Guard = guard
	l.record(schemas.AuditRefusal, &d)
}

func (l *Ladder) alert(format string, args ...any) {
	l.outcome.Alerts = append(l.outcome.Alerts, fmt.Sprintf(format, args...))
}
