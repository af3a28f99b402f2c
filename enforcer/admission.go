package enforcer

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/levee/levee/enforcer/internal/admission"
	"github.com/levee/levee/enforcer/internal/lastgood"
)

// Admission caps the requests that the middleware and the proxy pass on at once, and says what stands in for the origin.
// The zero value does neither. docs/admission.md has the rules.
type Admission struct {
	// InFlight is how many requests may await the origin's answer. Zero means no cap.
	InFlight int
	// Waiting is how many more may wait, each for at most MaxWait. The defaults are 4 times InFlight but at least 256, and a second.
	Waiting int
	MaxWait time.Duration
	// RetryShare is the part of recent traffic that may be retries while all places are taken. The default is 0.1.
	RetryShare float64
	// Priorities are tried in order. A request that fits none is of normal priority.
	Priorities []Priority

	// LastGood, or else the first of Fallbacks that fits, answers a request that is shed or meets an open circuit.
	LastGood  LastGood
	Fallbacks []Fallback
}

// Priority gives the requests that fit all of its filters a line of their own.
type Priority struct {
	Name string
	// Level is "high", "normal", "low", or "bypass" for requests that need no place, such as long polls.
	Level string
	// Sites, Routes and Methods are as in a [Quota]. Tiers holds "anonymous", "signed_in", "enterprise" or "trusted".
	Sites, Routes, Methods, Tiers []string
}

// LastGood keeps the latest public answer for each URL of some routes.
type LastGood struct {
	// Routes must look the same from every address. Without any, nothing is kept.
	Routes []string
	// The defaults are an hour and 32 MiB.
	MaxAge   time.Duration
	MaxBytes int
	// IgnoreHeaders are further request headers that shape no answer. An answer to a request with an unknown one is not kept.
	IgnoreHeaders []string
}

// Fallback is a fixed answer.
type Fallback struct {
	// Sites, Routes and Methods are as in a [Quota], but the default method is GET.
	Sites, Routes, Methods []string
	// Status is by default 503, and ContentType what Body looks like. Body has at most 1 MiB.
	Status      int
	ContentType string
	Body        []byte
}

// AdmissionStats are totals since the gate's start, and the present state.
type AdmissionStats struct {
	InFlight, MaxInFlight, Waiting int
	// Shedding says that a request was shed in the last 10 seconds.
	Shedding bool
	// Admitted and Shed count requests by their line, and Reasons why they were shed.
	Admitted, Shed, Reasons map[string]uint64
	// Unenforced counts requests that would have waited or been shed, but for a pause or a site that is only observed.
	Unenforced uint64
	// ProxyRetries counts the proxy's second tries, and ProxyRetriesDenied those that the budget did not allow.
	ProxyRetries, ProxyRetriesDenied uint64
	// Fallbacks and LastGood count the answers that stood in. KeptURLs and KeptBytes are held for that.
	Fallbacks, LastGood uint64
	KeptURLs, KeptBytes int
}

const (
	maxPriorities = 64
	maxPlaces     = 1_000_000
	longestWait   = 30 * time.Second
)

// admissionState outlives reloads.
type admissionState struct {
	queue       admission.Queue
	kept        lastgood.Store
	proxyBudget admission.Budget

	proxyRetries, proxyRetriesDenied, fallbacks, lastGood atomic.Uint64
}

// admissionTerms is an [Admission] made ready for requests.
type admissionTerms struct {
	queue      admission.Terms
	priorities []priority
	kept       lastgood.Terms
	keptRoutes []string
	fallbacks  []fallback
}

type priority struct {
	scope
	name string
	// weight is zero for a bypass.
	weight admission.Weight
	tiers  []tier
}

var (
	levelWeights = map[string]admission.Weight{"high": admission.High, "normal": admission.Normal, "low": admission.Low, "bypass": 0}
	tiersByName  = map[string]tier{"anonymous": anonymous, "signed_in": signedIn, "enterprise": enterprise, "trusted": trusted}
)

