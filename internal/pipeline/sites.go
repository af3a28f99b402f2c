package pipeline

import (
	"strings"

	"github.com/levee/levee/detector"
	"github.com/levee/levee/internal/config"
)

// site is what the core keeps for one site.
type site struct {
	name  string
	judge *detector.Judge
	masks maskWatch
	// active says that the site has had events in the open tick.
	active bool
}

// siteTable finds a host's site. Index 0 is the default site, and the rest follow the config.
type siteTable struct {
	all []*site
	// byHost also holds each site's own name, and each wildcard as its suffix with the leading dot.
	byHost map[string]int
}

func newSiteTable(settings *config.Config, seed uint64) siteTable {
	t := siteTable{byHost: map[string]int{}}
	add := func(name string) int {
		t.all = append(t.all, &site{name: name, judge: detector.NewJudge(name, settings.Detectors, seed)})
		return len(t.all) - 1
	}
	add(config.DefaultSite)
	for _, configured := range settings.Sites {
		index := 0
		if configured.Name != config.DefaultSite {
			index = add(configured.Name)
		}
		if _, taken := t.byHost[strings.ToLower(configured.Name)]; !taken {
			t.byHost[strings.ToLower(configured.Name)] = index
		}
		for _, host := range configured.Hosts {
			t.byHost[strings.ToLower(strings.TrimPrefix(host, "*"))] = index
		}
	}
	return t
}

func (t *siteTable) indexOf(host string) int {
	if len(t.byHost) == 0 {
		return 0
	}
	for host != "" {
		if index, ok := t.byHost[host]; ok {
			return index
		}
		dot := strings.IndexByte(host[1:], '.')
		if dot < 0 {
			break
		}
		host = host[dot+1:]
	}
	return 0
}

func (t *siteTable) names() []string {
	names := make([]string, len(t.all))
	for i, site := range t.all {
		names[i] = site.name
	}
	return names
}
