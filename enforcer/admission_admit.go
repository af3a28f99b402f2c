package enforcer

import (
	"context"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/levee/levee/enforcer/internal/admission"
	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

// originPlace is a request's hold on the origin, which lasts until the status line.
type originPlace struct {
	ticket   *admission.Ticket
	observed bool
}

// admittedKey marks the context of a request that has a place, for the proxy's transport.
type admittedKey struct{}

// admit waits for a place at the origin, or sheds the request. It gives the request to go on with.
func (x *exchange) admit(r *http.Request, v *verdict) (admitted *http.Request) {
	if admitted = r; v.refuses() || x.site == nil || x.policy.admission.queue.Places == 0 {
		return r
	}
	g, queue := x.gate, &x.gate.admission.queue
	defer g.failOpen()
	lane, bypass := x.laneOf(v)
	if bypass {
		return r
	}
	if x.site.ceiling == schemas.Allow {
		queue.Observe()
		x.place.observed = true
		return r
	}
	admitted = r.WithContext(context.WithValue(r.Context(), admittedKey{}, true))
	uploads := !readAhead(admitted)
	g.noticeShedding()
	t := queue.Enter(g.options.Now(), admission.Request{Lane: lane, Client: x.queueClient(v), Retry: admission.IsRetry(r.Header)})
	if x.place.ticket = t; t.Turn != nil {
		awaitTurn(r.Context(), t.Turn, t.Patience)
	}
	if queue.Settle(g.options.Now(), t, r.Context().Err() != nil) != admission.Admitted {
		v.outcome, v.count = schemas.GateShed, limit.Result{RetryAfter: comeBackAfter(t.Weight)}
		x.event.Gate, x.event.Refused = v.outcome, true
		// A probe must not last for as long as its client takes to read the refusal.
		x.leaveBreakers()
		g.noticeShedding()
	} else if uploads {
		admitted.Body = &upload{ReadCloser: r.Body, ctx: r.Context(), gate: g, ticket: t, unread: r.ContentLength, grace: uploadGrace}
	}
	return admitted
}

func awaitTurn(ctx context.Context, turn <-chan struct{}, patience time.Duration) {
	deadline := time.NewTimer(patience)
	defer deadline.Stop()
	select {
	case <-turn:
	case <-deadline.C:
	case <-ctx.Done():
	}
}

// leaveOrigin does nothing a second time.
func (x *exchange) leaveOrigin() {
	if queue := &x.gate.admission.queue; x.place.ticket != nil {
		queue.Release(x.gate.options.Now(), x.place.ticket)
	} else if x.place.observed {
		queue.Observed()
	}
	x.place = originPlace{}
}

func (x *exchange) laneOf(v *verdict) (name string, bypass bool) {
	switch rule := x.priority(); {
	case rule != nil && rule.weight == 0:
		return "", true
	// Whoever has passed a challenge is taken for a person.
	case v.suspect && v.outcome != schemas.GatePassed:
		return admission.Suspects, false
	case v.exempt && x.policy.exemptions.OfEvent(&x.event) == match.GuardCrawler:
		return admission.Crawlers, false
	case rule != nil:
		return rule.name, false
	}
	return admission.Default, false
}

// priority lowers a request if either reading of its path fits, and favours it only if both do, so that no spelling pays.
func (x *exchange) priority() *priority {
	literal, resolved := classify.Readings(x.event.Path)
	for i := range x.policy.admission.priorities {
		rule := &x.policy.admission.priorities[i]
		if len(rule.tiers) > 0 && !slices.Contains(rule.tiers, x.tier) {
			continue
		}
		fits := rule.fits(&x.request, resolved)
		if literal != resolved && fits != (rule.weight == admission.Low) {
			fits = rule.fits(&x.request, literal)
		}
		if fits {
			return rule
		}
	}
	return nil
}

// queueClient tells apart the users behind one address. An exempt sender may be a gateway that speaks for many.
func (x *exchange) queueClient(v *verdict) uint64 {
	if v.exempt || x.tier == trusted {
		return 0
	}
	return uint64(x.sender(x.gate.keys.inFlight).Key())
}

// comeBackAfter is random, so that those who were shed together do not return together.
func comeBackAfter(weight admission.Weight) time.Duration {
	switch weight {
	case admission.High:
		return time.Second + rand.N(2*time.Second)
	case admission.Low:
		return 5*time.Second + rand.N(10*time.Second)
	default:
		return time.Second + rand.N(5*time.Second)
	}
}

func (g *Gate) noticeShedding() {
	switch spell, began, ended := g.admission.queue.News(g.options.Now()); {
	case began:
		g.notice("admission.shedding", about{}, "All %d places at the origin are taken, and the gate has begun to shed requests.", g.policy.Load().admission.queue.Places)
	case ended:
		g.notice("admission.recovered", about{}, "The gate no longer sheds requests. It shed %d in %s, the last at %s.",
			spell.Shed, spell.Last.Sub(spell.First).Round(time.Second), spell.Last.UTC().Format(time.RFC3339))
	}
}
