package enforcer

import (
	"context"
	"net/netip"
	"time"

	"github.com/levee/levee/internal/wake"
	"github.com/levee/levee/schemas"
)

const (
	defaultMaxDecisions = 2_000_000
	sweepEvery          = time.Minute
)

// Reset replaces all decisions. Requests meet the old ones until the new ones are in place.
func (g *Gate) Reset(decisions []*schemas.Decision) { g.decisions.Reset(decisions) }

// Put adds a decision, or replaces the one with its id. An observed one never takes effect. The gate keeps no evidence.
func (g *Gate) Put(decision *schemas.Decision) { g.decisions.Put(decision) }

// Lift drops the decision with this id, if it is held.
func (g *Gate) Lift(id string) { g.decisions.Remove(id) }

// AddVisitor says that an address has had a good history on a site since the given time, so that decisions on
// strangers spare it. The earliest time counts. The gate remembers about a million.
func (g *Gate) AddVisitor(site string, addr netip.Addr, since time.Time) {
	g.decisions.Visitors.Add(site, schemas.AddressSubject(addr), since)
}

func (g controls) PutVisitors(page []byte) {
	if err := g.decisions.Visitors.PutPage(page); err != nil {
		g.counters.unreadVisitors.Add(1)
		g.warn(unreadVisitors, "error", err)
	}
}

func (g *Gate) sweep(ctx context.Context) {
	for wake.After(ctx, sweepEvery) {
		g.decisions.Sweep(g.options.Now())
	}
}
