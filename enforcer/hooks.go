package enforcer

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/forwarded"
	"github.com/levee/levee/schemas"
)

type hooks struct {
	gate   *Gate
	peers  forwarded.Proxies
	logged bool
}

const envoyPrefix = "/envoy"

func (g controls) Hooks(gateways backstage.Gateways) (http.Handler, error) {
	h, err := g.newHooks(gateways)
	if err != nil {
		return nil, err
	}
	return h, nil
}

func (g *Gate) newHooks(gateways backstage.Gateways) (*hooks, error) {
	peers, err := networks(gateways.Peers)
	if err != nil {
		return nil, fmt.Errorf("the hooks' peers: %w", err)
	}
	if len(peers) == 0 {
		peers = backstage.Loopback()
	}
	return &hooks{gate: g, peers: peers, logged: gateways.Logged}, nil
}

// ServeHTTP routes by the path as it was sent. A gateway passes a client's /.levee/ URLs on, and no spelling of
// those may reach an endpoint that believes the client's headers.
func (h *hooks) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	target := originForm(r.RequestURI)
	if target == "" {
		target = r.URL.RequestURI()
	}
	endpoint, _, _ := strings.Cut(target, "?")
	var a arrival
	switch {
	case endpoint == "/nginx", endpoint == "/lua", endpoint == "/nginx/refusal", endpoint == "/haproxy/refusal":
		a = spelledOut(r.Header)
	case endpoint == "/traefik", endpoint == "/caddy":
		a = forwardAuth(r.Header)
	case strings.HasPrefix(endpoint, envoyPrefix+"/") && !climbsToOwn(endpoint):
		a = arrival{
			peer: peerOf(last(r.Header, realIP)), forwarded: r.Header[forwardedFor], header: r.Header, vouched: true,
			method: r.Method, host: r.Host, target: target[len(envoyPrefix):], secure: last(r.Header, forwardedProto) == "https",
		}
	case strings.HasPrefix(endpoint, ownPrefix):
		h.serveOwn(w, r, target)
		return
	case endpoint == "/healthz":
		_, _ = io.WriteString(w, "ok\n") // The prober may have gone.
		return
	default:
		http.NotFound(w, r)
		return
	}
	switch usable := h.admits(r.RemoteAddr) && h.complete(&a); {
	case strings.HasSuffix(endpoint, "/refusal") && !strings.HasPrefix(endpoint, envoyPrefix):
		if !usable || !h.redeem(w, &a, last(r.Header, refusalHeader)) {
			// The gateway has refused the request for a reason of its own.
			http.Error(w, "Forbidden", http.StatusForbidden)
		}
	case usable:
		h.check(w, &a, endpoint == "/nginx")
	}
}

// spelledOut reads the headers that nginx, HAProxy and the Lua plugin are told to set.
func spelledOut(header http.Header) arrival {
	return arrival{
		peer: peerOf(last(header, realIP)), forwarded: header[forwardedFor], header: header, vouched: true,
		method: last(header, "X-Original-Method"), host: last(header, "X-Original-Host"), target: last(header, "X-Original-Uri"),
		secure: last(header, "X-Original-Proto") == "https",
	}
}

// forwardAuth reads what Traefik and Caddy send, whose own peer ends X-Forwarded-For.
func forwardAuth(header http.Header) arrival {
	hop, _ := forwarded.LastHop(last(header, forwardedFor))
	return arrival{
		peer: peerOf(hop), forwarded: header[forwardedFor], header: header, vouched: true,
		method: last(header, "X-Forwarded-Method"), host: last(header, forwardedHost), target: last(header, "X-Forwarded-Uri"),
		secure: last(header, forwardedProto) == "https",
	}
}

// climbsToOwn finds paths such as /envoy/../.levee/, which a gateway takes for the gate's own and passes on unchanged.
func climbsToOwn(path string) bool {
	literal, _ := classify.Readings(path)
	return strings.Contains(literal, "..") && strings.Contains(strings.ToLower(literal), ".levee")
}

func (h *hooks) admits(remote string) bool {
	if h.peers.Contain(peerOf(remote)) {
		return true
	}
	h.gate.counters.unreadChecks.Add(1)
	h.gate.warn(strangePeer)
	return false
}

func (h *hooks) complete(a *arrival) bool {
	if a.peer.IsValid() && a.method != "" && a.target != "" {
		return true
	}
	h.gate.counters.unreadChecks.Add(1)
	h.gate.warn(incompleteCheck)
	return false
}

func (h *hooks) serveOwn(w http.ResponseWriter, r *http.Request, target string) {
	a := arrival{peer: peerOf(r.RemoteAddr), header: r.Header, method: r.Method, host: r.Host, target: target}
	if via := forwardAuth(r.Header); via.peer.IsValid() && h.peers.Contain(a.peer) {
		a.peer, a.forwarded, a.secure = via.peer, via.forwarded, via.secure
	}
	h.gate.serveOwn(w, r, h.gate.policy.Load(), &a, h.logged)
}

// spareRequests keep an allowed check from allocating.
var spareRequests = sync.Pool{New: func() any { return new(request) }}

// check allows with 200 and no body. With byVoucher it refuses with a voucher, and otherwise with the client's answer.
func (h *hooks) check(w http.ResponseWriter, a *arrival, byVoucher bool) {
	q := spareRequests.Get().(*request)
	defer spareRequests.Put(q)
	*q = request{}
	v := h.gate.decide(q, h.gate.inEffect(), a)
	h.gate.traceCheck(q, &v)
	switch {
	case !v.refuses():
		if v.suspect {
			w.Header().Set(classHeader, highRisk)
		}
		h.report(q, &v)
	case byVoucher:
		w.Header().Set(refusalHeader, h.voucher(q, &v))
		w.WriteHeader(http.StatusForbidden)
	case h.gate.refuse(w, q, &v):
		h.report(q, &v)
	}
}

// report leaves out of a logged gateway's events what its log says as well.
func (h *hooks) report(q *request, v *verdict) {
	defer h.gate.failOpen()
	e := &q.event
	if e.Note = h.logged; v.refuses() {
		e.Status = v.status()
	}
	h.gate.emit(q, !h.logged || v.outcome != schemas.GateAllowed)
}
