package config

import (
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/classify"
)

const maxHotKeys = 16

// GateAdaptive holds the terms that all adaptive quotas have in common.
type GateAdaptive struct {
	Period       time.Duration `yaml:"period" min:"100ms" max:"1h" doc:"How long latency and errors are gathered. After 30 times this without data the limit is as written."`
	MinRequests  int           `yaml:"min_requests" min:"10" doc:"A period goes on until it has so many answers."`
	DeadBand     float64       `yaml:"dead_band" min:"0.001" max:"1" doc:"Share by which the ratio may be off before it moves."`
	Cooldown     time.Duration `yaml:"cooldown" min:"100ms" doc:"Rest after a change."`
	ErrorRate    float64       `yaml:"error_rate" min:"0.001" max:"1" doc:"Share of failed answers above which a period is bad."`
	ErrorPeriods int           `yaml:"error_periods" min:"1" doc:"So many bad periods in a row cut the limit."`
	ErrorCut     float64       `yaml:"error_cut" min:"0.001" max:"1" doc:"Share of the limit that such a cut takes."`
}

// HotKey limits an id that stands out from its peers.
type HotKey struct {
	Name      string        `yaml:"name" format:"name" required:"true" doc:"What the gate has seen outlives a reload under the same name."`
	By        string        `yaml:"by" enum:"user,device" doc:"Compare users or devices. Give exactly one of by, route, query and header."`
	Route     string        `yaml:"route" format:"route" doc:"Compare resources, whose id is what each * of this route stands for."`
	Query     string        `yaml:"query" doc:"Compare resources, whose id is this query parameter."`
	Header    string        `yaml:"header" format:"header" doc:"Compare resources, whose id a trusted proxy puts in this header."`
	Sites     []string      `yaml:"sites" format:"name" doc:"Only these sites."`
	Routes    []string      `yaml:"routes" format:"route" doc:"Only these routes."`
	Per       time.Duration `yaml:"per" min:"1s" max:"1h" doc:"The period in which requests are counted. By default 10s."`
	Factor    float64       `yaml:"factor" min:"1" max:"1000" doc:"An id is held to its peers' median plus this many IQRs. By default 3."`
	Floor     float64       `yaml:"floor" min:"1" max:"1000000000" doc:"No id is held to fewer requests in a period. By default 50."`
	MinPeers  int           `yaml:"min_peers" min:"4" max:"500" doc:"Among fewer ids none is limited. By default 20."`
	AlertOnly bool          `yaml:"alert_only" doc:"Count what would be refused, and refuse nothing."`
}

func defaultAdaptive() GateAdaptive {
	return GateAdaptive{Period: 2 * time.Second, MinRequests: 50, DeadBand: 0.1, Cooldown: 4 * time.Second, ErrorRate: 0.15, ErrorPeriods: 3, ErrorCut: 0.3}
}

func (d *decoder) checkAdapting(q *Quota, key string) {
	if !q.Adaptive && (q.Baseline != 0 || q.MinRatio != 0 || q.MaxRatio != 0) && d.lines[key+".adaptive"] == 0 {
		d.report(key, "has a baseline or a ratio, which needs adaptive: true")
	}
}

func (d *decoder) checkHotKeys(g *Gate, sites []Site) {
	if len(g.HotKeys) > maxHotKeys {
		d.report("gate.hot_keys", "has more than %d", maxHotKeys)
	}
	names := map[string]string{}
	for i := range g.HotKeys {
		k, key := &g.HotKeys[i], at("gate.hot_keys", i)
		d.claim(names, k.Name, key+".name")
		d.checkSiteNames(key+".sites", k.Sites, sites)
		if ids := slices.DeleteFunc([]string{"by", "route", "query", "header"}, func(name string) bool { return d.lines[join(key, name)] == 0 }); len(ids) != 1 {
			d.report(key, "needs exactly one of by, route, query and header")
		}
		if err := classify.CheckIDPattern(k.Route); k.Route != "" && err != nil {
			d.report(key+".route", "%v", err)
		}
		d.checkRoute(key+".route", k.Route)
		d.checkRoutes(key+".routes", k.Routes)
		if strings.ContainsAny(k.Query, "?=&#") {
			d.report(key+".query", "%.80q must be only the parameter's name, as room is for ?room=7", k.Query)
		}
		if len(k.Routes) > maxQuotaEntries {
			d.report(key+".routes", "has more than %d", maxQuotaEntries)
		}
		if id := &g.Identity; k.By == "device" && !id.namesDevice() || k.By == "user" && id.Headers.User == "" && id.JWT == (JWT{}) {
			d.report(key+".by", "needs gate.identity to name a header or a claim for the %s", k.By)
		}
	}
}
