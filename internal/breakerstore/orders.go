package breakerstore

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/levee/levee/internal/control"
)

// MaxOrders bounds the breakers, past and present, whose latest order is kept.
const MaxOrders = 1024

// Orders keeps the latest order on each breaker. The zero value is empty, and safe for concurrent use.
type Orders struct {
	mu     sync.Mutex
	latest map[string]control.BreakerOrder
}

// Take keeps an order unless it has a later one or no room, and reports whether it did.
func (o *Orders) Take(order control.BreakerOrder) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.take(order)
}

func (o *Orders) take(order control.BreakerOrder) bool {
	last, known := o.latest[order.Name]
	if !order.Supersedes(&last) || !known && len(o.latest) >= MaxOrders {
		return false
	}
	if o.latest == nil {
		o.latest = map[string]control.BreakerOrder{}
	}
	o.latest[order.Name] = order
	return true
}

// Issue dates an order after the latest on its breaker, whatever the clocks say, and keeps it if there is room.
func (o *Orders) Issue(now time.Time, order control.BreakerOrder) (_ control.BreakerOrder, kept bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	order.At = now.UTC().Truncate(time.Microsecond)
	if last := o.latest[order.Name]; !order.At.After(last.At) {
		order.At = last.At.Add(time.Microsecond)
	}
	return order, o.take(order)
}

// Of gives the zero order for a breaker that has had none.
func (o *Orders) Of(name string) control.BreakerOrder {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.latest[name]
}

// All lists them by name.
func (o *Orders) All() []control.BreakerOrder {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.SortedFunc(maps.Values(o.latest), func(a, b control.BreakerOrder) int { return strings.Compare(a.Name, b.Name) })
}

// Describe says what an order does, without who gave it or why.
func Describe(order *control.BreakerOrder) string {
	switch {
	case order.Force == "":
		return fmt.Sprintf("Reset the breaker %s.", order.Name)
	case order.Until.IsZero():
		return fmt.Sprintf("Forced the breaker %s %s until it is reset.", order.Name, order.Force)
	}
	return fmt.Sprintf("Forced the breaker %s %s until %s.", order.Name, order.Force, order.Until.UTC().Format(time.RFC3339))
}
