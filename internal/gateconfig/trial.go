package gateconfig

import (
	"net/netip"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/internal/config"
)

// Trial gives the part of some settings that a gate applies to the clients that they are tried on.
func Trial(settings *config.Config, covers func(netip.Addr) bool) *backstage.Trial[enforcer.Policy] {
	candidate := enforcer.Policy{Enforce: settings.Enforce.Action(), Allow: settings.Allow}
	candidate.Sites, candidate.Quotas = sitesAndQuotas(settings)
	return &backstage.Trial[enforcer.Policy]{Covers: covers, Candidate: candidate}
}
