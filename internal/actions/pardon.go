package actions

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

// pardonMemory is how long a pardon is remembered, in case the log it covered is read again.
const pardonMemory = 24 * time.Hour

// Pardon lifts the decisions on a subject, on all within a network, or on a campaign and its members,
// and clears their strikes. It gives the decisions that it lifted. Exemptions stay.
func (l *Ladder) Pardon(order Order) []schemas.Decision {
	lifted := pick(l.set.All(), order.pardons)
	cleared := map[schemas.Subject]bool{}
	for i := range lifted {
		l.lift(lifted[i].ID)
		cleared[lifted[i].Subject] = true
	}
	pardon := func(key standingKey) {
		standing := store.Standing{Site: key.site, Subject: key.subject, PardonedAt: order.At.UTC(), ForgetAt: order.At.UTC().Add(pardonMemory)}
		l.standings.bySubject[key] = standing
		l.noteStanding(standing, true)
	}
	noted := len(l.outcome.Change.Standings)
	for key := range l.standings.bySubject {
		if order.isOn(strings.TrimSuffix(key.site, observedSuffix)) && (cleared[key.subject] || Within(key.subject, order.Subject)) {
			pardon(key)
		}
	}
	slices.SortFunc(l.outcome.Change.Standings[noted:], func(a, b store.Standing) int {
		return cmp.Or(cmp.Compare(a.Site, b.Site), cmp.Compare(a.Subject.String(), b.Subject.String()))
	})
	pardon(standingKey{order.Site, order.Subject})
	record := order.decision(schemas.Allow, "manual.pardon")
	if order.Subject.Kind == schemas.KindCampaign {
		record.Campaign = order.Subject.ID
	}
	l.record(schemas.AuditPardon, &record)
	return lifted
}

// pardons reports whether the order, as a pardon, lifts a decision.
func (o *Order) pardons(d *schemas.Decision) bool {
	if o.Only != nil && d.Traits != (schemas.Traits{}) && !sameReach(d, &schemas.Decision{Traits: *o.Only}) {
		return false
	}
	ofCampaign := o.Subject.Kind == schemas.KindCampaign && d.Campaign == o.Subject.ID
	return (ofCampaign || Within(d.Subject, o.Subject)) && d.Action != schemas.Allow && o.isOn(d.Site)
}

// LiftExempt lifts the decisions on subjects that have become exempt. The matcher already passes them by,
// but whoever reads the list of decisions would not.
func (l *Ladder) LiftExempt(now time.Time) {
	isExempt := func(d *schemas.Decision) bool {
		guard := l.set.Exemptions.Of(d.Subject)
		return guard != "" && d.Action != schemas.Allow && d.Expires.After(now) && (guard != match.GuardCrawler || d.Author == "")
	}
	for _, d := range pick(l.set.All(), isExempt) {
		l.lift(d.ID)
		order := Order{Site: d.Site, Subject: d.Subject, At: now, Author: "config", Reason: "Now exempt by the " + l.set.Exemptions.Of(d.Subject) + " guard."}
		l.record(schemas.AuditPardon, new(order.decision(schemas.Allow, "manual.exempt")))
	}
}

// Revoke takes back an exemption, a person's ban on a network or a route's challenge, and touches nothing else.
// It reports false for the id of any other decision.
func (l *Ladder) Revoke(id string, order Order) bool {
	d := l.set.Get(id)
	if d == nil || d.Action != schemas.Allow && (d.Author == "" || !match.IsCollective(d.Subject)) {
		return false
	}
	l.lift(id)
	order.Site, order.Subject = d.Site, d.Subject
	l.record(schemas.AuditPardon, new(order.decision(schemas.Allow, "manual.revoke")))
	return true
}

// Within reports whether a subject is the other one, or lies inside it.
func Within(subject, other schemas.Subject) bool {
	return subject == other || other.Kind == schemas.KindNetwork && subject.Prefix.IsValid() &&
		subject.Prefix.Bits() >= other.Prefix.Bits() && other.Prefix.Contains(subject.Prefix.Addr())
}
