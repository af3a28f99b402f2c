// Package features keeps bounded event-time windows for addresses, networks, users and devices,
// and sums up each tick for the judge. Its API serves levee's own pipeline.
package features

import (
	"math/bits"
	"net/http"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// Observation is an event with everything worked out that needs no state.
type Observation struct {
	Event *schemas.Event
	// Site is the index of the event's site.
	Site   int
	Sender measure.Key
	Claim  classify.Claim
	// Verdict is the enforced action that the request met.
	Verdict schemas.Action

	second   int64
	resource classify.Resource
	method   methodKind
	routes   measure.RouteKeys
	// path hashes the method and path, and target the query as well.
	path, target uint64
	agent        uint64
	// voice hashes the agent, user and device, which tell the people at one address apart.
	voice uint64
}

type methodKind uint8

const (
	methodRead methodKind = iota
	methodWrite
	methodOther
	// methodNone is a connection that sent no readable request.
	methodNone
	methodMessage
)

// Observer turns events into observations. It is not safe for concurrent use.
type Observer struct {
	seed   uint64
	claims [4096]cachedClaim
}

type cachedClaim struct {
	agent uint64
	claim classify.Claim
}

// NewObserver makes an Observer. A secret seed keeps senders from choosing collisions.
func NewObserver(seed uint64) *Observer { return &Observer{seed: seed} }

// Observe fills in the observation of an event.
func (o *Observer) Observe(e *schemas.Event, site int, into *Observation) {
	*into = Observation{
		Event: e, Site: site, second: e.Time.Unix(),
		resource: classify.Path(e.Path), method: kindOfMethod(e),
	}
	into.Sender = measure.KeyOf(site, e.Sender(), o.seed)

	into.path = mix(o.hash(e.Path), uint64(into.method))
	if e.MessageType != "" {
		into.path = mix(into.path, o.hash(e.MessageType))
	}
	into.target = into.path
	if e.Query != "" {
		into.target = mix(into.path, o.hash(e.Query))
	}
	into.routes = o.routeKeys(e, into.resource)

	into.agent = o.hash(e.Agent)
	cached := &o.claims[into.agent%uint64(len(o.claims))]
	if cached.agent != into.agent {
		*cached = cachedClaim{into.agent, classify.Agent(e.Agent)}
	}
	into.Claim = cached.claim
	into.voice = into.agent
	if e.User != "" || e.Device != "" {
		into.voice = mix(mix(into.agent, o.hash(e.User)), o.hash(e.Device))
	}
}

// Redacted gives the event with its query and referer replaced by digests, so that it may be stored.
func (o *Observer) Redacted(e schemas.Event) schemas.Event {
	for _, text := range [...]*string{&e.Query, &e.Referer} {
		if *text != "" {
			*text = strconv.FormatUint(o.hash(*text), 16)
		}
	}
	return e
}

func (o *Observer) hash(text string) uint64 { return xxh3.HashStringSeed(text, o.seed) }

func mix(a, b uint64) uint64 {
	high, low := bits.Mul64(a^0x9e3779b97f4a7c15, b^0xc2b2ae3d27d4eb4f)
	return high ^ low
}

// assetRoutes stands for all the assets that pages load, and never has a name.
var assetRoutes = measure.RouteKeys{measure.OneRoute: 4, measure.OneSection: 5, measure.WholeSite: measure.SiteRoute}

func (o *Observer) routeKeys(e *schemas.Event, resource classify.Resource) measure.RouteKeys {
	keys := measure.RouteKeys{measure.OneRoute: 2, measure.OneSection: 3, measure.WholeSite: measure.SiteRoute}
	if resource == classify.Asset && e.Status < http.StatusBadRequest && e.Referer != "" {
		// The bulk of a site's lines, and never judged by route.
		return assetRoutes
	}
	first := true
	for segment := range classify.Segments(e.Path) {
		hash := o.hash(segment)
		keys[measure.OneRoute] = mix(keys[measure.OneRoute], hash)
		if first {
			keys[measure.OneSection], first = mix(keys[measure.OneSection], hash), false
		}
	}
	if e.MessageType != "" {
		keys[measure.OneRoute] = mix(keys[measure.OneRoute], o.hash(e.MessageType))
	} else if kindOfMethod(e) == methodWrite {
		// Showing a form and taking it are different routes.
		keys[measure.OneRoute] = ^keys[measure.OneRoute]
	}
	return keys
}

func kindOfMethod(e *schemas.Event) methodKind {
	if e.MessageType != "" {
		return methodMessage
	}
	switch e.Method {
	case http.MethodGet:
		return methodRead
	case http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete:
		return methodWrite
	case "":
		return methodNone
	}
	return methodOther
}

func (o *Observation) cell() measure.Cell {
	var cell measure.Cell
	if o.Event.Query != "" {
		cell |= measure.WithQuery
	}
	if o.Event.Referer != "" {
		cell |= measure.WithReferer
	}
	if o.Claim == classify.Browser {
		cell |= measure.AsBrowser
	}
	return cell
}

func (o *Observation) networkHash() uint64 { return mix(o.Sender.Network().ID, 0) }

func (o *Observation) sample() measure.Sample {
	e := o.Event
	sample := measure.Sample{
		Method: e.Method, Path: e.Path, MessageType: e.MessageType, Agent: e.Agent, TLSFingerprint: e.TLSFingerprint,
		Routes: o.routes, Cell: o.cell(), Target: uint32(o.target), Status: e.Status, Bytes: e.ResponseBytes,
	}
	for query := e.Query; query != ""; {
		var parameter string
		parameter, query, _ = strings.Cut(query, "&")
		name, _, _ := strings.Cut(parameter, "=")
		sample.QueryNames += uint32(xxh3.HashString(name))
	}
	return sample
}
