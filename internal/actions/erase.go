package actions

import (
	"maps"
	"slices"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/schemas"
)

// Holds gives the decisions that an erasure covers, ended ones too, and counts the subject's records of strikes and pardons.
func (l *Ladder) Holds(erasure *store.Erasure) (decisions []schemas.Decision, standings int) {
	for d := range l.set.All() {
		if erasure.Covers(d) {
			decisions = append(decisions, *d)
		}
	}
	slices.SortFunc(decisions, byStart)
	for key := range l.standings.bySubject {
		if key.subject == erasure.Subject {
			standings++
		}
	}
	return decisions, standings
}

// Erase drops those. Unlike a pardon it leaves no record, since that would name the subject.
func (l *Ladder) Erase(erasure *store.Erasure) {
	decisions, _ := l.Holds(erasure)
	for i := range decisions {
		l.lift(decisions[i].ID)
	}
	maps.DeleteFunc(l.standings.bySubject, func(key standingKey, _ store.Standing) bool { return key.subject == erasure.Subject })
	// A decision on an address stays, but without the request by which this user or device completed its evidence.
	var naming []schemas.Decision
	for d := range l.set.All() {
		if erasure.Names(d.Request.User, d.Request.Device) {
			naming = append(naming, *d)
		}
	}
	slices.SortFunc(naming, byStart)
	for _, d := range naming {
		d.Request = schemas.Request{}
		l.set.Put(&d)
		l.outcome.Change.Put = append(l.outcome.Change.Put, d)
	}
	l.outcome.Erasures = append(l.outcome.Erasures, *erasure)
}
