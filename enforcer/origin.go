package enforcer

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/levee/levee/enforcer/internal/stall"
)

// answer is how the origin dealt with a request, as of its status line. What follows may stream for any time.
type answer struct {
	at     time.Time
	status int
	// took leaves out the gate's own queue and the client's upload, so that no client can make the origin look slow.
	took time.Duration
	// abandoned says that the client left or stalled first. The status then means nothing, and took is a lower bound.
	abandoned bool
}

// failed leaves out 501 and 505, which any client can have for the asking.
func (a *answer) failed() bool {
	return !a.abandoned && a.status >= http.StatusInternalServerError &&
		a.status != http.StatusNotImplemented && a.status != http.StatusHTTPVersionNotSupported
}

// originWait times the origin.
type originWait struct {
	// ctx is nil if nothing waits for the answer, or it has come.
	ctx   context.Context
	began time.Time
	body  *timedBody
}

// timedBody adds up how long the origin has waited for the client. A proxy reads it from another goroutine.
type timedBody struct {
	io.ReadCloser
	now func() time.Time

	mu     sync.Mutex
	waited time.Duration
	// readingSince is zero between reads.
	readingSince time.Time
	broken       bool
}

func (b *timedBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	b.readingSince = b.now()
	b.mu.Unlock()
	n, err := b.ReadCloser.Read(p)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waited, b.readingSince = b.waited+b.now().Sub(b.readingSince), time.Time{}
	b.broken = b.broken || err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, http.ErrBodyReadAfterClose)
	return n, err
}

// discount takes the client's part out of an answer.
func (b *timedBody) discount(a *answer) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if a.took -= b.waited; !b.readingSince.IsZero() {
		a.took -= a.at.Sub(b.readingSince)
	}
	a.took, a.abandoned = max(a.took, 0), a.abandoned || b.broken
}

// awaitAnswer gives the request to pass on.
func (x *exchange) awaitAnswer(r *http.Request) *http.Request {
	if !x.policy.watchesOrigin {
		return r
	}
	now := x.gate.options.Now
	x.wait = originWait{ctx: r.Context(), began: now()}
	if r.Body == nil || r.Body == http.NoBody {
		return r
	}
	x.wait.body = &timedBody{ReadCloser: r.Body, now: now}
	timed := *r
	timed.Body = x.wait.body
	return &timed
}

// answered is called once the event has a status, and does nothing a second time.
func (x *exchange) answered() {
	w := &x.wait
	if w.ctx == nil {
		return
	}
	defer x.gate.failOpen()
	a := answer{at: x.gate.options.Now(), status: x.event.Status, abandoned: w.ctx.Err() != nil || stall.BodyCutOff(w.ctx)}
	a.took, w.ctx = a.at.Sub(w.began), nil
	if w.body != nil {
		w.body.discount(&a)
	}
	x.learn(&a)
}

// learn tells the parts that protect the origin.
func (x *exchange) learn(a *answer) {
	x.adapt(a)
	x.leaveOrigin()
	x.tellBreakers(a)
}
