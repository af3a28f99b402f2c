package enforcer

import "github.com/levee/levee/internal/control"

// SetPause takes an order to pause or to resume, unless the gate has had a later one. A redisstore.Follower brings them.
// During a pause no decision, quota or cap refuses a request. The gate keeps its decisions and goes on reporting events.
func (g *Gate) SetPause(order control.Pause) {
	for {
		last := g.pause.Load()
		if last != nil && !order.Supersedes(last) || g.pause.CompareAndSwap(last, &order) {
			return
		}
	}
}

// inEffect gives the policy by which a request is judged now.
func (g *Gate) inEffect() *policy {
	p := g.policy.Load()
	if order := g.pause.Load(); order != nil && order.Paused && order.InForce(g.options.Now()) {
		return p.paused
	}
	return p
}

// enforcingNothing gives a copy whose sites have neither steps nor quotas.
func (p *policy) enforcingNothing() *policy {
	idle := *p
	idle.sites, idle.trial = make([]site, len(p.sites)), nil
	for i := range p.sites {
		idle.sites[i].name = p.sites[i].name
	}
	return &idle
}
