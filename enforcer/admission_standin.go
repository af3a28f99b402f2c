package enforcer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"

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
