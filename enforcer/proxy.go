package enforcer

import (
	"errors"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/levee/levee/enforcer/internal/stall"
	"github.com/levee/levee/schemas"
)

const (
	dialTimeout      = 10 * time.Second
	maxIdleUpstreams = 512
	copyBufferBytes  = 32 << 10
)

// Proxy is the [Gate.Middleware] in front of a reverse proxy to an http or https URL. WebSockets and streams pass
// through, with no limit on their length. The upstream sees the client's Host, and X-Forwarded-For and X-Real-IP that
// no client can forge. Serve it with [Gate.Serve].
func (g *Gate) Proxy(upstream string) (http.Handler, error) {
	target, err := url.Parse(upstream)
	if err != nil || target.Scheme != "http" && target.Scheme != "https" || target.Hostname() == "" || target.User != nil || target.RawQuery != "" {
		return nil, errors.New("the upstream must be a URL such as http://127.0.0.1:3000, with no password or query")
	}
	return g.Middleware(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { g.policy.Load().forward(r, target) },
		Transport: g.newTransport(&http.Transport{
			DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, TLSHandshakeTimeout: dialTimeout,
			MaxIdleConnsPerHost: maxIdleUpstreams, IdleConnTimeout: time.Minute, ExpectContinueTimeout: time.Second,
			ForceAttemptHTTP2: true, DisableCompression: true,
		}),
		BufferPool: &copyBuffers{}, ErrorLog: g.serverLog(), ErrorHandler: g.upstreamFailed,
	}), nil
}

func (p *policy) forward(r *httputil.ProxyRequest, target *url.URL) {
	r.SetURL(target)
	// The proxy would drop the parts of a query that Go cannot parse.
	r.Out.Host, r.Out.URL.RawQuery = r.In.Host, r.In.URL.RawQuery
	a, out := p.direct(r.In), r.Out.Header
	for _, name := range [...]string{forwardedFor, forwardedHost, forwardedProto, realIP} {
		dropSpellings(out, name)
	}
	// After this upgrade the client's further requests would pass in a tunnel, unjudged and with any headers.
	if strings.Contains(strings.ToLower(out.Get("Upgrade")), "h2") {
		out.Del("Upgrade")
		out.Del("Connection")
	}
	sender := schemas.Event{Client: a.peer}
	if a.vouched && len(a.forwarded) > 0 {
		out[forwardedFor] = a.forwarded
		p.proxies.Follow(&sender, strings.Join(a.forwarded, ","))
	}
	if r.SetXForwarded(); a.secure {
		out.Set(forwardedProto, "https")
	}
	if sender.Client.IsValid() {
		out.Set(realIP, sender.Client.String())
	}
}

func (g *Gate) upstreamFailed(w http.ResponseWriter, r *http.Request, err error) {
	switch {
	case stall.BodyCutOff(r.Context()):
		w.Header().Set("Connection", "close")
		http.Error(w, "The request was sent too slowly.", http.StatusRequestTimeout)
	case r.Context().Err() != nil:
		// A client that has only half closed its connection still reads this, and must not take it for success.
		w.WriteHeader(statusClientLeft)
	default:
		g.counters.upstreamFailures.Add(1)
		g.warn(upstreamAway, "error", err)
		http.Error(w, "The site is not answering.", http.StatusBadGateway)
	}
}

type copyBuffers struct{ pool sync.Pool }

func (c *copyBuffers) Get() []byte {
	if buffer, ok := c.pool.Get().(*[copyBufferBytes]byte); ok {
		return buffer[:]
	}
	return make([]byte, copyBufferBytes)
}

func (c *copyBuffers) Put(buffer []byte) { c.pool.Put((*[copyBufferBytes]byte)(buffer)) }
