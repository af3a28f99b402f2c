package enforcer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/levee/levee/enforcer/internal/breaker"
	"github.com/levee/levee/internal/match"
)

const maxBreakers, maxBreakerName, maxRampSteps = 64, 64, 16

// Breaker answers requests with 503 while the origin fails them or is slow. Each zero value means the default.
type Breaker struct {
	// Name is unique. The state outlives a reload under the same name, and is shared with the gates that have that name too.
	Name string
	// Sites, Routes, Methods and MessageTypes are filters as in a [Quota], and make this the breaker of a route or a flow.
	// A request meets the first of those that it fits, unless a later one is forced open.
	// It also meets the breaker without filters, which is the upstream's.
	Sites, Routes, Methods, MessageTypes []string
	// SlowRoutes may take any time, as long polls and exports do. Their failures still count.
	SlowRoutes []string

	// It opens when FailureRate (0.5) of at least MinRequests (20) fail, or when their 95th percentile is beyond Latency (2 seconds).
	FailureRate float64
	MinRequests int
	Latency     time.Duration
	// Window (10 seconds) is what it looks at, and up to six times as much where it takes that to find MinRequests.
	Window time.Duration
	// OpenFor (5 seconds) is the time before each probe.
	OpenFor time.Duration
	// Ramp (5, 10, 50) is how many requests pass at once after a good probe, each number for RampStep (a second). A leading 1 is the probe.
	Ramp     []int
	RampStep time.Duration

	// Tighten (0.5) multiplies the quotas of its requests, and idle timeouts, until it has closed again. 1 leaves them alone.
	Tighten float64
	// SubjectFailureRate (half of FailureRate), of half of MinRequests, opens the breaker that a suspect has to itself,
	// as has a client that keeps being limited.
	SubjectFailureRate float64
}

// fuse is a [Breaker] made ready for requests.
type fuse struct {
	Breaker
	scope           scope
	terms, ownTerms breaker.Terms
	*fuseState
}

// fuseState outlives a reload.
type fuseState struct {
	circuit                          *breaker.Circuit
	own                              breaker.Own
	refused, wouldRefuse, ownRefused atomic.Uint64
}

// fuses are a policy's breakers.
type fuses struct {
	all []*fuse
	// upstream is the one without filters, or nil.
	upstream *fuse
}

func (f *fuses) named(name string) *fuse {
	if i := slices.IndexFunc(f.all, func(f *fuse) bool { return f.Name == name }); i >= 0 {
		return f.all[i]
	}
	return nil
}

// useBreakers changes nothing that is running. [Gate.startBreakers] does, once the whole policy has been accepted.
func (g *Gate) useBreakers(p *policy, from []Breaker, old *policy) error {
	if len(from) > maxBreakers {
		return fmt.Errorf("there are %d breakers, and at most %d can be", len(from), maxBreakers)
	}
	var problems []error
	for i := range from {
		f := newFuse(&from[i])
		if err := cmp.Or(f.place(p), f.checkNumbers()); err != nil {
			problems = append(problems, fmt.Errorf("breaker %.80q: %w", f.Name, err))
			continue
		}
		if old != nil && old.breakers.named(f.Name) != nil {
			f.fuseState = old.breakers.named(f.Name).fuseState
		} else {
			f.fuseState = &fuseState{circuit: breaker.New(f.terms, func(c breaker.Change) { g.breakerChanged(f.Name, &c) })}
		}
		if p.breakers.all, p.watchesOrigin = append(p.breakers.all, f), true; !f.filters() {
			p.breakers.upstream = f
		}
	}
	return errors.Join(problems...)
}

