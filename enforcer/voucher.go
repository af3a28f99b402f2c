package enforcer

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/schemas"
)

// nginx and HAProxy cannot show a hook's answer. They are given a voucher, for which they fetch the refusal in a
// second request, from any gate, without the first being judged or charged again. It is not signed, because only
// a gateway can present it and no client sees it.
const (
	refusalHeader  = "X-Levee-Refusal"
	voucherVersion = "1"
	voucherFields  = 9
)

// voucher also reports the refusal, unless it is a puzzle, which counts only once it is served.
func (h *hooks) voucher(q *request, v *verdict) string {
	if v.outcome != schemas.GateChallenged {
		h.report(q, v)
	}
	return fmt.Sprintf("%s:%s:%s:%s:%d:%d:%d:%d:%d", voucherVersion, v.outcome, url.QueryEscape(q.event.Decision), q.event.Pass,
		v.strike, v.count.Limit, v.count.Remaining, v.count.RetryAfter, v.count.ResetAfter)
}

func readVoucher(text string, e *schemas.Event) (v verdict, ok bool) {
	fields := strings.SplitN(text, ":", voucherFields+1) // A later release may add fields.
	if len(fields) < voucherFields || fields[0] != voucherVersion {
		return v, false
	}
	switch v.outcome = schemas.GateOutcome(fields[1]); v.outcome {
	case schemas.GateBanned, schemas.GateListed, schemas.GateChallenged, schemas.GateOverQuota, schemas.GateCrowded, schemas.GateThrottled:
	default:
		return v, false
	}
	decision, err := url.QueryUnescape(fields[2])
	var numbers [5]int64
	for i := 0; i < len(numbers) && err == nil; i++ {
		numbers[i], err = strconv.ParseInt(fields[4+i], 10, 64)
	}
	v.strike = int(numbers[0])
	v.count = limit.Result{Limit: int(numbers[1]), Remaining: int(numbers[2]), RetryAfter: time.Duration(numbers[3]), ResetAfter: time.Duration(numbers[4])}
	e.Gate, e.Refused, e.Decision, e.Pass = v.outcome, true, decision, fields[3]
	return v, err == nil
}

// redeem writes the refusal that a voucher stands for.
func (h *hooks) redeem(w http.ResponseWriter, a *arrival, voucher string) (written bool) {
	defer h.gate.failOpen()
	var q request
	h.gate.describe(&q, h.gate.policy.Load(), a)
	v, ok := readVoucher(voucher, &q.event)
	if !ok || !h.gate.refuse(w, &q, &v) {
		return false
	}
	if v.outcome == schemas.GateChallenged {
		h.report(&q, &v)
	}
	return true
}
