package enforcer

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"sync/atomic"
	"time"
)

const (
	// lingering is how long a request keeps its place after its client has left. Most origins go on working, and
	// clients that hang up would otherwise give them any number of requests at once.
	lingering  = 10 * time.Second
	retryPause = 25 * time.Millisecond
)

var (
	errNoRetry = errors.New("the connection failed, and the request may not be sent again")
	idempotent = []string{http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodTrace, http.MethodPut, http.MethodDelete}
)

// admittedTransport sends the proxy's requests. Those that admission has not placed pass straight through.
type admittedTransport struct {
	gate *Gate
	base *http.Transport
}

func (g *Gate) newTransport(base *http.Transport) http.RoundTripper {
	// The transport itself resends when a kept connection breaks, on one after another. It asks this before each try.
	base.Proxy = func(r *http.Request) (*url.URL, error) {
		if t, placed := r.Context().Value(triesKey{}).(*tries); placed && t.sent.Swap(false) && !t.mayRetry() {
			return nil, errNoRetry
		}
		return nil, nil
	}
	return &admittedTransport{g, base}
}

type triesKey struct{}

// tries is the state of one request at the transport.
type tries struct {
	gate   *Gate
	client context.Context
	// sent says that the latest try may have reached the origin, and heard that it began to answer.
	sent, heard atomic.Bool
	asked       bool
}

// mayRetry says yes at most once.
func (t *tries) mayRetry() bool {
	if t.asked || t.client.Err() != nil {
		return false
	}
	t.asked = true
	state := &t.gate.admission
	if !state.proxyBudget.Spend(t.gate.policy.Load().admission.queue.RetryShare) {
		state.proxyRetriesDenied.Add(1)
		return false
	}
	state.proxyRetries.Add(1)
	return true
}

func (a *admittedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	client := r.Context()
	if client.Value(admittedKey{}) == nil || client.Err() != nil {
		return a.base.RoundTrip(r)
	}
	a.gate.admission.proxyBudget.Count(a.gate.options.Now())
	ctx, cancel := context.WithCancel(context.WithoutCancel(client))
	answered := make(chan struct{})
	defer close(answered)
	// The client's context ends with the handler at the latest.
	context.AfterFunc(client, func() {
		awaitTurn(ctx, answered, lingering)
		cancel()
	})
	t := &tries{gate: a.gate, client: client}
	r = r.WithContext(httptrace.WithClientTrace(context.WithValue(ctx, triesKey{}, t), &httptrace.ClientTrace{
		WroteHeaders: func() { t.sent.Store(true) }, GotFirstResponseByte: func() { t.heard.Store(true) },
	}))
	response, err := a.base.RoundTrip(r)
	if err != nil && !t.heard.Load() && worthRetrying(r, err) && t.mayRetry() {
		if awaitTurn(client, nil, retryPause+rand.N(2*retryPause)); client.Err() == nil {
			t.sent.Store(false)
			response, err = a.base.RoundTrip(r)
		}
	}
	if err == nil && client.Err() != nil {
		response.Body.Close()
		return nil, client.Err()
	}
	return response, err
}

// worthRetrying leaves out a timeout, which would only be waited for twice, and a body, which is gone.
func worthRetrying(r *http.Request, err error) bool {
	netErr, isNet := errors.AsType[net.Error](err)
	return slices.Contains(idempotent, r.Method) && (r.Body == nil || r.Body == http.NoBody) && (!isNet || !netErr.Timeout())
}
