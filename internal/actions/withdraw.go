package actions

import (
	"time"

	"github.com/levee/levee/schemas"
)

// RuleWithdraw is the rule of the audit's record of a withdrawal. Like [RuleUndo], it is no pardon.
const RuleWithdraw = "manual.withdraw"

// Withdraw lifts an automatic decision whose grounds no longer hold, and takes back its strike. An unknown id is ignored.
func (l *Ladder) Withdraw(id string, at time.Time, author, why string) {
	d := l.set.Get(id)
	if d == nil || !d.Expires.After(at) {
		return
	}
	l.lift(id)
	if standing := l.standings.bySubject[keyOf(d)]; d.Strike > 0 && standing.Strikes == d.Strike {
		standing.Strikes, standing.AmendedAt = standing.Strikes-1, at.UTC()
		dropLatest(standing.StruckAt[:], 1)
		l.standings.bySubject[keyOf(d)] = standing
		l.noteStanding(standing, true)
	}
	order := Order{Site: d.Site, Subject: d.Subject, At: at, Author: author, Reason: why}
	l.record(schemas.AuditPardon, new(order.decision(schemas.Allow, RuleWithdraw)))
}
