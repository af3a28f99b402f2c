package enforcer

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/felixge/httpsnoop"

	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/enforcer/internal/stall"
	"github.com/levee/levee/schemas"
)

// statusClientLeft is what nginx logs for a request whose client went away.
const statusClientLeft = 499

// Middleware lets requests through to next or refuses them, and answers the gate's own URLs under /.levee/.
// Put it outside any router. The writer that next is given can do all that the server's can, and a panic in next goes on up.
//
// A suspect's request reaches next with "X-Traffic-Class: high-risk". No other has that header.
func (g *Gate) Middleware(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		p := g.inEffect()
		a := p.direct(r)
		if strings.HasPrefix(a.target, ownPrefix) {
			g.serveOwn(w, r, p, &a, false)
			return
		}
		x := &exchange{gate: g}
		v := g.decide(&x.request, p, &a)
		defer x.release()
		if !v.refuses() && !v.exempt {
			x.takePlaces(&v)
		}
		x.passBreakers(&v)
		r = x.admit(r, &v)
		if v.refuses() && (x.standIn(w, r, &v) || g.refuse(w, &x.request, &v)) {
			x.event.Status = v.status()
			g.emit(&x.request, true)
			g.traceWhole(r.Context(), &x.request)
			return
		}
		if v.refuses() {
			x.event.Gate, x.event.Refused = schemas.GateAllowed, false
		} else if v.count.Limit > 0 {
			setRateLimit(w.Header(), &v.count, x.now)
		}
		if setClass(r, v.suspect); g.options.Tracer != nil {
			if ctx := g.startSpan(r.Context(), &x.request); x.endSpan != nil {
				r = r.WithContext(ctx)
			}
		}
		x.pass(w, r, x.guardSocket(r, x.keepingGood(next, &v)))
	})
}

// exchange is a request on its way through the middleware.
type exchange struct {
	request
	gate     *Gate
	places   [2]limit.Hold
	reported bool
	wait     originWait
	place    originPlace
	passage  *passage
}

// takePlaces refuses a request whose address or user has too many in flight.
func (x *exchange) takePlaces(v *verdict) {
	g, p, e := x.gate, x.policy, &x.event
	if x.site.ceiling == schemas.Allow || x.tier == trusted {
		return
	}
	var ok bool
	most := p.perAddress
	if x.places[0], ok = g.inFlight.Acquire(g.keys.inFlight.Address(e.Client).Key(), most); ok && e.User != "" {
		most = p.perUser
		x.places[1], ok = g.inFlight.Acquire(x.sender(g.keys.inFlight).Key(), most)
	}
	if !ok {
		v.outcome, v.count = schemas.GateOverQuota, limit.Result{Limit: most, RetryAfter: time.Second, ResetAfter: time.Second}
		e.Gate, e.Refused = v.outcome, true
	}
}

func (x *exchange) release() {
	x.places[0].Release()
	x.places[1].Release()
	x.leaveOrigin()
	x.leaveBreakers()
}

// pass reports the request when it ends, as a gateway's log does, and also when the handler panics.
func (x *exchange) pass(w http.ResponseWriter, r *http.Request, next http.Handler) {
	w = x.watch(exposeHijack(w, r))
	unanswered := http.StatusInternalServerError
	defer func() {
		switch e := &x.event; {
		case x.reported:
		case stall.BodyCutOff(r.Context()):
			e.Gate, e.Status, e.Refused = schemas.GateStalled, http.StatusRequestTimeout, true
		case e.Status != 0:
		case r.Context().Err() != nil:
			e.Status = statusClientLeft
		default:
			e.Status = unanswered
		}
		x.answered()
		if x.report(); x.endSpan == nil && x.event.Refused {
			x.gate.traceWhole(r.Context(), &x.request)
		}
	}()
	x.event.RequestBytes = max(r.ContentLength, 0)
	timed := x.awaitAnswer(r)
	defer removeUploads(timed)
	x.beginBreakers()
	next.ServeHTTP(w, timed)
	unanswered = http.StatusOK
}

// removeUploads deletes a form's temporary files, which the server does only for its own copy of a request.
func removeUploads(r *http.Request) {
	if r.MultipartForm != nil {
		_ = r.MultipartForm.RemoveAll() // The server ignores a failure too.
	}
}

func (x *exchange) report() {
	if x.reported {
		return
	}
	defer x.gate.failOpen()
	x.reported = true
	e := &x.event
	e.Time = x.gate.options.Now()
	e.Duration, e.HasDuration = e.Time.Sub(x.now), true
	x.gate.emit(&x.request, true)
	x.gate.endSpan(&x.request)
}

// watch notes the status and size of the answer.
func (x *exchange) watch(w http.ResponseWriter) http.ResponseWriter {
	e := &x.event
	wrote := func(status int, bytes int64) {
		if e.ResponseBytes += bytes; e.Status == 0 && (status >= http.StatusOK || status == http.StatusSwitchingProtocols) {
			e.Status = status
			x.answered()
		}
	}
	return httpsnoop.Wrap(w, httpsnoop.Hooks{
		WriteHeader: func(next httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc {
			return func(status int) {
				yieldRateLimit(w.Header())
				next(status)
				wrote(status, 0)
			}
		},
		Write: func(next httpsnoop.WriteFunc) httpsnoop.WriteFunc {
			return func(p []byte) (int, error) {
				// The origin has answered, however long a slow reader holds up this call.
				wrote(http.StatusOK, 0)
				n, err := next(p)
				wrote(http.StatusOK, int64(n))
				return n, err
			}
		},
		ReadFrom: func(next httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
			return func(from io.Reader) (int64, error) {
				wrote(http.StatusOK, 0)
				n, err := next(from)
				wrote(http.StatusOK, n)
				return n, err
			}
		},
		Flush: func(next httpsnoop.FlushFunc) httpsnoop.FlushFunc {
			return func() { wrote(http.StatusOK, 0); next() }
		},
		Hijack: func(next httpsnoop.HijackFunc) httpsnoop.HijackFunc {
			return func() (net.Conn, *bufio.ReadWriter, error) {
				conn, buffered, err := next()
				if err == nil {
					// A WebSocket may stay for hours, and a storm of them must be seen now.
					wrote(http.StatusSwitchingProtocols, 0)
					x.report()
				}
				return conn, buffered, err
			}
		},
	})
}
