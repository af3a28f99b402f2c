// Package backoff is for the clients of a site behind levee. Its [Transport] waits as the gate's refusals ask, and tries again.
// It imports only the standard library.
package backoff

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"
)

const (
	defaultRetries = 4
	defaultMaxWait = 2 * time.Minute
	// attemptHeader lets the gate hold retries to a budget.
	attemptHeader = "Retry-Attempt"
)

// ErrCircuitOpen is returned for a request that was not sent, because its circuit stays open for longer than it may wait.
var ErrCircuitOpen = errors.New("the site's circuit is open")

// Transport repeats requests that were refused with 429 or 503, after a wait with decorrelated jitter. While a circuit
// is open it also holds back other requests for the same place.
//
// A request is repeated if the gate refused it, since the site then never saw it, or if its method is idempotent and
// the answer has a Retry-After. One with a body needs [http.Request.GetBody]. When the retries or the time run out, the
// last refusal is returned as it came.
//
// The zero Transport is ready, and is safe for concurrent use. It must not be copied.
type Transport struct {
	// Base sends the requests. The default is [http.DefaultTransport].
	Base http.RoundTripper
	// Retries is the most for one request. The default is 4, and a negative number means none.
	Retries int
	// MaxWait bounds all of one request's waits together, as its context's deadline does. The default is 2 minutes.
	MaxWait time.Duration

	pauses pauses
}

// RoundTrip implements [http.RoundTripper].
func (t *Transport) RoundTrip(r *http.Request) (*http.Response, error) {
	patience := patience{ctx: r.Context(), left: cmp.Or(t.MaxWait, defaultMaxWait)}
	var sleep time.Duration
	for attempt := 0; ; attempt++ {
		if err := t.sitOutPause(r, &patience); err != nil {
			if r.Body != nil {
				r.Body.Close()
			}
			return nil, err
		}
		response, err := t.base().RoundTrip(r)
		if err != nil {
			return nil, err
		}
		asked, refused := readRefusal(response)
		if !refused {
			return response, nil
		}
		if asked.circuitOpen {
			t.pauses.add(r, &asked)
		}
		sleep = asked.nextSleep(sleep)
		wait := max(sleep, asked.after+rand.N(asked.base))
		if attempt >= cmp.Or(t.Retries, defaultRetries) || !canRepeat(r, asked.byGate) || !patience.allows(wait) {
			return response, nil
		}
		response.Body.Close()
		if err := patience.wait(wait); err != nil {
			return nil, err
		}
		if r, err = again(r, attempt+1); err != nil {
			return nil, err
		}
	}
}

// CloseIdleConnections is what [http.Client.CloseIdleConnections] calls.
func (t *Transport) CloseIdleConnections() {
	if base, ok := t.base().(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}

func (t *Transport) base() http.RoundTripper {
	if t.Base == nil {
		return http.DefaultTransport
	}
	return t.Base
}

// sitOutPause asks again after each wait, since another request may have found the circuit still open.
func (t *Transport) sitOutPause(r *http.Request, p *patience) error {
	for wait := t.pauses.wait(r); wait > 0; wait = t.pauses.wait(r) {
		if !p.allows(wait) {
			return fmt.Errorf("%w for about %v more", ErrCircuitOpen, wait.Round(time.Second))
		}
		if err := p.wait(wait); err != nil {
			return err
		}
	}
	return nil
}

func canRepeat(r *http.Request, unseen bool) bool {
	if r.Body != nil && r.Body != http.NoBody && r.GetBody == nil {
		return false
	}
	switch r.Method {
	case "", http.MethodGet, http.MethodHead, http.MethodOptions, http.MethodPut, http.MethodDelete:
		return true
	}
	return unseen || r.Header.Get("Idempotency-Key") != ""
}

// again leaves the caller's request as it was.
func again(r *http.Request, attempt int) (_ *http.Request, err error) {
	r = r.Clone(r.Context())
	if r.Header == nil {
		r.Header = http.Header{}
	}
	if r.Header.Set(attemptHeader, strconv.Itoa(attempt)); r.GetBody != nil {
		if r.Body, err = r.GetBody(); err != nil {
			return nil, fmt.Errorf("get the body for a retry: %w", err)
		}
	}
	return r, nil
}

// patience is how long one request may still wait.
type patience struct {
	ctx  context.Context
	left time.Duration
}

func (p *patience) allows(wait time.Duration) bool {
	deadline, has := p.ctx.Deadline()
	return wait <= p.left && (!has || wait < time.Until(deadline))
}

func (p *patience) wait(wait time.Duration) error {
	p.left -= wait
	select {
	case <-p.ctx.Done():
		return p.ctx.Err()
	case <-time.After(wait):
		return nil
	}
}
