package enforcer

import (
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/levee/levee/enforcer/internal/challenge"
	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/schemas"
)

const (
	backoffStrategy = "decorrelated_jitter"
	backoffBase     = time.Second
	backoffCap      = time.Minute
)

// refusalBody is the JSON of a 403, a 429 or a 503.
type refusalBody struct {
	ErrorCode    string `json:"error_code"`
	Message      string `json:"message"`
	RetryAfterMS int64  `json:"retry_after_ms"`
	*backoff
	CircuitScope string `json:"circuit_scope,omitempty"`
	// ChallengeURL is where a person can earn a pass.
	ChallengeURL string `json:"challenge_url,omitempty"`

	Reference string `json:"reference"`
	Time      string `json:"time"`
	Contact   string `json:"contact"`
}

type backoff struct {
	Strategy     string `json:"backoff_strategy"`
	BaseMS       int64  `json:"backoff_base_ms"`
	CapMS        int64  `json:"backoff_cap_ms"`
	QuotaResetAt string `json:"quota_reset_at,omitempty"`
}

func backoffAfter(retryAfterMS int64) *backoff {
	return &backoff{Strategy: backoffStrategy, BaseMS: backoffBase.Milliseconds(), CapMS: max(backoffCap.Milliseconds(), retryAfterMS)}
}

// status is that of the answer to a refused request.
func (v *verdict) status() int {
	switch v.outcome {
	case schemas.GateBanned, schemas.GateListed:
		return http.StatusForbidden
	case schemas.GateShed, schemas.GateCircuitOpen:
		return http.StatusServiceUnavailable
	case schemas.GateChallenged:
		return challenge.Status
	default:
		return http.StatusTooManyRequests
	}
}

// refuse writes the answer to a refused request, and reports false if the gate panicked over it.
func (g *Gate) refuse(w http.ResponseWriter, q *request, v *verdict) (written bool) {
	defer g.failOpen()
	e, pages, header := &q.event, q.policy.challenger, w.Header()
	shown := challenge.Refusal{Reference: g.references.Make(e.Client, e.Decision), RetryAfter: v.count.RetryAfter}
	header.Set("Cache-Control", "no-store")
	switch v.status() {
	case http.StatusTooManyRequests:
		setRetryAfter(header, v.count.RetryAfter)
		setRateLimit(header, &v.count, q.now)
	case http.StatusServiceUnavailable:
		setRetryAfter(header, v.count.RetryAfter)
	}
	if g.offersPuzzle(q, v) {
		shown.Invitation = pages.Invite(visitOf(q, v, shown.Reference), q.now)
	}
	switch accept := first(q.header, "Accept"); {
	case v.outcome == schemas.GateChallenged:
		pages.Puzzle(w, visitOf(q, v, shown.Reference), q.now)
	case !strings.HasPrefix(accept, "text/html") || strings.Contains(accept, "json"):
		writeJSON(w, q, v, &shown)
	case v.outcome == schemas.GateBanned:
		pages.Banned(w, shown, q.now)
	case v.outcome == schemas.GateListed:
		pages.Listed(w, shown, q.now)
	case v.outcome == schemas.GateShed:
		pages.Busy(w, shown, q.now)
	case v.outcome == schemas.GateCircuitOpen:
		pages.Unavailable(w, shown, q.now)
	default:
		pages.TooMany(w, shown, q.now)
	}
	return true
}

func visitOf(q *request, v *verdict, reference string) challenge.Visit {
	// The pass is then earned after every decision that is in force now.
	decision := &schemas.Decision{ID: q.event.Decision, Strike: v.strike, Start: q.now}
	return challenge.Visit{Client: q.event.Client, Site: q.site.name, Target: q.target, Secure: q.secure, Decision: decision, Reference: reference}
}

func writeJSON(w http.ResponseWriter, q *request, v *verdict, shown *challenge.Refusal) {
	body := refusalBody{
		ErrorCode: "rate_limited", Message: "Too many requests. Try again after retry_after_ms.",
		RetryAfterMS: max(roundUp(v.count.RetryAfter, time.Millisecond), 1), ChallengeURL: shown.Invitation, CircuitScope: v.scope,
		Reference: shown.Reference, Time: q.now.UTC().Format(time.RFC3339), Contact: q.policy.contact,
	}
	switch v.outcome {
	case schemas.GateThrottled:
		body.ErrorCode, body.Message = "challenge_required", "Requests like this one are limited for now. Try again after retry_after_ms, or open challenge_url in a browser."
	case schemas.GateShed:
		body.ErrorCode, body.Message = "overloaded", "The site is too busy, and did not carry out this request. Try again after retry_after_ms."
	case schemas.GateCircuitOpen:
		body.ErrorCode, body.Message = "circuit_open", "This part of the site is failing, and did not get this request. Send it nothing until after retry_after_ms."
	default:
	}
	if v.status() == http.StatusForbidden {
		body.ErrorCode, body.Message = string(v.outcome), "Access is blocked for now. If that is a mistake, quote the reference."
	} else {
		body.backoff = backoffAfter(body.RetryAfterMS)
	}
	if v.status() == http.StatusTooManyRequests {
		body.QuotaResetAt = resetAt(&v.count, q.now).UTC().Format(time.RFC3339)
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(v.status())
	_ = json.NewEncoder(w).Encode(&body) // The client may have gone.
}

func setRetryAfter(header http.Header, wait time.Duration) {
	header.Set("Retry-After", strconv.FormatInt(max(roundUp(wait, time.Second), 1), 10))
}

var rateLimitHeaders = [...]string{"X-Ratelimit-Limit", "X-Ratelimit-Remaining", "X-Ratelimit-Reset"}

func setRateLimit(header http.Header, count *limit.Result, now time.Time) {
	for i, value := range [...]int64{int64(count.Limit), int64(count.Remaining), resetAt(count, now).Unix()} {
		header[rateLimitHeaders[i]] = []string{strconv.FormatInt(value, 10)}
	}
}

// yieldRateLimit drops the gate's figures where the origin has added its own, since no client can read two.
func yieldRateLimit(header http.Header) {
	for _, name := range rateLimitHeaders {
		if values := header[name]; len(values) > 1 {
			header[name] = values[1:]
		}
	}
}

// resetAt is the first whole second at which all of a quota is back.
func resetAt(count *limit.Result, now time.Time) time.Time {
	return now.Add(count.ResetAfter + time.Second - 1).Truncate(time.Second)
}

func roundUp(d, unit time.Duration) int64 {
	if d%unit > 0 {
		return int64(d/unit) + 1
	}
	return int64(d / unit)
}
