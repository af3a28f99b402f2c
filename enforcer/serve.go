package enforcer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/enforcer/internal/stall"
	"github.com/levee/levee/internal/certs"
	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

const (
	// maxHeaderBytes is above what gateways take, so that a client cannot make a hook fail by the size of its headers.
	maxHeaderBytes = 128 << 10
	shutdownGrace  = 10 * time.Second
	certsEvery     = 10 * time.Second
)

// Server says how [Gate.Serve] treats connections. Each zero value means the default.
type Server struct {
	// CertFile and KeyFile, in PEM, turn on TLS 1.3 and HTTP/2. They are read again every 10 seconds.
	CertFile, KeyFile string
	// HeaderTimeout bounds the TLS handshake and each request's header. The default is 10 seconds.
	HeaderTimeout time.Duration
	// A body may fall behind MinBodyRate (bytes a second, by default 200) by BodyTimeout (by default 30 seconds).
	// So it may take any time, and pause for almost BodyTimeout.
	BodyTimeout time.Duration
	MinBodyRate int
	// StreamRoutes are routes, as in a [Quota], whose request bodies may be silent for any time.
	StreamRoutes []string
	// IdleTimeout closes a connection without requests. The default is 2 minutes.
	IdleTimeout time.Duration
}

// Serve runs a handler of this gate's until ctx ends, and then gives requests 10 seconds to finish. It closes the listener.
// Unlike a plain [http.Server] it caps each address's connections, and cuts off and reports slow headers and bodies.
func (g *Gate) Serve(ctx context.Context, listener net.Listener, handler http.Handler, options Server) error {
	defer listener.Close()
	server, err := g.newServer(handler, &options)
	if err != nil {
		return err
	}
	var workers sync.WaitGroup
	defer workers.Wait()
	running, stop := context.WithCancel(ctx)
	defer stop()
	serve := server.Serve
	if options.CertFile != "" || options.KeyFile != "" {
		files, err := certs.Load(options.CertFile, options.KeyFile)
		if err != nil {
			return err
		}
		server.TLSConfig, serve = files.Config(), func(l net.Listener) error { return server.ServeTLS(l, "", "") }
		g.WatchHandshakes(server)
		workers.Go(func() { files.Watch(running, certsEvery, func(err error) { g.warn(staleCertificate, "error", err) }) })
	}
	// Ending this also ends WebSockets, which Shutdown does not know of.
	requests, endRequests := context.WithCancel(context.WithoutCancel(ctx))
	server.BaseContext = func(net.Listener) context.Context { return requests }
	workers.Go(func() {
		defer endRequests()
		<-running.Done()
		grace, cancel := context.WithTimeout(requests, shutdownGrace)
		defer cancel()
		if server.Shutdown(grace) != nil {
			server.Close()
		}
	})
	_, isHooks := handler.(*hooks)
	if !isHooks {
		listener = limit.Listen(listener, limit.ListenerOptions{
			PerAddress: g.policy.Load().perAddress, Exempt: g.uncapped, Refused: func(netip.Addr) { g.counters.connectionsRefused.Add(1) },
		})
		listener = stall.Listen(listener)
	}
	if err := serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (g *Gate) newServer(handler http.Handler, o *Server) (*http.Server, error) {
	if o.HeaderTimeout < 0 || o.BodyTimeout < 0 || o.MinBodyRate < 0 || o.IdleTimeout < 0 {
		return nil, errors.New("the server's timeouts and rate cannot be negative")
	}
	if err := checkRoutes(o.StreamRoutes); err != nil {
		return nil, fmt.Errorf("stream routes: %w", err)
	}
	isStream := func(r *http.Request) bool {
		literal, resolved := classify.Readings(r.URL.EscapedPath())
		return slices.ContainsFunc(o.StreamRoutes, func(route string) bool {
			return classify.MatchPattern(route, literal) && classify.MatchPattern(route, resolved)
		})
	}
	pace := stall.Pace{Patience: cmp.Or(o.BodyTimeout, 30*time.Second), BytesPerSecond: cmp.Or(o.MinBodyRate, 200)}
	headerTimeout, idleTimeout := cmp.Or(o.HeaderTimeout, 10*time.Second), cmp.Or(o.IdleTimeout, 2*time.Minute)
	return &http.Server{
		Handler: stall.Guard(handler, pace, isStream), ErrorLog: g.serverLog(), MaxHeaderBytes: maxHeaderBytes,
		ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout,
		ConnState: func(c net.Conn, state http.ConnState) {
			if g.noteIdle(c, state, idleTimeout); stall.HeaderCutOff(c, state) {
				g.headerStalled(c, headerTimeout)
			}
		},
	}, nil
}

// uncapped is asked before any request says which site a connection is for.
func (g *Gate) uncapped(addr netip.Addr) (exempt bool) {
	exempt = true
	defer g.failOpen()
	p := g.inEffect()
	m := match.Request{Event: &schemas.Event{Client: addr}, Site: defaultSite, At: g.options.Now()}
	return p.observesOnly() || g.decisions.Match(&m, p.exemptions).Exempt
}

func (g *Gate) headerStalled(c net.Conn, after time.Duration) {
	defer g.failOpen()
	now := g.options.Now()
	q := &request{policy: g.policy.Load(), now: now.Add(-after), event: schemas.Event{
		Time: now, Client: peerOf(c.RemoteAddr().String()), Gate: schemas.GateStalled,
		Status: http.StatusRequestTimeout, Refused: true, Duration: after, HasDuration: true,
	}}
	g.emit(q, true)
	g.traceWhole(context.Background(), q)
}
