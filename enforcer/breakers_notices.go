package enforcer

import (
	"github.com/levee/levee/enforcer/internal/breaker"
	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/internal/wake"
)

// breakerChanged is called under the circuit's lock.
func (g *Gate) breakerChanged(name string, c *breaker.Change) {
	wake.Nudge(g.breaking.news)
	whom := "all clients"
	if c.Clients > 0 {
		whom = "the few clients that it has heard from"
	}
	switch c.Cause {
	case breaker.Failures:
		g.notice("breaker.opened", about{}, "The breaker %s opened for %s: %d of %d requests failed.", name, whom, c.Bad, c.Requests)
	case breaker.Latency:
		g.notice("breaker.opened", about{}, "The breaker %s opened for %s: %d of %d requests took too long. If some are meant to, list their routes in slow_routes.",
			name, whom, c.Bad, c.Requests)
	case breaker.Spread:
		g.notice("breaker.opened", about{}, "The breaker %s opened for all clients, after %d had fared badly.", name, c.Bad)
	case breaker.Relapse:
		if c.State == control.BreakerOpen {
			g.notice("breaker.fell_back", about{}, "The breaker %s opened again for %s: %d of %d requests in its ramp went badly.", name, whom, c.Bad, c.Requests)
		} else {
			g.notice("breaker.fell_back", about{}, "The breaker %s went back to %d requests at once: %d of %d went badly.", name, c.Concurrency, c.Bad, c.Requests)
		}
	case breaker.Recovery:
		g.notice("breaker.closed", about{}, "The breaker %s closed at the end of its ramp.", name)
	case breaker.Lapse:
		g.notice("breaker.closed", about{}, "The breaker %s closed, since no request had come to probe it.", name)
	}
}

func (g *Gate) ownBreakerChanged(name string, whom about, c *breaker.Change) {
	if c.Cause == breaker.Failures || c.Cause == breaker.Latency {
		g.notice("breaker.subject", whom, "The breaker %s opened for this client alone: it is being limited, and %d of its %d requests went badly.", name, c.Bad, c.Requests)
	}
}