func (p *policy) useAdmission(from *Admission) error {
	a := &p.admission
	a.queue = admission.Terms{
		Places: from.InFlight, Waiting: cmp.Or(from.Waiting, min(max(4*from.InFlight, 256), maxPlaces)),
		MaxWait: cmp.Or(from.MaxWait, time.Second), RetryShare: cmp.Or(from.RetryShare, 0.1), Lanes: map[string]admission.Weight{},
	}
	var err error
	switch q := &a.queue; {
	case min(q.Places, q.Waiting) < 0 || max(q.Places, q.Waiting) > maxPlaces:
		err = fmt.Errorf("the requests in flight and waiting must each be from 0 to %d", maxPlaces)
	case q.MaxWait < 0 || q.MaxWait > longestWait:
		err = fmt.Errorf("the longest wait must be from 0 to %s", longestWait)
	case !isShare(q.RetryShare):
		err = errors.New("the share of retries must be from 0 to 1")
	case q.Places == 0 && len(from.Priorities) > 0:
		err = errors.New("priorities need a cap on the requests in flight")
	case max(len(from.Priorities), len(from.Fallbacks)) > maxPriorities:
		err = fmt.Errorf("there can be %d priorities, and as many fallbacks", maxPriorities)
	default:
		err = errors.Join(p.usePriorities(from.Priorities), p.useFallbacks(from.Fallbacks), p.useLastGood(&from.LastGood))
	}
	if err != nil {
		return fmt.Errorf("admission: %w", err)
	}
	p.watchesOrigin = p.watchesOrigin || from.InFlight > 0
	return nil
}

func (p *policy) usePriorities(from []Priority) error {
	var problems []error
	for _, rule := range from {
		if err := p.addPriority(&rule); err != nil {
			problems = append(problems, fmt.Errorf("priority %.80q: %w", rule.Name, err))
		}
	}
	return errors.Join(problems...)
}

func (p *policy) addPriority(from *Priority) (err error) {
	a := &p.admission
	if from.Name == "" || admission.IsBuiltIn(from.Name) || slices.ContainsFunc(a.priorities, func(r priority) bool { return r.name == from.Name }) {
		return errors.New("needs a name of its own, other than default, suspects, crawlers, heavy and uploads")
	}
	rule, known := priority{name: from.Name}, false
	if rule.weight, known = levelWeights[from.Level]; !known {
		return fmt.Errorf("the level %.40q is not high, normal, low or bypass", from.Level)
	}
	for _, name := range from.Tiers {
		t, known := tiersByName[name]
		if !known {
			return fmt.Errorf("the tier %.40q is not anonymous, signed_in, enterprise or trusted", name)
		}
		rule.tiers = append(rule.tiers, t)
	}
	if rule.scope, err = p.newScope(from.Sites, from.Routes, from.Methods); err != nil {
		return err
	}
	if a.priorities = append(a.priorities, rule); rule.weight > 0 {
		a.queue.Lanes[rule.name] = rule.weight
	}
	return nil
}

// applyAdmission is called once a policy is sure to take effect.
func (g *Gate) applyAdmission(p *policy) {
	g.admission.queue.Configure(g.options.Now(), p.admission.queue)
	g.admission.kept.Configure(p.admission.kept)
}

// admissionStats is nil while the part is off.
func (g *Gate) admissionStats() *AdmissionStats {
	a, terms := &g.admission, &g.policy.Load().admission
	if terms.queue.Places == 0 && len(terms.keptRoutes) == 0 && len(terms.fallbacks) == 0 {
		return nil
	}
	q := a.queue.Stats(g.options.Now())
	s := &AdmissionStats{
		InFlight: q.InFlight, MaxInFlight: terms.queue.Places, Waiting: q.Waiting, Shedding: q.Shedding,
		Admitted: q.Admitted, Shed: q.Shed, Reasons: q.Reasons, Unenforced: q.Unenforced,
		ProxyRetries: a.proxyRetries.Load(), ProxyRetriesDenied: a.proxyRetriesDenied.Load(), Fallbacks: a.fallbacks.Load(), LastGood: a.lastGood.Load(),
	}
	s.KeptURLs, s.KeptBytes = a.kept.Size()
	return s
}
