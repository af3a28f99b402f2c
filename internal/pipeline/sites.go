package pipeline

import (
	"slices"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/match"
)

// hostTable finds a host's site.
type hostTable struct {
	match.Hosts
	names []string
}

func newHostTable(settings *config.Config) hostTable {
	t := hostTable{names: settings.SiteNames()}
	for _, configured := range settings.Sites {
		t.Add(slices.Index(t.names, configured.Name), configured.Name, configured.Hosts)
	}
	return t
}
