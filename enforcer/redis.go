package enforcer

import (
	"context"
	"errors"
	"time"

	"github.com/levee/levee/enforcer/internal/challenge/redisclaims"
	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/enforcer/internal/limit/redisboard"
	"github.com/levee/levee/enforcer/internal/redisvalues"
	"github.com/levee/levee/internal/breakerstore"
	"github.com/levee/levee/internal/redisconn"
	"github.com/levee/levee/internal/wake"
)

const (
	valuesEvery = 100 * time.Millisecond
	// valuesRetry is the pause after a failure, and the longest that a turn may take.
	valuesRetry = time.Second
)

// useRedis gives the parts that gates share one pool of connections.
func (g *Gate) useRedis() (err error) {
	r := &g.options.Redis
	if r.URL == "" {
		return nil
	}
	g.redis, err = redisconn.Open(redisconn.Options{URL: r.URL, Password: r.Password, SentinelPassword: r.SentinelPassword, TLS: r.TLS, Prefix: r.Prefix})
	if err != nil {
		return err
	}
	g.syncer, g.breaking.store = limit.NewSyncer(g.limiter, redisboard.New(g.redis)), breakerstore.New(g.redis)
	g.claims, g.values = redisclaims.New(g.redis), redisvalues.New(g.redis)
	return nil
}

func (g *Gate) sharingChanged(err error) {
	if g.counters.sharingFails.Store(err != nil); err != nil {
		g.warn(redisAway, "error", err)
	}
}

// shareValues exchanges adaptive ratios and devices' scores with Redis. It sends nothing while neither is in use.
func (g *Gate) shareValues(ctx context.Context) {
	for wait := valuesEvery; wake.After(ctx, wait); {
		wait = valuesEvery
		if err := g.exchangeValues(ctx); err != nil && ctx.Err() == nil {
			wait = valuesRetry
			g.warn(unsharedValues, "error", err)
		}
	}
}

func (g *Gate) exchangeValues(ctx context.Context) error {
	defer g.failOpen()
	ctx, cancel := context.WithTimeout(ctx, valuesRetry)
	defer cancel()
	p := g.policy.Load()
	return errors.Join(g.agreeOnRatios(ctx, p.feedbacks), g.shareDevices(ctx, p.devices))
}
