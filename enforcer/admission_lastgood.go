package enforcer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"time"

	"github.com/felixge/httpsnoop"
	"golang.org/x/net/http/httpguts"

	"github.com/levee/levee/enforcer/internal/lastgood"
	"github.com/levee/levee/internal/classify"
)

func (p *policy) useLastGood(from *LastGood) error {
	err := checkRoutes(from.Routes)
	if from.MaxAge < 0 || from.MaxBytes < 0 {
		err = errors.New("the age and the size cannot be negative")
	}
	terms := lastgood.Terms{MaxBytes: cmp.Or(from.MaxBytes, 32<<20), MaxAge: cmp.Or(from.MaxAge, time.Hour)}
	for _, name := range from.IgnoreHeaders {
		if !httpguts.ValidHeaderFieldName(name) {
			err = fmt.Errorf("%.80q is not the name of a header", name)
		}
		terms.Ignored = append(terms.Ignored, http.CanonicalHeaderKey(name))
	}
	if err != nil {
		return fmt.Errorf("last good answers: %w", err)
	}
	if len(from.Routes) > 0 {
		p.admission.kept, p.admission.keptRoutes = terms, slices.Clone(from.Routes)
	}
	return nil
}

func (x *exchange) lastGood(r *http.Request) *lastgood.Answer {
	if !isMethod(http.MethodGet, r.Method) || !x.onKeptRoute() {
		return nil
	}
	return x.gate.admission.kept.Find(x.gate.options.Now(), x.keptRequest(r))
}

func (x *exchange) onKeptRoute() bool {
	if x.site == nil || len(x.policy.admission.keptRoutes) == 0 {
		return false
	}
	literal, resolved := classify.Readings(x.event.Path)
	return onAnyRoute(x.policy.admission.keptRoutes, literal) && onAnyRoute(x.policy.admission.keptRoutes, resolved)
}

// keptRequest copies the header, which a handler may change.
func (x *exchange) keptRequest(r *http.Request) *lastgood.Request {
	return &lastgood.Request{
		Host: r.Host, Target: x.target, Secure: x.secure, Header: r.Header.Clone(),
		Known: x.event.Authenticated || r.TLS != nil && len(r.TLS.PeerCertificates) > 0,
	}
}

// keepingGood gives next, made to keep its answer if that may stand in later.
func (x *exchange) keepingGood(next http.Handler, v *verdict) http.Handler {
	if !x.onKeptRoute() {
		return next
	}
	exempt := v.exempt
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		store, asked := &x.gate.admission.kept, x.keptRequest(r)
		switch {
		// A body could shape the answer, and the origin may show more to the addresses that the operator trusts.
		case r.Method == http.MethodGet && r.ContentLength == 0 && !exempt:
			c := &recorder{gate: x.gate, asked: asked, header: w.Header()}
			defer func() { c.recording.End(false) }()
			next.ServeHTTP(c.wrap(w), r)
			c.recording.End(!c.broken && r.Context().Err() == nil)
		case slices.Contains([]string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}, r.Method):
			if next.ServeHTTP(w, r); x.event.Status < http.StatusBadRequest {
				store.Forget(asked)
			}
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// recorder copies an answer on its way out.
type recorder struct {
	gate      *Gate
	asked     *lastgood.Request
	header    http.Header
	recording *lastgood.Recording

	begun, broken bool
}

func (c *recorder) begin(status int) {
	if c.begun || status < http.StatusOK {
		return
	}
	defer c.gate.failOpen()
	c.begun = true
	c.recording = c.gate.admission.kept.Record(c.gate.options.Now(), c.asked, status, c.header)
}

func (c *recorder) wrap(w http.ResponseWriter) http.ResponseWriter {
	return httpsnoop.Wrap(w, httpsnoop.Hooks{
		WriteHeader: func(next httpsnoop.WriteHeaderFunc) httpsnoop.WriteHeaderFunc {
			return func(status int) { c.begin(status); next(status) }
		},
		Flush: func(next httpsnoop.FlushFunc) httpsnoop.FlushFunc {
			return func() { c.begin(http.StatusOK); next() }
		},
		Write: func(next httpsnoop.WriteFunc) httpsnoop.WriteFunc {
			return func(p []byte) (int, error) {
				c.begin(http.StatusOK)
				_, _ = c.recording.Write(p) // It never fails.
				n, err := next(p)
				c.broken = c.broken || err != nil
				return n, err
			}
		},
		ReadFrom: func(next httpsnoop.ReadFromFunc) httpsnoop.ReadFromFunc {
			return func(from io.Reader) (int64, error) {
				if c.begin(http.StatusOK); c.recording != nil {
					from = io.TeeReader(from, c.recording)
				}
				n, err := next(from)
				c.broken = c.broken || err != nil
				return n, err
			}
		},
	})
}
