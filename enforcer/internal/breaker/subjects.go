package breaker

import (
	"maps"
	"sync"
	"sync/atomic"
	"time"
)

const (
	maxMarks, maxOwn = 16384, 1024
	// keepFor is how long a mark lasts, and a circuit that is not used.
	keepFor = 5 * time.Minute
)

// Marks are the clients who keep being limited. The zero value is empty, and safe for concurrent use.
type Marks struct {
	any    atomic.Bool
	mu     sync.RWMutex
	marked map[Client]time.Time
}

// Add marks a client. When there is no room, it goes on counting like any other.
func (m *Marks) Add(now time.Time, client Client) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.marked == nil {
		m.marked = map[Client]time.Time{}
	}
	if _, known := m.marked[client]; known || len(m.marked) < maxMarks {
		m.marked[client] = now
		m.any.Store(true)
	}
}

// Has reports whether a client was marked lately.
func (m *Marks) Has(now time.Time, client Client) bool {
	if !m.any.Load() {
		return false
	}
	m.mu.RLock()
	defer m.mu.RUnlock()
	at, known := m.marked[client]
	return known && now.Sub(at) < keepFor
}

// Sweep makes room.
func (m *Marks) Sweep(now time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.marked, func(_ Client, at time.Time) bool { return now.Sub(at) >= keepFor })
	m.any.Store(len(m.marked) > 0)
}

// Own holds circuits for single clients. The zero value is empty, and safe for concurrent use.
type Own struct {
	mu       sync.Mutex
	circuits map[Client]*ownCircuit
}

type ownCircuit struct {
	*Circuit
	used time.Time
}

// Of gives a client's circuit, which it has made if need be, or nil when there is no room.
func (o *Own) Of(now time.Time, client Client, create func() *Circuit) *Circuit {
	o.mu.Lock()
	defer o.mu.Unlock()
	own := o.circuits[client]
	if own == nil {
		if len(o.circuits) >= maxOwn {
			return nil
		}
		if o.circuits == nil {
			o.circuits = map[Client]*ownCircuit{}
		}
		own = &ownCircuit{Circuit: create()}
		o.circuits[client] = own
	}
	own.used = now
	return own.Circuit
}

// SetTerms keeps each circuit's state.
func (o *Own) SetTerms(terms Terms) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, own := range o.circuits {
		own.SetTerms(terms)
	}
}

// Sweep makes room.
func (o *Own) Sweep(now time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	maps.DeleteFunc(o.circuits, func(_ Client, own *ownCircuit) bool { return now.Sub(own.used) >= keepFor })
}

// Clear forgets all circuits.
func (o *Own) Clear() {
	o.mu.Lock()
	defer o.mu.Unlock()
	clear(o.circuits)
}

// Open counts the circuits that are not closed.
func (o *Own) Open() (open int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, own := range o.circuits {
		if !own.Calm() {
			open++
		}
	}
	return open
}
