package enforcer

import (
	"errors"
	"fmt"
	"time"

	"github.com/levee/levee/internal/breakerstore"
	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/internal/wake"
)

const maxOrderAuthor, maxOrderReason = 128, 500

// OpenBreaker holds a breaker open until the given time, when it is probed, or with a zero time until the next order.
// This gate obeys before the call returns. With Redis the others follow within a second, and the order outlives them all.
func (g *Gate) OpenBreaker(name, author, reason string, until time.Time) error {
	return g.orderBreaker(control.BreakerOrder{Name: name, Force: control.BreakerOpen, Until: until, Author: author, Reason: reason})
}

// CloseBreaker holds a breaker closed, as [Gate.OpenBreaker] holds it open. Meanwhile no client has one of its own under it.
func (g *Gate) CloseBreaker(name, author, reason string, until time.Time) error {
	return g.orderBreaker(control.BreakerOrder{Name: name, Force: control.BreakerClosed, Until: until, Author: author, Reason: reason})
}

// ResetBreaker ends any order on a breaker, closes it, and has it forget what it has seen. It spreads like [Gate.OpenBreaker].
func (g *Gate) ResetBreaker(name, author, reason string) error {
	return g.orderBreaker(control.BreakerOrder{Name: name, Author: author, Reason: reason})
}

func (g controls) SetBreakerOrder(order control.BreakerOrder) {
	if g.breaking.orders.Take(order) {
		g.obeyOrders()
		wake.Nudge(g.breaking.news)
	}
}

func (g *Gate) orderBreaker(order control.BreakerOrder) error {
	now := g.options.Now()
	switch {
	case g.policy.Load().breakers.named(order.Name) == nil:
		return fmt.Errorf("no breaker is named %.80q", order.Name)
	case order.Author == "" || len(order.Author) > maxOrderAuthor || len(order.Reason) > maxOrderReason:
		return fmt.Errorf("an order needs an author of up to %d bytes, and its reason may have %d", maxOrderAuthor, maxOrderReason)
	case !order.Until.IsZero() && (!order.Until.After(now) || order.Until.Year() > 9999):
		return errors.New("the order's end must be a time to come, or zero for none")
	}
	if _, kept := g.breaking.orders.Issue(now, order); !kept {
		return fmt.Errorf("there are orders on %d breakers already", breakerstore.MaxOrders)
	}
	g.obeyOrders()
	wake.Nudge(g.breaking.news)
	return nil
}

func (g *Gate) obeyOrders() {
	now := g.options.Now()
	for _, f := range g.policy.Load().breakers.all {
		if order := g.breaking.orders.Of(f.Name); f.circuit.Obey(now, order) {
			// An order from before this gate's start is no news.
			if f.own.Clear(); !order.At.Before(g.breaking.began) {
				g.notice("breaker.ordered", about{}, "%s", breakerstore.Describe(&order))
			}
		}
	}
}
