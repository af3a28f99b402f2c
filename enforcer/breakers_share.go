package enforcer

import (
	"context"
	"crypto/rand"
	"sync/atomic"
	"time"

	"github.com/levee/levee/enforcer/internal/breaker"
	"github.com/levee/levee/internal/breakerstore"
	"github.com/levee/levee/internal/wake"
)

const (
	breakerTurn = 200 * time.Millisecond
	// sweepTurns is how many turns pass between sweeps.
	sweepTurns = 25
)

// breaking is what a gate's breakers have in common.
type breaking struct {
	began   time.Time
	orders  breakerstore.Orders
	limited breaker.Marks
	idle    idleConnections

	// store is nil without Redis. holder names this gate in a probe token.
	store  *breakerstore.Store
	holder string
	shared atomic.Bool
	// news cuts short the wait for the next turn.
	news chan struct{}

	// start begins the background work, and is nil once it has. It belongs to Reload.
	start func()
}

// prepareBreakers leaves the background work until there is a breaker.
func (g *Gate) prepareBreakers(ctx context.Context) {
	b := &g.breaking
	b.holder, b.news = rand.Text(), make(chan struct{}, 1)
	b.began = g.options.Now().Truncate(time.Microsecond)
	b.start = func() {
		g.workers.Go(func() { g.tendBreakers(ctx) })
		if b.store != nil {
			g.workers.Go(func() { g.shareBreakers(ctx) })
		}
	}
	g.startBreakers(g.policy.Load())
}

// startBreakers follows each reload.
func (g *Gate) startBreakers(p *policy) {
	for _, f := range p.breakers.all {
		f.circuit.SetTerms(f.terms)
		f.own.SetTerms(f.ownTerms)
	}
	if g.obeyOrders(); len(p.breakers.all) > 0 && g.breaking.start != nil {
		g.breaking.start()
		g.breaking.start = nil
	}
}

// tendBreakers lets time pass for circuits that no request comes to.
func (g *Gate) tendBreakers(ctx context.Context) {
	for turn := 1; wake.After(ctx, breakerTurn); turn++ {
		g.tend(turn%sweepTurns == 0)
	}
}

func (g *Gate) tend(sweeps bool) {
	defer g.failOpen()
	p, now, share := g.inEffect(), g.options.Now(), 1.0
	for _, f := range p.breakers.all {
		if s := f.circuit.Status(now); !f.circuit.Calm() && s.Clients == 0 {
			share = min(share, f.Tighten)
		}
		if sweeps {
			f.own.Sweep(now)
		}
	}
	if sweeps {
		g.breaking.limited.Sweep(now)
	}
	if share < 1 && !p.observesOnly() {
		g.breaking.idle.closeAfter(now, share)
	}
}

// shareBreakers keeps the circuits and Redis in step. While that fails, each circuit is on its own.
func (g *Gate) shareBreakers(ctx context.Context) {
	for ; ctx.Err() == nil; wake.By(ctx, breakerTurn, g.breaking.news) {
		all := g.policy.Load().breakers.all
		if len(all) == 0 {
			continue
		}
		err := g.exchangeBreakers(ctx, all)
		if g.breaking.shared.Store(err == nil); err == nil || ctx.Err() != nil {
			continue
		}
		for _, f := range all {
			f.circuit.Join(0)
		}
		g.warn(breakersAlone, "error", err)
	}
}

func (g *Gate) exchangeBreakers(ctx context.Context, all []*fuse) error {
	b := &g.breaking
	stored, err := b.store.Exchange(ctx, g.options.Now(), &b.orders)
	if g.obeyOrders(); err != nil {
		return err
	}
	for _, f := range all {
		now, theirs := g.options.Now(), breaker.Shared(stored[f.Name].State)
		f.circuit.Join(max(g.syncer.Stats().Gates, 1))
		f.circuit.Adopt(now, theirs)
		own := f.circuit.Shared(now)
		if own.Supersedes(&theirs) || !theirs.Supersedes(&own) && now.Sub(stored[f.Name].Seen) >= breakerstore.RenewEvery {
			if err := b.store.Put(ctx, f.Name, breakerstore.Circuit{State: breakerstore.State(own), Seen: now}); err != nil {
				return err
			}
		}
		held := false
		if take, keep := f.circuit.WantsToken(now); take {
			if held, err = b.store.Token(ctx, f.Name, breakerstore.State(own), b.holder, keep); err != nil {
				return err
			}
		}
		f.circuit.SetToken(own.Stamp, held)
	}
	return nil
}
