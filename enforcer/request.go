package enforcer

import (
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/forwarded"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

// request is what the gate knows of a client's request, in whichever form it arrived.
type request struct {
	policy *policy
	site   *site
	now    time.Time

	event schemas.Event
	// header is the client's, and target the path and query as they were sent.
	header  http.Header
	target  string
	secure  bool
	version string
	tier    tier
	// isMessage marks a message on a WebSocket, which has no header.
	isMessage bool
	vouched   bool
	// fitted has a bit for each of the site's quotas that the request fits.
	fitted uint64

	// met is the decision that the event names, and endSpan is set if the request is traced.
	met     *match.Rule
	endSpan func(Judgement)
}

// arrival is how a request reached the gateway, or the gate itself.
type arrival struct {
	// peer made the connection, and forwarded is the X-Forwarded-For that it sent.
	peer                 netip.Addr
	forwarded            []string
	method, host, target string
	secure               bool
	header               http.Header
	// vouched says that the identity headers are a trusted gateway's.
	vouched bool
	// handshake is the fingerprint of the peer's own TLS handshake.
	handshake string
}

// direct is a request that came to the middleware or the proxy.
func (p *policy) direct(r *http.Request) arrival {
	a := arrival{
		peer: peerOf(r.RemoteAddr), forwarded: r.Header[forwardedFor], header: r.Header,
		method: r.Method, host: r.Host, target: r.RequestURI, secure: r.TLS != nil,
	}
	if !strings.HasPrefix(a.target, "/") {
		a.target = r.URL.RequestURI()
	}
	if r.TLS != nil {
		a.handshake = handshakeOf(r)
	}
	if a.vouched = p.proxies.Contain(a.peer); a.vouched && len(r.Header[forwardedProto]) > 0 {
		a.secure = last(r.Header, forwardedProto) == "https"
	}
	return a
}

// peerOf takes a peer on a Unix socket for one on loopback, as the collector does.
func peerOf(remote string) netip.Addr {
	addr, ok := forwarded.Address(remote)
	if !ok && (remote == "unix:" || strings.HasPrefix(remote, "@") || strings.HasPrefix(remote, "/")) {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return addr
}

func (g *Gate) describe(q *request, p *policy, a *arrival) {
	q.policy, q.now, q.header, q.target, q.secure = p, g.options.Now(), a.header, originForm(a.target), a.secure
	e := &q.event
	e.Time, e.Site, e.Method, e.Client = q.now, forwarded.Site(a.host), a.method, a.peer
	e.Path, e.Query, _ = strings.Cut(q.target, "?")
	e.Agent, e.Referer = first(a.header, "User-Agent"), first(a.header, "Referer")
	if len(a.forwarded) > 0 && p.proxies.Contain(a.peer) {
		p.proxies.Follow(e, strings.Join(a.forwarded, ","))
	}
	q.policy = p.forClient(e.Client)
	q.site = q.policy.siteOf(e.Site)
	e.TLSFingerprint = p.identity.Fingerprint.of(a)
	p.identify(q, a.vouched)
}

// originForm drops the scheme and host of an absolute target.
func originForm(target string) string {
	if strings.HasPrefix(target, "/") {
		return target
	}
	_, rest, absolute := strings.Cut(target, "://")
	switch i := strings.IndexAny(rest, "/?"); {
	case !absolute:
		return target
	case i < 0:
		return "/"
	case rest[i] == '?':
		return "/" + rest[i:]
	default:
		return rest[i:]
	}
}

// emit counts a request's outcome, and reports it if the event is wanted.
func (g *Gate) emit(q *request, wanted bool) {
	e := &q.event
	g.counters.count(e.Gate)
	g.countFingerprint(q)
	if wanted && g.outbox != nil && e.Client.IsValid() {
		e.Deliberate = classify.Deliberate(e, first(q.header, "Sec-Fetch-Site"), q.secure) && !isForeignSocket(q)
		for _, text := range [...]*string{&e.Site, &e.Method, &e.Path, &e.Query, &e.Referer, &e.Agent} {
			if len(*text) > maxEventText {
				*text = strings.Clone((*text)[:maxEventText])
			}
		}
		g.outbox.Add(e)
	}
}

// maxEventText keeps an event within the line that a source reads, even with every byte escaped.
// Otherwise a client could hide from detection by padding its requests.
const maxEventText = 4 << 10
