package config

import (
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"
)

// GateAdmission caps the requests at the origin, and says what stands in for it.
type GateAdmission struct {
	InFlight   int           `yaml:"in_flight" min:"0" max:"1000000" doc:"Requests that may await the origin's answer at once, at this gate. By default there is no cap."`
	Waiting    int           `yaml:"waiting" min:"1" max:"1000000" doc:"Requests that may wait for a place. By default 4 times in_flight, and at least 256."`
	MaxWait    time.Duration `yaml:"max_wait" min:"1ms" max:"30s" doc:"How long one may wait. A tenth of it holds in a line that has not emptied for so long."`
	RetryShare float64       `yaml:"retry_share" min:"0.001" max:"1" doc:"Part of recent traffic that may be retries while all places are taken."`
	Priorities []Priority    `yaml:"priorities" doc:"The first that fits counts. Other requests are of normal priority."`
	LastGood   LastGood      `yaml:"last_good" doc:"Public answers that stand in when a request is shed or its circuit is open."`
	Fallbacks  []Fallback    `yaml:"fallbacks" doc:"Fixed answers for the same cases, where no last good one is kept. The first that fits counts."`
}

// Priority gives the requests that fit all its filters a line of their own.
type Priority struct {
	Name    string   `yaml:"name" format:"name" required:"true" doc:"Names its line in the metrics."`
	Level   string   `yaml:"level" enum:"high,normal,low,bypass" required:"true" doc:"Waiting lines share the origin as 16, 4 and 1. With bypass a request needs no place."`
	Sites   []string `yaml:"sites" format:"name" doc:"Only these sites."`
	Routes  []string `yaml:"routes" format:"route" doc:"Only these routes."`
	Methods []string `yaml:"methods" doc:"Only these methods. GET covers HEAD."`
	Tiers   []string `yaml:"tiers" enum:"anonymous,signed_in,enterprise,trusted" doc:"Only these tiers."`
}

// LastGood says which answers are kept.
type LastGood struct {
	Routes        []string      `yaml:"routes" format:"route" doc:"Routes that look the same from every address. Without any, nothing is kept."`
	MaxAge        time.Duration `yaml:"max_age" min:"1s" max:"30d" doc:"No older answer is served."`
	MaxMiB        int           `yaml:"max_mib" min:"1" max:"16384" doc:"Memory for the answers."`
	IgnoreHeaders []string      `yaml:"ignore_headers" format:"header" doc:"Further request headers that shape no answer. An answer to a request with an unknown one is not kept."`
}

// Fallback is a fixed answer.
type Fallback struct {
	Sites       []string `yaml:"sites" format:"name" doc:"Only these sites."`
	Routes      []string `yaml:"routes" format:"route" doc:"Only these routes."`
	Methods     []string `yaml:"methods" doc:"Only these methods. By default GET, which covers HEAD."`
	Status      int      `yaml:"status" min:"200" max:"599" doc:"By default 503."`
	ContentType string   `yaml:"content_type" doc:"By default what the file's name or the text suggests."`
	Body        string   `yaml:"body" doc:"The answer's text."`
	File        string   `yaml:"file" format:"path" doc:"File of up to 1 MiB with the answer, read again at each reload."`
}

func defaultAdmission() GateAdmission {
	return GateAdmission{MaxWait: time.Second, RetryShare: 0.1, LastGood: LastGood{MaxAge: time.Hour, MaxMiB: 32}}
}

const maxPriorities = 64

func (d *decoder) checkAdmission(a *GateAdmission, sites []Site) {
	const key = "gate.admission"
	for _, name := range [...]string{"waiting", "max_wait", "retry_share", "priorities"} {
		if d.lines[join(key, name)] > 0 && d.lines[key+".in_flight"] == 0 {
			d.report(key+".in_flight", "is required with %s", name)
			break
		}
	}
	if d.lines[key+".last_good"] > 0 && d.lines[key+".last_good.routes"] == 0 {
		d.report(key+".last_good.routes", "is required; /** is the whole site")
	}
	if max(len(a.Priorities), len(a.Fallbacks)) > maxPriorities {
		d.report(key, "has more than %d priorities, or as many fallbacks; each can list several routes", maxPriorities)
	}
	d.checkFilters(key+".last_good", nil, a.LastGood.Routes, nil, sites)
	names := map[string]string{}
	var lines []reach
	for i, p := range a.Priorities {
		entry := at(key+".priorities", i)
		if d.claim(names, p.Name, entry+".name"); slices.Contains([]string{"default", "suspects", "crawlers", "heavy", "uploads"}, p.Name) {
			d.report(entry+".name", "%q is a built-in line; choose another name", p.Name)
		}
		d.checkFilters(entry, p.Sites, p.Routes, p.Methods, sites)
		lines = append(lines, reach{entry, p.Name, p.Sites, p.Routes, p.Methods, p.Tiers})
	}
	d.checkShadows(lines)
	for i := range a.Fallbacks {
		d.checkFallback(at(key+".fallbacks", i), &a.Fallbacks[i], sites)
	}
}

func (d *decoder) checkFallback(key string, f *Fallback, sites []Site) {
	d.checkFilters(key, f.Sites, f.Routes, f.Methods, sites)
	switch mediaType, _, err := mime.ParseMediaType(f.ContentType); {
	case f.Body != "" && f.File != "":
		d.report(key, "has both body and file; remove one")
	case f.Status/100 == 3:
		d.report(key+".status", "cannot be a redirect")
	case f.Status == http.StatusNoContent && f.Body+f.File != "":
		d.report(key+".status", "204 cannot have a body")
	case f.ContentType != "" && (err != nil || !strings.Contains(mediaType, "/")):
		d.report(key+".content_type", "%.80q is not a content type such as application/json", f.ContentType)
	}
}

// checkFilters checks the sites, routes and methods of an entry.
func (d *decoder) checkFilters(key string, names, routes, methods []string, sites []Site) {
	if len(routes) > maxQuotaEntries {
		d.report(key+".routes", "has more than %d", maxQuotaEntries)
	}
	d.checkRoutes(key+".routes", routes)
	d.checkSitesAndMethods(key, names, methods, sites)
}
