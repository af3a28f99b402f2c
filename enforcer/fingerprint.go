package enforcer

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/net/http/httpguts"

	"github.com/levee/levee/enforcer/internal/hello"
	"github.com/levee/levee/internal/backstage"
)

// maxFingerprintBytes leaves room beyond the 32 of JA3 and the 36 of JA4.
const maxFingerprintBytes = 64

// Fingerprint says where the gate learns a client's TLS fingerprint, which goes into its events and meets decisions on traits.
type Fingerprint struct {
	// Header names the header in which a trusted proxy gives it.
	Header string
	// Handshake is "ja4" or "ja3", to compute that from the TLS handshake of a client that connects directly.
	// It needs [Gate.Serve] or [Gate.WatchHandshakes].
	Handshake string
}

func (f *Fingerprint) check() error {
	if f.Header != "" && !httpguts.ValidHeaderFieldName(f.Header) {
		return fmt.Errorf("fingerprint: %.80q is not the name of a header", f.Header)
	}
	if f.Header = http.CanonicalHeaderKey(f.Header); f.Handshake != "" && f.Handshake != "ja3" && f.Handshake != "ja4" {
		return fmt.Errorf("fingerprint: the handshake gives ja3 or ja4, and not %.40q", f.Handshake)
	}
	return nil
}

// of never takes a trusted proxy's own handshake for its clients'.
func (f *Fingerprint) of(a *arrival) string {
	if !a.vouched {
		return a.handshake
	}
	if f.Header == "" {
		return ""
	}
	// A gateway that has no fingerprint may send a dash.
	value := last(a.header, f.Header)
	if len(value) < 2 || len(value) > maxFingerprintBytes || strings.ContainsFunc(value, func(r rune) bool { return !httpguts.IsTokenRune(r) }) {
		return ""
	}
	return value
}

type fingerprintCounts struct {
	with, without atomic.Uint64
	mu            sync.Mutex
	// latest is a copy, since a header's value would keep its whole request alive.
	latest [maxFingerprintBytes]byte
	length int
}

func (g *Gate) countFingerprint(q *request) {
	switch c, fingerprint := &g.counters.fingerprints, q.event.TLSFingerprint; {
	case fingerprint != "":
		if c.with.Add(1); c.mu.TryLock() {
			c.length = copy(c.latest[:], fingerprint)
			c.mu.Unlock()
		}
	case q.policy.identity.Fingerprint != Fingerprint{}:
		c.without.Add(1)
	}
}

func (g *Gate) fingerprintStats() *backstage.Fingerprints {
	if g.policy.Load().identity.Fingerprint == (Fingerprint{}) {
		return nil
	}
	c := &g.counters.fingerprints
	c.mu.Lock()
	defer c.mu.Unlock()
	return &backstage.Fingerprints{With: c.with.Load(), Without: c.without.Load(), Latest: string(c.latest[:c.length])}
}

// handshakeKey finds a connection's fingerprint in its context. That is written before the connection's first request.
type handshakeKey struct{}

// WatchHandshakes lets the middleware see the TLS fingerprints of a server's clients, as [Fingerprint.Handshake] asks.
// Call it after setting the server's TLSConfig and ConnContext, and before ServeTLS or ListenAndServeTLS.
func (g *Gate) WatchHandshakes(server *http.Server) {
	connContext := server.ConnContext
	server.ConnContext = func(ctx context.Context, c net.Conn) context.Context {
		if connContext != nil {
			ctx = connContext(ctx, c)
		}
		return context.WithValue(ctx, handshakeKey{}, new(string))
	}
	if server.TLSConfig = server.TLSConfig.Clone(); server.TLSConfig == nil {
		server.TLSConfig = &tls.Config{}
	}
	configFor := server.TLSConfig.GetConfigForClient
	server.TLSConfig.GetConfigForClient = func(h *tls.ClientHelloInfo) (*tls.Config, error) {
		if g.noteHandshake(h); configFor != nil {
			return configFor(h)
		}
		return nil, nil
	}
}

func (g *Gate) noteHandshake(h *tls.ClientHelloInfo) {
	defer g.failOpen()
	into, watched := h.Context().Value(handshakeKey{}).(*string)
	switch kind := g.policy.Load().identity.Fingerprint.Handshake; {
	case watched && kind == "ja4":
		*into = hello.JA4(h)
	case watched && kind == "ja3":
		*into = hello.JA3(h)
	}
}

func handshakeOf(r *http.Request) string {
	if fingerprint, watched := r.Context().Value(handshakeKey{}).(*string); watched {
		return *fingerprint
	}
	return ""
}
