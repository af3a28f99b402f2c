package enforcer

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/felixge/httpsnoop"
	"golang.org/x/net/http/httpguts"

	"github.com/levee/levee/enforcer/internal/lastgood"
	"github.com/levee/levee/internal/classify"
)

type fallback struct {
	scope
	status      int
	contentType string
	body        []byte
}

func (p *policy) useFallbacks(from []Fallback) error {
	var problems []error
	for i, f := range from {
		where, err := p.newScope(f.Sites, f.Routes, orOnly(f.Methods, http.MethodGet))
		made := fallback{where, cmp.Or(f.Status, http.StatusServiceUnavailable), cmp.Or(f.ContentType, http.DetectContentType(f.Body)), slices.Clone(f.Body)}
		if err = cmp.Or(err, made.check()); err != nil {
			problems = append(problems, fmt.Errorf("fallback %d: %w", i+1, err))
		}
		p.admission.fallbacks = append(p.admission.fallbacks, made)
	}
	return errors.Join(problems...)
}

func (f *fallback) check() error {
	mediaType, _, err := mime.ParseMediaType(f.contentType)
	switch {
	case f.status < 200 || f.status > 599 || f.status/100 == 3:
		return fmt.Errorf("the status %d is not from 200 to 299 or from 400 to 599", f.status)
	case f.status == http.StatusNoContent && len(f.body) > 0:
		return errors.New("the status 204 cannot have a body")
	case len(f.body) > lastgood.MaxBody:
		return errors.New("the body is larger than 1 MiB")
	case err != nil || !strings.Contains(mediaType, "/"):
		return fmt.Errorf("%.80q is not a content type such as application/json", f.contentType)
	}
	return nil
}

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

// standIn answers in the origin's stead if it can. It is not for the hooks, where a 200 would let the request through.
func (x *exchange) standIn(w http.ResponseWriter, r *http.Request, v *verdict) (written bool) {
	if v.status() != http.StatusServiceUnavailable {
		return false
	}
	defer x.gate.failOpen()
	state, header := &x.gate.admission, w.Header()
	write := func(status int, body []byte) {
		// No cache may go on serving this when the origin is back.
		for _, name := range [...]string{"Cdn-Cache-Control", "Surrogate-Control", "Expires"} {
			delete(header, name)
		}
		header.Set("Cache-Control", "no-store")
		header.Set("Content-Length", strconv.Itoa(len(body)))
		written = true
		if w.WriteHeader(status); r.Method != http.MethodHead {
			_, _ = w.Write(body) // The client may have gone.
		}
	}
	if a := x.lastGood(r); a != nil {
		state.lastGood.Add(1)
		maps.Copy(header, a.Header.Clone())
		header.Set("Age", strconv.Itoa(max(int(x.gate.options.Now().Sub(a.Made).Seconds()), 0)))
		header.Add("Cache-Status", "levee; hit; detail="+string(v.outcome))
		write(http.StatusOK, a.Body)
	} else if f := x.fallback(); f != nil {
		state.fallbacks.Add(1)
		header.Set("Content-Type", f.contentType)
		header.Set("X-Content-Type-Options", "nosniff")
		setRetryAfter(header, v.count.RetryAfter)
		write(f.status, f.body)
	}
	return written
}

func (x *exchange) fallback() *fallback {
	_, resolved := classify.Readings(x.event.Path)
	for i := range x.policy.admission.fallbacks {
		if f := &x.policy.admission.fallbacks[i]; f.fits(&x.request, resolved) {
			return f
		}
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
