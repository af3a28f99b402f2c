package main

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/levee/levee/internal/actions/store/redisstore"
	"github.com/levee/levee/schemas"
)

// enforcer is the memory that a follower fills. It keeps what is lifted, and notes when each decision came.
type enforcer struct {
	follower *redisstore.Follower
	mu       sync.Mutex
	arrivals []arrival
}

type arrival struct {
	*schemas.Decision
	at time.Time
}

// follow returns once an enforcer follows the group's decisions, which it does until the context ends.
func (b *bench) follow(ctx context.Context, g *group) (e *enforcer, err error) {
	e = new(enforcer)
	// By this clock no decision on an old log has ended.
	epoch := func() time.Time { return time.Unix(0, 0) }
	if e.follower, err = redisstore.NewFollower(redisstore.Options{URL: b.redis, Prefix: g.prefix(), Now: epoch}, e); err != nil {
		return nil, err
	}
	go e.follower.Run(ctx)
	return e, e.catchUp(ctx)
}

// catchUp waits for all that Redis has now.
func (e *enforcer) catchUp(ctx context.Context) error {
	asked := time.Now()
	return await(ctx, "the follower to have what Redis has", time.Minute, func() (bool, error) {
		waited, status := time.Since(asked), e.follower.Status()
		return status.InSync && status.Stale < waited, nil
	})
}

func (e *enforcer) Reset(decisions []*schemas.Decision) {
	for _, d := range decisions {
		e.Put(d)
	}
}

func (e *enforcer) Put(d *schemas.Decision) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.arrivals = append(e.arrivals, arrival{d, time.Now()})
}

func (*enforcer) Lift(string) {}

func (e *enforcer) arrived() []arrival {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.arrivals)
}
