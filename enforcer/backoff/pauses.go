package backoff

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
)

// maxPauses bounds the places remembered. Beyond it, each request learns of its circuit by being refused.
const maxPauses = 1024

// place is a whole site, or one method and path on it.
type place struct{ host, method, path string }

func placeOf(r *http.Request, wholeSite bool) place {
	p := place{host: r.URL.Host + " " + r.Host}
	if !wholeSite {
		p.method, p.path = cmp.Or(r.Method, http.MethodGet), r.URL.Path
	}
	return p
}

type pause struct {
	until time.Time
	// spread keeps those who waited from all coming back at once.
	spread time.Duration
}

// pauses are the open circuits that a transport has met.
type pauses struct {
	mu     sync.Mutex
	places map[place]pause
}

func (p *pauses) add(r *http.Request, asked *refusal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if p.places == nil {
		p.places = map[place]pause{}
	}
	maps.DeleteFunc(p.places, func(_ place, held pause) bool { return !held.until.After(now) })
	if len(p.places) < maxPauses {
		p.places[placeOf(r, asked.wholeSite)] = pause{now.Add(asked.after), asked.base}
	}
}

// wait is 0 for a request that may go now.
func (p *pauses) wait(r *http.Request) (wait time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, wholeSite := range [...]bool{true, false} {
		if held, paused := p.places[placeOf(r, wholeSite)]; paused && time.Until(held.until) > 0 {
			wait = max(wait, time.Until(held.until)+rand.N(held.spread))
		}
	}
	return wait
}
