package actions

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/instant"
	"github.com/levee/levee/schemas"
)

// RuleUndo is the rule of the audit's record that a subject's decisions were undone. It says nothing of the subject's guilt.
const RuleUndo = "manual.undo"

// Undo is a person's order to take back what was decided since a time. Its Subject and For are not read.
type Undo struct {
	Order
	Since time.Time
	// Rule, if set, is the only rule or detector whose decisions are undone.
	Rule string
}

// Undoing is what an undo takes back from one subject on one site.
type Undoing struct {
	Site    string
	Subject schemas.Subject
	Lifted  []*schemas.Decision
	// Strikes counts those of enforced decisions, and observedStrikes the others.
	Strikes, observedStrikes int
}

// Automatic reports whether levee's own evidence was behind any of it.
func (u *Undoing) Automatic() bool {
	return u.Strikes+u.observedStrikes > 0 || slices.ContainsFunc(u.Lifted, func(d *schemas.Decision) bool { return d.Author == "" })
}

// PlanUndo gives what an undo would take back, in a fixed order. A person's allows stay.
func (l *Ladder) PlanUndo(undo *Undo) []*Undoing {
	since, plan := undo.Since.Truncate(time.Second), map[standingKey]*Undoing{}
	of := func(key standingKey) *Undoing {
		if plan[key] == nil {
			plan[key] = &Undoing{Site: key.site, Subject: key.subject}
		}
		return plan[key]
	}
	for d := range l.set.All() {
		if d.Action != schemas.Allow && !d.Start.Before(since) && d.Expires.After(undo.At) && undo.isOn(d.Site) &&
			(undo.Rule == "" || undo.Rule == d.Rule || undo.Rule == d.Detector) {
			u := of(standingKey{d.Site, d.Subject})
			u.Lifted = append(u.Lifted, d)
		}
	}
	for key, standing := range l.standings.bySubject {
		site, observed := strings.CutSuffix(key.site, observedSuffix)
		strikes := strikesSince(&standing, since)
		if undo.Rule != "" {
			// A strike does not name its rule, so only one whose decision is still in force can be told apart.
			strikes = min(strikes, strikesOf(plan[standingKey{site, key.subject}], observed))
		}
		switch {
		case strikes == 0 || !undo.isOn(site):
		case observed:
			of(standingKey{site, key.subject}).observedStrikes = strikes
		default:
			of(key).Strikes = strikes
		}
	}
	for _, u := range plan {
		slices.SortFunc(u.Lifted, func(a, b *schemas.Decision) int { return cmp.Compare(a.ID, b.ID) })
	}
	return slices.SortedFunc(maps.Values(plan), func(a, b *Undoing) int {
		// One decision on traits may stop more people than all the rest, so those come first.
		return cmp.Or(cmp.Compare(breadthOf(b.Subject.Kind), breadthOf(a.Subject.Kind)), a.Subject.Prefix.Compare(b.Subject.Prefix),
			cmp.Compare(a.Subject.ID, b.Subject.ID), cmp.Compare(a.Subject.Kind, b.Subject.Kind), cmp.Compare(a.Site, b.Site))
	})
}

// breadthOf is greatest for a campaign, and next for a network.
func breadthOf(kind schemas.SubjectKind) int {
	return slices.Index([]schemas.SubjectKind{schemas.KindNetwork, schemas.KindCampaign}, kind)
}

func strikesSince(standing *store.Standing, since time.Time) (count int) {
	for _, at := range standing.StruckAt {
		if at != 0 && int64(at) >= since.Unix() {
			count++
		}
	}
	return min(count, standing.Strikes)
}

// strikesOf counts the different strikes that the lifted decisions carry.
func strikesOf(u *Undoing, observed bool) int {
	if u == nil {
		return 0
	}
	strikes := map[int]bool{}
	for _, d := range u.Lifted {
		if d.Strike > 0 && d.Author == "" && d.Observed == observed {
			strikes[d.Strike] = true
		}
	}
	return len(strikes)
}

// Undo carries out one part of a plan. Findings up to the undo's time then lead to nothing.
func (l *Ladder) Undo(undo *Undo, u *Undoing) {
	for _, d := range u.Lifted {
		l.lift(d.ID)
	}
	if u.Automatic() {
		l.amend(standingKey{u.Site, u.Subject}, u.Strikes, undo.At.UTC())
	}
	if u.observedStrikes > 0 {
		l.amend(standingKey{u.Site + observedSuffix, u.Subject}, u.observedStrikes, undo.At.UTC())
	}
	order := undo.Order
	order.Site, order.Subject = u.Site, u.Subject
	l.record(schemas.AuditPardon, new(order.decision(schemas.Allow, RuleUndo)))
}

func (l *Ladder) amend(key standingKey, strikes int, at time.Time) {
	standing := l.standings.bySubject[key]
	standing.Site, standing.Subject, standing.AmendedAt = key.site, key.subject, at
	standing.Strikes, standing.ForgetAt = standing.Strikes-strikes, instant.Later(standing.ForgetAt, at.Add(pardonMemory))
	dropLatest(standing.StruckAt[:], strikes)
	if strikes > 0 && standing.CleanSince.After(at) {
		standing.CleanSince = at
	}
	if standing.Strikes == 0 {
		standing.ForgetAt = at.Add(pardonMemory)
	}
	l.standings.bySubject[key] = standing
	l.noteStanding(standing, true)
}
