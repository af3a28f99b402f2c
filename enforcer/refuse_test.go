package enforcer

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/schemas"
)

// turnAway refuses a request for the origin's sake.
func (r *rig) turnAway(outcome schemas.GateOutcome, line string, headers ...string) *httptest.ResponseRecorder {
	var q request
	p, w := r.inEffect(), httptest.NewRecorder()
	a := p.direct(newRequest(suspect, line, headers...))
	r.describe(&q, p, &a)
	r.refuse(w, &q, &verdict{outcome: outcome, count: limit.Result{RetryAfter: 2500 * time.Millisecond}})
	return w
}

func TestRefusalsForTheOriginsSakeSayWhenToComeBack(t *testing.T) {
	r := newRig(t)
	for outcome, want := range map[schemas.GateOutcome]struct{ code, title string }{
		schemas.GateShed:        {"overloaded", "The site is very busy"},
		schemas.GateCircuitOpen: {"circuit_open", "This page is unavailable for now"},
	} {
		w := r.expect(want.code, r.turnAway(outcome, "GET /"), http.StatusServiceUnavailable)
		body := bodyOf(t, w)
		if body["error_code"] != want.code || body["retry_after_ms"] != 2500.0 || body["backoff_strategy"] != backoffStrategy || body["quota_reset_at"] != nil {
			t.Errorf("%s is answered with %v", outcome, body)
		}
		if h := w.Header(); h.Get("Retry-After") != "3" || h.Get("Cache-Control") != "no-store" || h.Get("X-Ratelimit-Limit") != "" {
			t.Errorf("%s has the headers %v", outcome, h)
		}
		page := r.expect(want.title, r.turnAway(outcome, "GET /", browser...), http.StatusServiceUnavailable).Body.String()
		if !strings.Contains(page, want.title) || !strings.Contains(page, "Wait 3 seconds") {
			t.Errorf("the page for %s is %s", outcome, page)
		}
	}
}
