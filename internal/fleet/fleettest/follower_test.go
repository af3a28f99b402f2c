//go:build linux

package fleettest

import (
	"maps"
	"sync"

	"github.com/levee/levee/internal/actions/store/redisstore"
	"github.com/levee/levee/schemas"
)

// memory is an enforcer's, and also keeps every decision that it has ever had.
type memory struct {
	mu         sync.Mutex
	held, seen map[string]*schemas.Decision
}

func (f *fleet) follow() *memory {
	m := &memory{held: map[string]*schemas.Decision{}, seen: map[string]*schemas.Decision{}}
	follower, err := redisstore.NewFollower(redisstore.Options{URL: f.redis.URL()}, m)
	f.check(err)
	var running sync.WaitGroup
	running.Go(func() { follower.Run(f.Context()) })
	f.Cleanup(running.Wait)
	return m
}

func (m *memory) Reset(decisions []*schemas.Decision) {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.held)
	for _, d := range decisions {
		m.held[d.ID], m.seen[d.ID] = d, d
	}
}

func (m *memory) Put(d *schemas.Decision) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.held[d.ID], m.seen[d.ID] = d, d
}

func (m *memory) Lift(id string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.held, id)
}

func (m *memory) copies() (held, seen map[string]*schemas.Decision) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.held), maps.Clone(m.seen)
}
