package enforcer

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/internal/match"
)

// trial is a [backstage.Trial] made ready for requests.
type trial struct {
	covers func(netip.Addr) bool
	policy policy
}

// compileTrial makes the trial's own parts. The rest is taken from its policy by [trial.inherit].
func (g *Gate) compileTrial(from *backstage.Trial[Policy], own []netip.Addr, p *policy) (*trial, error) {
	t, candidate := &trial{covers: from.Covers}, &from.Candidate
	t.policy.exemptions = match.NewExemptions(candidate.Allow, p.proxies, own, p.exemptions.IsCrawler)
	if err := errors.Join(t.policy.useSites(candidate), t.policy.useQuotas(candidate.Quotas, g.keys.quota)); err != nil {
		return nil, fmt.Errorf("trial: %w", err)
	}
	return t, nil
}

// forClient gives the trial's policy to a client that it covers.
func (p *policy) forClient(client netip.Addr) *policy {
	if p.trial != nil && p.trial.covers(client) {
		return &p.trial.policy
	}
	return p
}

func (t *trial) inherit(p *policy) {
	own := t.policy
	t.policy = *p
	t.policy.sites, t.policy.hosts, t.policy.exemptions, t.policy.trial = own.sites, own.hosts, own.exemptions, nil
}
