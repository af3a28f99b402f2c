// Package features keeps bounded event-time windows for addresses, networks, users and devices,
// and sums up each tick for the judge.
package features

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/zeebo/xxh3"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// Observation is an event with everything worked out that needs no state.
// What has to read the event's text belongs here, since that may be done on the core that parsed it.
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
	forGate  bool
	data     bool
	method   methodKind
	post     bool
	// number is the low bits of the last number in the path, and query of the query's hash. Each is 0 without one.
	number, query uint16
	queryNames    uint32
	routes        measure.RouteKeys
	// path hashes the method and path, and target the query as well.
	path, target uint64
	agent        uint64
	// fingerprint is 0 without one.
	fingerprint uint16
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
	claims [2048]cachedClaim
	paths  [2048]cachedPath
}

type cachedPath struct {
	hash, route, section uint64
	resource             classify.Resource
	forGate, data        bool
	number               uint16
}

type cachedClaim struct {
	agent uint64
	claim classify.Claim
}

// NewObserver makes an Observer. A secret seed keeps senders from choosing collisions.
func NewObserver(seed uint64) *Observer { return &Observer{seed: seed} }

// Observe fills in the observation of an event.
func (o *Observer) Observe(e *schemas.Event, site int, into *Observation) {
	pathHash := o.hash(e.Path)
	path := &o.paths[pathHash%uint64(len(o.paths))]
	if path.hash != pathHash {
		*path = o.readPath(e.Path, pathHash)
	}
	*into = Observation{}
	into.Event, into.Site, into.Sender, into.second = e, site, measure.SenderKey(site, e, o.seed), e.Time.Unix()
	into.resource, into.forGate, into.method, into.post = path.resource, path.forGate, kindOfMethod(e), e.Method == http.MethodPost
	into.data, into.number = path.data, path.number

	into.path = measure.Mix(pathHash, uint64(into.method))
	into.routes = measure.RouteKeys{measure.OneRoute: path.route, measure.OneSection: path.section, measure.WholeSite: measure.SiteRoute}
	switch {
	case into.method == methodMessage:
		messageType := o.hash(e.MessageType)
		into.path, into.routes[measure.OneRoute] = measure.Mix(into.path, messageType), measure.Mix(path.route, messageType)
	case into.method == methodWrite:
		// Showing a form and taking it are different routes.
		into.routes[measure.OneRoute] = ^path.route
	case path.resource == classify.Asset && e.Status < http.StatusBadRequest && e.Referer != "":
		into.routes = assetRoutes
	}
	into.target = into.path
	if e.Query != "" {
		query := o.hash(e.Query)
		into.target, into.query, into.queryNames = measure.Mix(into.path, query), uint16(query)|1, sumOfNames(e.Query)
	}

	into.agent = o.hash(e.Agent)
	cached := &o.claims[into.agent%uint64(len(o.claims))]
	if cached.agent != into.agent {
		*cached = cachedClaim{into.agent, classify.Agent(e.Agent)}
	}
	into.Claim = cached.claim
	into.voice, into.fingerprint = into.agent, measure.HashFingerprint(e.TLSFingerprint)
	if e.User != "" || e.Device != "" {
		into.voice = measure.Mix(measure.Mix(into.agent, o.hash(e.User)), o.hash(e.Device))
	}
}

// Redacted gives the event with a digest for its query and a flag for its referer, so that it may be stored.
func (o *Observer) Redacted(e schemas.Event) schemas.Event {
	if e.Query = string(o.AppendQueryDigest(nil, e.Query)); e.Referer != "" {
		e.Referer = "-"
	}
	return e
}

// AppendQueryDigest appends a query of one parameter: its name hashes the given query's names, and its value the whole.
// It may be called from any goroutine.
func (o *Observer) AppendQueryDigest(b []byte, query string) []byte {
	if query == "" {
		return b
	}
	b = append(strconv.AppendUint(b, measure.Mix(uint64(sumOfNames(query)), o.seed)>>32, 32), '=')
	return strconv.AppendUint(b, o.hash(query)>>16, 32)
}

// sumOfNames hashes the names of a query's parameters, in any order.
func sumOfNames(query string) (sum uint32) {
	for query != "" {
		var parameter string
		parameter, query, _ = strings.Cut(query, "&")
		name, _, _ := strings.Cut(parameter, "=")
		sum += uint32(xxh3.HashString(name))
	}
	return sum
}

func (o *Observer) hash(text string) uint64 { return xxh3.HashStringSeed(text, o.seed) }

// assetRoutes stands for all the assets that pages load, and never has a name.
var assetRoutes = measure.RouteKeys{measure.OneRoute: 4, measure.OneSection: 5, measure.WholeSite: measure.SiteRoute}

func (o *Observer) readPath(path string, hash uint64) cachedPath {
	read := cachedPath{hash: hash, route: 2, section: 3, resource: classify.Path(path), forGate: isGatePath(path), data: classify.IsData(path)}
	read.number = uint16(classify.LastNumber(path))
	first := true
	for segment := range classify.Segments(path) {
		segmentHash := o.hash(segment)
		if read.route = measure.Mix(read.route, segmentHash); first {
			read.section, first = measure.Mix(read.section, segmentHash), false
		}
	}
	return read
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

func (o *Observation) networkHash() uint64 { return measure.Mix(o.Sender.Network().ID, 0) }

func (o *Observation) sample() measure.Sample {
	e := o.Event
	return measure.Sample{
		Method: e.Method, Path: e.Path, MessageType: e.MessageType, Agent: e.Agent, TLSFingerprint: e.TLSFingerprint,
		Routes: o.routes, Cell: o.cell(), Target: uint32(o.target), QueryNames: o.queryNames, AgentHash: uint32(o.agent) | 1,
		Status: e.Status, Bytes: e.ResponseBytes,
	}
}

// Routes are the keys of the request's route.
func (o *Observation) Routes() measure.RouteKeys { return o.routes }

// size is the larger of the request and the response.
func (o *Observation) size() uint64 {
	return uint64(max(o.Event.RequestBytes, o.Event.ResponseBytes, 0))
}
