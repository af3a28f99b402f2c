package actions

import (
	"maps"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/schemas"
)

// Holds gives the decisions that an erasure covers, ended ones too, and counts the subject's records of strikes and pardons.
func (l *Ladder) Holds(erasure *store.Erasure) (decisions []schemas.Decision, standings int) {
	for key := range l.standings.bySubject {
		if key.subject == erasure.Subject {
			standings++
		}
	}
	return pick(l.set.All(), erasure.Covers), standings
}

// Erase drops those. Unlike a pardon it leaves no record, since that would name the subject.
func (l *Ladder) Erase(erasure *store.Erasure) {
	for _, d := range pick(l.set.All(), erasure.Covers) {
		l.lift(d.ID)
	}
	maps.DeleteFunc(l.standings.bySubject, func(key standingKey, _ store.Standing) bool { return key.subject == erasure.Subject })
	// A decision on an address stays, but without the request by which this user or device completed its evidence.
	names := func(d *schemas.Decision) bool { return erasure.Names(d.Request.User, d.Request.Device) }
	for _, d := range pick(l.set.All(), names) {
		d.Request = schemas.Request{}
		l.set.Put(&d)
		l.outcome.Change.Put = append(l.outcome.Change.Put, d)
	}
	l.outcome.Erasures = append(l.outcome.Erasures, *erasure)
}
