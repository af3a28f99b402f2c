package actions

import (
	"cmp"

	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

// GuardCollective keeps a confirmation from banning a network or a campaign that is only stopped by its traits.
const GuardCollective = "traits_only"

// Label enters a person's verdict on a decision in the audit: [schemas.Allow] for honest, and [schemas.Ban] for abuse.
func (l *Ladder) Label(judged *schemas.Decision, verdict schemas.Action, order *Order) {
	d := schemas.Decision{Site: judged.Site, Subject: judged.Subject, Action: verdict, Start: order.At.UTC(), Author: order.Author, Evidence: judged.Evidence}
	d.Expires, d.Summary = d.Start.Add(l.settings.Audit.LabelRetention), order.Reason
	l.record(schemas.AuditLabel, &d)
	l.outcome.Entries[len(l.outcome.Entries)-1].Judges = judged.ID
}

// Withholds names the guard that keeps a confirmation from banning the subject of a decision, and says whether the
// subject is exempt from every step. A person who names one subject has weighed the doubts about it; one who names
// its campaign has not.
func (l *Ladder) Withholds(judged *schemas.Decision, order *Order) (guard string, exempt bool) {
	if guard := l.Exempts(judged.Site, judged.Subject, order.At); guard != "" {
		return guard, true
	}
	for held := range l.set.On(judged.Subject) {
		if coversOthers(held) {
			return held.Guard, false
		}
	}
	switch {
	case coversOthers(judged):
		return judged.Guard, false
	case judged.Subject.Kind == schemas.KindCampaign, judged.Traits != schemas.Traits{}:
		return GuardCollective, false
	case judged.Subject != order.Subject && (judged.Guard == GuardForgeable || judged.Guard == GuardUnchecked || judged.Guard == GuardPass):
		return judged.Guard, false
	}
	return "", false
}

// Banned reports whether an enforced ban covers the subject of a decision at the time of an order.
func (l *Ladder) Banned(judged *schemas.Decision, order *Order) bool {
	for held := range l.set.On(judged.Subject) {
		if held.Action == schemas.Ban && !held.Observed && match.HoldsOn(held, judged.Site) && held.Expires.After(order.At) {
			return true
		}
	}
	return false
}

// Confirm bans the subject of a decision on that decision's site, by default for as long as its strikes call for.
// Ask [Ladder.Withholds] first.
func (l *Ladder) Confirm(judged *schemas.Decision, order Order) schemas.Decision {
	order.Site, order.Subject = judged.Site, judged.Subject
	d := order.decision(schemas.Ban, "manual.confirm")
	d.Campaign, d.Proxied, d.Strike, d.Observed = judged.Campaign, judged.Proxied, judged.Strike, l.hardestCeiling(order.Site) < schemas.Ban
	order.For = cmp.Or(order.For, l.length(&d, 0))
	return l.carryOut(d, &order)
}

// EndWait takes a subject off the list of bans that wait. Its challenge runs its course.
func (l *Ladder) EndWait(site string, subject schemas.Subject) {
	var answered []schemas.Decision
	for held := range l.set.On(subject) {
		if held.Guard == GuardWaiting && (site == schemas.AllSites || site == held.Site) {
			answered = append(answered, *held)
		}
	}
	for i := range answered {
		answered[i].Guard = ""
		l.set.Put(&answered[i])
		l.outcome.Change.Put = append(l.outcome.Change.Put, answered[i])
	}
}

// beginsWait reports whether d is the first to say that its subject's ban waits for a person.
func (l *Ladder) beginsWait(d *schemas.Decision) bool {
	if d.Guard != GuardWaiting {
		return false
	}
	for held := range l.set.On(d.Subject) {
		if held.Guard == GuardWaiting && held.Site == d.Site && (d.Observed || !held.Observed) && d.Start.Before(held.Expires) {
			return false
		}
	}
	return true
}
