package admission

import (
	"math"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// budgetMemory is the mean age of the traffic that a budget counts.
	budgetMemory = 10 * time.Second
	// minRetries lets a quiet site retry at all.
	minRetries = 10
)

// budget holds retries to a share of recent traffic.
type budget struct {
	at               time.Time
	traffic, retries float64
}

func (b *budget) count(now time.Time) {
	if now.After(b.at) {
		left := math.Exp(-now.Sub(b.at).Seconds() / budgetMemory.Seconds())
		b.at, b.traffic, b.retries = now, b.traffic*left, b.retries*left
	}
	b.traffic++
}

// spend charges nothing for a retry that is free, so that a calm origin's retries leave the budget whole.
func (b *budget) spend(share float64, free bool) bool {
	if free {
		return true
	}
	if b.retries+1 > max(minRetries, share*b.traffic) {
		return false
	}
	b.retries++
	return true
}

// Budget is for the retries that a proxy makes itself. The zero value is ready, and safe for concurrent use.
type Budget struct {
	mu     sync.Mutex
	budget budget
}

// Count notes a request.
func (b *Budget) Count(now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.budget.count(now)
}

// Spend reports whether one more retry is within the share.
func (b *Budget) Spend(share float64) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.budget.spend(share, false)
}

// retryHeaders hold a number, which is firstRetry on the first retry.
var retryHeaders = [...]struct {
	name, prefix string
	firstRetry   int
}{
	{"Retry-Attempt", "", 1},
	{"Grpc-Previous-Rpc-Attempts", "", 1},
	{"X-Stainless-Retry-Count", "", 1},
	{"X-Envoy-Attempt-Count", "", 2},
	{"Amz-Sdk-Request", "attempt=", 2},
}

// IsRetry reports whether a request says that it has been tried before.
func IsRetry(header http.Header) bool {
	for _, h := range retryHeaders {
		for _, value := range header[h.name] {
			_, value, _ = strings.Cut(value, h.prefix)
			value, _, _ = strings.Cut(value, ";")
			if n, err := strconv.Atoi(strings.TrimSpace(value)); err == nil && n >= h.firstRetry {
				return true
			}
		}
	}
	return false
}
