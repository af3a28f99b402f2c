package enforcer

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/felixge/httpsnoop"

	"github.com/levee/levee/enforcer/internal/challenge"
	"github.com/levee/levee/enforcer/internal/socket"
	"github.com/levee/levee/internal/forwarded"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

// openSocket is a WebSocket, or another upgraded connection, for as long as it is open.
type openSocket struct {
	gate *Gate
	// opening is the request that opened it, without its header. It never changes.
	opening request
	// end reports false if the socket was ended before.
	end func(*socket.Ending) bool
	// guard is nil on a route that is not guarded.
	guard *socketGuard
}

// guardSocket gives the handler for a request that the gate has allowed.
func (x *exchange) guardSocket(r *http.Request, next http.Handler) (handler http.Handler) {
	extendedConnect := r.Method == http.MethodConnect && r.ProtoMajor > 1
	if len(r.Header["Upgrade"]) == 0 && !extendedConnect {
		return next
	}
	handler = next
	defer x.gate.failOpen()
	guarded := x.policy.sockets.guarding(&x.request) != nil
	enforced := guarded && x.site.ceiling > schemas.Allow
	switch {
	case enforced && extendedConnect:
		return turnAway(http.StatusHTTPVersionNotSupported, "WebSockets on this route need HTTP/1.1.")
	case enforced && r.ContentLength != 0 && strings.Contains(strings.ToLower(first(r.Header, "Upgrade")), "websocket"):
		// A proxy would pass the body on unread, and servers take what follows a handshake's header for frames.
		return turnAway(http.StatusBadRequest, "A WebSocket's handshake may have no body.")
	case enforced && len(x.event.Path) > maxEventText:
		// Each message is matched by the path, and cut short it would dodge the routes.
		return turnAway(http.StatusRequestURITooLong, "A WebSocket's path may have 4,096 bytes.")
	case extendedConnect:
		return x.watchStream(next)
	case guarded:
		// Compressed messages could not be read.
		dropSpellings(r.Header, "Sec-Websocket-Extensions")
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(httpsnoop.Wrap(w, httpsnoop.Hooks{Hijack: func(hijack httpsnoop.HijackFunc) httpsnoop.HijackFunc {
			return func() (net.Conn, *bufio.ReadWriter, error) { return x.hijack(hijack, guarded) }
		}}), r)
	})
}

// exposeHijack keeps a handler from reaching the connection past the gate, as it would by unwrapping
// a writer of an outer middleware that has no Hijack of its own.
func exposeHijack(w http.ResponseWriter, r *http.Request) http.ResponseWriter {
	if _, exposed := w.(http.Hijacker); exposed || len(r.Header["Upgrade"]) == 0 {
		return w
	}
	return unwrappingWriter{w}
}

type unwrappingWriter struct{ http.ResponseWriter }

func (w unwrappingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w unwrappingWriter) Flush() { _ = http.NewResponseController(w.ResponseWriter).Flush() }

func (w unwrappingWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return http.NewResponseController(w.ResponseWriter).Hijack()
}

func turnAway(status int, text string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, text, status) })
}

// watchStream lets a ban end a WebSocket that is a stream of HTTP/2.
func (x *exchange) watchStream(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		var ended atomic.Bool
		s := x.newSocket()
		s.end = func(*socket.Ending) bool {
			cancel()
			r.Body.Close()
			return !ended.Swap(true)
		}
		x.gate.addSocket(s)
		defer x.gate.removeSocket(s)
		next.ServeHTTP(w, r.WithContext(ctx))
	})
}

