package actions

import (
	"container/heap"
	"time"

	"github.com/levee/levee/schemas"
)

// expiryQueue orders decisions' ids by when they end.
type expiryQueue []expiry

type expiry struct {
	at time.Time
	id string
}

func (q expiryQueue) Len() int           { return len(q) }
func (q expiryQueue) Less(i, j int) bool { return q[i].at.Before(q[j].at) }
func (q expiryQueue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *expiryQueue) Push(e any)        { *q = append(*q, e.(expiry)) }

func (q *expiryQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

func (q *expiryQueue) push(d *schemas.Decision) { heap.Push(q, expiry{d.Expires, d.ID}) }

func (q *expiryQueue) popBy(now time.Time) (id string, ok bool) {
	if len(*q) == 0 || (*q)[0].at.After(now) {
		return "", false
	}
	return heap.Pop(q).(expiry).id, true
}

// Expire frees the memory of decisions that have ended and strikes that are forgotten.
func (l *Ladder) Expire(now time.Time) {
	for {
		due, ok := l.expiries.popBy(now)
		if !ok {
			break
		}
		if d := l.set.Get(due); d != nil && !d.Expires.After(now) {
			l.set.Remove(due)
		}
	}
	l.standings.sweep(now)
}
