package config

import (
	"slices"
	"time"
)

const maxBreakers, maxRampSteps = 64, 16

// Breaker is one circuit breaker.
type Breaker struct {
	Name               string        `yaml:"name" format:"name" required:"true" doc:"Its state outlives a reload under the same name, and orders go by it."`
	Sites              []string      `yaml:"sites" format:"name" doc:"Only these sites."`
	Routes             []string      `yaml:"routes" format:"route" doc:"Only these routes."`
	Methods            []string      `yaml:"methods" doc:"Only these methods. GET covers HEAD."`
	MessageTypes       []string      `yaml:"message_types" doc:"Only these kinds of message, where * is any."`
	SlowRoutes         []string      `yaml:"slow_routes" format:"route" doc:"Routes that may take any time, such as long polls. Their failures still count."`
	FailureRate        float64       `yaml:"failure_rate" min:"0.01" max:"1" doc:"Share of failed requests that opens it. By default 0.5."`
	MinRequests        int           `yaml:"min_requests" min:"1" max:"1000000" doc:"Requests that it needs to see before it opens. By default 20."`
	Latency            time.Duration `yaml:"latency" min:"1ms" max:"1h" doc:"It opens when the 95th percentile is beyond this. By default 2s."`
	Window             time.Duration `yaml:"window" min:"1s" max:"1h" doc:"What it looks at, or on a quiet site up to six times as much. By default 10s."`
	OpenFor            time.Duration `yaml:"open_for" min:"100ms" max:"1h" doc:"Time before each probe. By default 5s."`
	Ramp               []int         `yaml:"ramp" min:"1" max:"1000000" doc:"Requests at once, step by step, after a good probe. By default 5, 10 and 50. A leading 1 stands for the probe."`
	RampStep           time.Duration `yaml:"ramp_step" min:"100ms" max:"1h" doc:"Length of each step. By default 1s."`
	Tighten            float64       `yaml:"tighten" min:"0.01" max:"1" doc:"Multiplies its requests' quotas, and idle timeouts, until it has closed again. By default 0.5."`
	SubjectFailureRate float64       `yaml:"subject_failure_rate" min:"0.01" max:"1" doc:"Opens the breaker of a suspect, or of a client that keeps being limited. By default half of failure_rate."`
}

func (d *decoder) checkBreakers(breakers []Breaker, sites []Site) {
	if len(breakers) > maxBreakers {
		d.report("gate.breakers", "has more than %d; a breaker can list several routes", maxBreakers)
	}
	names, upstream := map[string]string{}, ""
	var flows []reach
	for i := range breakers {
		b, key := &breakers[i], at("gate.breakers", i)
		d.claim(names, b.Name, key+".name")
		if filters := len(b.Sites) + len(b.Routes) + len(b.Methods) + len(b.MessageTypes); filters == 0 && upstream != "" {
			d.report(key, "needs sites, routes, methods or message_types, since %s is the upstream's breaker already", upstream)
		} else if filters == 0 {
			upstream = key
		} else {
			flows = append(flows, reach{key, b.Name, b.Sites, b.Routes, b.Methods, b.MessageTypes})
		}
		if max(len(b.Routes), len(b.SlowRoutes)) > maxQuotaEntries {
			d.report(key, "has more than %d routes", maxQuotaEntries)
		}
		if len(b.Ramp) > maxRampSteps || !slices.IsSorted(b.Ramp) {
			d.report(key+".ramp", "must be up to %d numbers, none lower than the one before", maxRampSteps)
		}
		d.checkSitesAndMethods(key, b.Sites, b.Methods, sites)
		d.checkRoutes(key+".routes", b.Routes)
		d.checkRoutes(key+".slow_routes", b.SlowRoutes)
	}
	d.checkShadows(flows)
}