func (x *exchange) hijack(hijack httpsnoop.HijackFunc, guarded bool) (net.Conn, *bufio.ReadWriter, error) {
	stage := socket.Handshake
	if !guarded && !strings.EqualFold(first(x.header, "Upgrade"), "websocket") {
		stage = socket.Opaque
	} else if x.event.Status == http.StatusSwitchingProtocols {
		stage = socket.Frames
	}
	raw, buffered, err := hijack()
	if err != nil {
		return raw, buffered, err
	}
	s, from := x.newSocket(), io.Reader(raw)
	if early, _ := buffered.Peek(buffered.Reader.Buffered()); len(early) > 0 {
		from = io.MultiReader(bytes.NewReader(bytes.Clone(early)), raw)
	}
	if guarded {
		s.guard = x.newGuard(s, from)
		from = s.guard
	}
	conn := socket.NewConn(raw, from, stage, func() { s.gate.removeSocket(s) })
	if s.end = conn.End; guarded {
		s.guard.conn = conn
	}
	s.gate.addSocket(s)
	buffered.Reader.Reset(conn)
	buffered.Writer.Reset(conn)
	return conn, buffered, nil
}

// newSocket keeps what later events and decisions need. It leaves out the query, where WebSockets carry their tokens.
func (x *exchange) newSocket() *openSocket {
	e := &x.event
	kept := func(text string) string { return strings.Clone(text[:min(len(text), maxEventText)]) }
	s := &openSocket{gate: x.gate, opening: request{now: x.gate.options.Now(), secure: x.secure, version: x.version, tier: x.tier}}
	s.opening.event = schemas.Event{
		Site: kept(e.Site), Method: kept(e.Method), Path: kept(e.Path), Agent: kept(e.Agent), TLSFingerprint: e.TLSFingerprint,
		Client: e.Client, Proxy: e.Proxy, ClientUnverified: e.ClientUnverified,
		User: e.User, Device: e.Device, Tenant: e.Tenant, Tier: e.Tier, Authenticated: e.Authenticated,
		Deliberate: !isForeignSocket(&x.request),
	}
	return s
}

func (x *exchange) newGuard(s *openSocket, from io.Reader) *socketGuard {
	guard := &socketGuard{
		openSocket: s, frames: socket.NewReader(from, x.gate.options.Now), rules: x.policy.sockets,
		patience: socket.Budget{Burst: refusalBurst, PerSecond: refusalsPerSecond},
	}
	if pass, ok := x.policy.challenger.Pass(x.header, x.site.name, x.now); ok {
		pass.ID = strings.Clone(pass.ID)
		guard.pass = socketPass{Pass: pass, spent: x.event.Gate == schemas.GatePassed}
	}
	guard.joined.Store(len(guard.rules.Join) == 0)
	return guard
}

// isForeignSocket reports whether another site's page may have opened a WebSocket, and so may choose its messages.
// Not every browser sends fetch metadata with one, but all send Origin.
func isForeignSocket(q *request) bool {
	origin := first(q.header, "Origin")
	if origin == "" || len(q.header["Upgrade"]) == 0 {
		return false
	}
	page, err := url.Parse(origin)
	return err != nil || forwarded.Site(page.Host) != q.event.Site
}

// asOfNow fills in the opening request under the policy now in effect.
func (s *openSocket) asOfNow(q *request, now time.Time) match.Request {
	*q = s.opening
	q.now, q.event.Time, q.policy = now, now, s.gate.inEffect().forClient(q.event.Client)
	q.site = q.policy.siteOf(q.event.Site)
	return match.Request{Event: &q.event, Site: q.site.name, At: now}
}

// socketPass is the pass that a socket was opened with. The socket takes one request from its budget, and its messages none.
type socketPass struct {
	challenge.Pass
	spent bool
}

func (p *socketPass) holds(g *Gate, q *request, ruling *match.Ruling) bool {
	return q.now.Before(p.Expires) && !ruling.Voids(p.Earned) && !g.decisions.Revoked(q.site.name, p.ID, q.now)
}

func (p *socketPass) spend(q *request) bool {
	p.spent = p.spent || q.policy.challenger.Spend(p.Pass, q.event.Client, q.now) == challenge.Good
	return p.spent
}
