package backoff

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"math/rand/v2"
	"net/http"
	"strconv"
	"strings"
	"time"
)

const (
	maxRefusalBytes = 8 << 10
	// These stand in where a refusal names none.
	defaultBase, defaultCap = time.Second, time.Minute
	// No answer can make a client spin, or pause it for ever.
	shortestBase, longestWait = 10 * time.Millisecond, 24 * time.Hour
)

// refusal is what a 429 or a 503 asks of the client.
type refusal struct {
	after, base, cap time.Duration
	// byGate says that the site never saw the request.
	byGate                 bool
	circuitOpen, wholeSite bool
}

// readRefusal leaves the body to be read whole.
func readRefusal(response *http.Response) (r refusal, refused bool) {
	if response.StatusCode != http.StatusTooManyRequests && response.StatusCode != http.StatusServiceUnavailable {
		return r, false
	}
	var body struct {
		Code     string  `json:"error_code"`
		Scope    string  `json:"circuit_scope"`
		Strategy string  `json:"backoff_strategy"`
		After    float64 `json:"retry_after_ms"`
		Base     float64 `json:"backoff_base_ms"`
		Cap      float64 `json:"backoff_cap_ms"`
	}
	isJSON := strings.HasPrefix(response.Header.Get("Content-Type"), "application/json")
	if isJSON && json.Unmarshal(peek(response), &body) == nil && body.Strategy != "" {
		return refusal{
			after: millis(body.After), base: max(cmp.Or(millis(body.Base), defaultBase), shortestBase), cap: cmp.Or(millis(body.Cap), defaultCap),
			byGate: true, circuitOpen: body.Code == "circuit_open", wholeSite: body.Scope == "site",
		}, true
	}
	after, refused := retryAfter(response.Header.Get("Retry-After"))
	return refusal{after: after, base: defaultBase, cap: defaultCap}, refused
}

func peek(response *http.Response) []byte {
	start, _ := io.ReadAll(io.LimitReader(response.Body, maxRefusalBytes)) // The caller meets the error when it reads on.
	response.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), response.Body), response.Body}
	return start
}

func retryAfter(text string) (time.Duration, bool) {
	if seconds, err := strconv.ParseUint(text, 10, 64); err == nil {
		return millis(1000 * float64(seconds)), true
	}
	at, err := http.ParseTime(text)
	return min(max(time.Until(at), 0), longestWait), err == nil
}

func millis(ms float64) time.Duration {
	return time.Duration(min(max(ms*float64(time.Millisecond), 0), float64(longestWait)))
}

// nextSleep is decorrelated jitter: a random time from the base to three times the previous sleep.
func (r *refusal) nextSleep(previous time.Duration) time.Duration {
	return min(r.base+rand.N(3*max(previous, r.base)-r.base), max(r.cap, r.base))
}