func newFuse(from *Breaker) *fuse {
	f := &fuse{Breaker: *from}
	for _, list := range [...]*[]string{&f.Sites, &f.Routes, &f.Methods, &f.MessageTypes, &f.SlowRoutes} {
		*list = slices.Clone(*list)
	}
	if f.Ramp, f.Tighten = slices.Clone(f.Ramp), cmp.Or(f.Tighten, 0.5); len(f.Ramp) == 0 {
		f.Ramp = []int{5, 10, 50}
	}
	f.terms = breaker.Terms{
		FailureRate: cmp.Or(f.FailureRate, 0.5), MinRequests: cmp.Or(f.MinRequests, 20), Latency: cmp.Or(f.Latency, 2*time.Second),
		Window: cmp.Or(f.Window, 10*time.Second), OpenFor: cmp.Or(f.OpenFor, 5*time.Second), Step: cmp.Or(f.RampStep, time.Second), Ramp: f.Ramp,
	}
	if f.Ramp[0] == 1 {
		f.terms.Ramp = f.Ramp[1:]
	}
	f.ownTerms = f.terms
	f.ownTerms.FailureRate, f.ownTerms.MinRequests, f.ownTerms.Ramp = cmp.Or(f.SubjectFailureRate, f.terms.FailureRate/2), (f.terms.MinRequests+1)/2, nil
	return f
}

func (f *fuse) filters() bool {
	return len(f.Sites)+len(f.Routes)+len(f.Methods)+len(f.MessageTypes) > 0
}

func (f *fuse) place(p *policy) (err error) {
	switch {
	case f.Name == "" || len(f.Name) > maxBreakerName || p.breakers.named(f.Name) != nil:
		return fmt.Errorf("needs a name of its own, of at most %d bytes", maxBreakerName)
	case !f.filters() && p.breakers.upstream != nil:
		return fmt.Errorf("needs a filter, since %q is the upstream's breaker already", p.breakers.upstream.Name)
	}
	f.scope, err = p.newScope(f.Sites, f.Routes, f.Methods)
	return cmp.Or(err, checkRoutes(f.SlowRoutes))
}

func (f *fuse) checkNumbers() error {
	t := &f.terms
	switch {
	case !isShare(t.FailureRate) || !isShare(f.ownTerms.FailureRate) || !isShare(f.Tighten):
		return errors.New("the failure rates and the tightening must be above 0 and at most 1")
	case t.MinRequests < 1:
		return errors.New("the least number of requests must be positive")
	case min(t.Latency, t.Window, t.OpenFor, t.Step) < time.Millisecond || max(t.Latency, t.Window, t.OpenFor, t.Step) > time.Hour:
		return errors.New("each of its times must be from a millisecond to an hour")
	case len(f.Ramp) > maxRampSteps || f.Ramp[0] < 1 || !slices.IsSorted(f.Ramp) || slices.Max(f.Ramp) > 1e6:
		return fmt.Errorf("the ramp must be up to %d numbers from 1 to 1,000,000, none lower than the one before", maxRampSteps)
	}
	return nil
}

// fits takes either reading of the path, so that no spelling gets past an open circuit.
func (f *fuse) fits(q *request, m *match.Request) bool {
	kind := q.event.MessageType
	if len(f.MessageTypes) > 0 && !slices.Contains(f.MessageTypes, kind) && (kind == "" || !slices.Contains(f.MessageTypes, "*")) {
		return false
	}
	literal, resolved := m.Readings()
	return f.scope.fits(q, resolved) || literal != resolved && f.scope.fits(q, literal)
}

// met gives a request's breakers: its flow's, and then the upstream's. Either may be nil.
func (f *fuses) met(q *request, m *match.Request) [2]*fuse {
	var first *fuse
	for _, flow := range f.all {
		switch {
		case flow == f.upstream:
		case flow.circuit.ForcedOpen(q.now) && flow.fits(q, m):
			return [2]*fuse{flow, f.upstream}
		case first == nil && flow.fits(q, m):
			first = flow
		}
	}
	return [2]*fuse{first, f.upstream}
}

// calm reports that all are closed, which spares a request the matching.
func (f *fuses) calm() bool {
	return !slices.ContainsFunc(f.all, func(f *fuse) bool { return !f.circuit.Calm() })
}
