package actions

import (
	"time"

	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/schemas"
)

// SetPause takes an order to pause or to resume, unless it knows of a later one. During a pause, findings lead only to
// observed decisions. It reports whether a pause has just ended, so give it the order again once that has run out.
func (l *Ladder) SetPause(order control.Pause, now time.Time) (ended bool) {
	if order.Supersedes(&l.pause.Order) {
		l.pause.Order = order
		said, rule := "Resumed enforcement.", "manual.resume"
		if order.Paused {
			said, rule = "Paused all enforcement.", "manual.pause"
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
