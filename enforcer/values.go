package enforcer

import (
	"context"
	"errors"
	"time"

	"github.com/levee/levee/internal/wake"
)

const (
	valuesEvery = 100 * time.Millisecond
	// valuesRetry is the pause after a failure, and the longest that a turn may take.
	valuesRetry = time.Second
)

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
