package gateconfig

import (
	"log/slog"
	"slices"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/schemas"
)

// The most costs that a quota can list, and the greatest.
const maxCosts, maxCost = 256, 1_000_000_000

// Rehearsal gives a function that counts a logged request against the settings' quotas, as if they were enforced, and reports
// whether they refuse it. It is given one of so many shares of the senders, so a count that many have in common is cut to match.
func Rehearsal(settings *config.Config, host Host, shares int) (func(*schemas.Event) bool, error) {
	policy := enforcer.Policy{
		Enforce: schemas.Ban, TrustedProxies: settings.TrustedProxies, Allow: settings.Allow, Own: host.Own, IsCrawler: host.IsCrawler,
		Identity: enforcer.Identity{EnterpriseTiers: settings.Gate.Identity.EnterpriseTiers, TrustedTiers: settings.Gate.Identity.TrustedTiers},
	}
	policy.Sites, policy.Quotas = sitesAndQuotas(settings)
	for i := range policy.Sites {
		policy.Sites[i].Enforce = nil
	}
	personal := []enforcer.Key{enforcer.ByAddress, enforcer.ByNetwork, enforcer.ByUser, enforcer.ByDevice}
	for i := range policy.Quotas {
		q := &policy.Quotas[i]
		if len(q.By) == 0 || slices.ContainsFunc(q.By, func(key enforcer.Key) bool { return slices.Contains(personal, key) }) {
			continue
		}
		// Each request stands for one in every share.
		if len(q.Costs) < maxCosts {
			q.Costs = append(q.Costs, enforcer.Cost{Cost: 1})
		}
		for j := range q.Costs {
			q.Costs[j].Cost = min(q.Costs[j].Cost*shares, maxCost)
		}
	}
	gate, err := offline(&policy)
	if err != nil {
		return nil, err
	}
	return func(e *schemas.Event) bool { return gate.Rehearse(e, e.Time, schemas.Allow).RefusedBy != "" }, nil
}

// MessageRehearsal gives [backstage.Controls.RehearseMessage] under the settings. It reads no key.
func MessageRehearsal(settings *config.Config) (func(sender *schemas.Event, text []byte) (string, error), error) {
	policy := enforcer.Policy{WebSockets: webSockets(&settings.Gate.WebSockets), Breakers: breakers(settings.Gate.Breakers)}
	policy.Sites, policy.Quotas = sitesAndQuotas(settings)
	if err := addPayloadChecks(&policy.WebSockets, &settings.Gate.WebSockets.Checks, true); err != nil {
		return nil, err
	}
	gate, err := offline(&policy)
	if err != nil {
		return nil, err
	}
	return gate.RehearseMessage, nil
}

// offline makes a gate that serves nobody. It signs nothing, so its secret is none.
func offline(policy *enforcer.Policy) (backstage.Controls[enforcer.Policy], error) {
	const maxKeys = 1 << 16
	gate, err := enforcer.New(enforcer.Options{Secret: make([]byte, 32), Policy: *policy, MaxKeys: maxKeys, MaxDecisions: 1, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return nil, err
	}
	// It goes on answering from memory, with no goroutine left to stop.
	gate.Close()
	return backstage.Of(gate), nil
}
