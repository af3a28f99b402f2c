package features

import (
	"net/http"
	"time"

	"github.com/levee/levee/schemas"
)

const (
	// stallTime is how long a failed request must have held its connection to count as a stall.
	stallTime = 10 * time.Second
	// statusClientClosed is nginx's status for a client that hung up.
	statusClientClosed = 499
)

// isRefusal reports whether a limiter answered in place of the site. A gate answers 403 to a ban, and a page to a challenge.
func (o *Observation) isRefusal() bool {
	forbidden := o.Verdict == schemas.Ban || o.Verdict == schemas.Challenge && o.method == methodRead
	return o.Event.Refused || o.Event.Status == http.StatusTooManyRequests || o.Event.Status == http.StatusForbidden && forbidden
}

func (o *Observation) isStall() bool {
	e := o.Event
	return e.Status == http.StatusRequestTimeout ||
		e.Duration >= stallTime && (e.Status == http.StatusBadRequest || o.method == methodNone && e.Status == 0)
}

func (o *Observation) succeeded() bool {
	status := o.Event.Status
	return status >= http.StatusContinue && status < http.StatusMultipleChoices || status == http.StatusNotModified ||
		status == 0 && o.method == methodMessage
}

func (o *Observation) isClientError() bool {
	return o.Event.Status >= http.StatusBadRequest && o.Event.Status < statusClientClosed
}

// isRejectedForm covers the log-in and coupon endpoints that answer a wrong guess as they would a malformed one.
func (o *Observation) isRejectedForm() bool {
	return o.Event.Method == http.MethodPost && (o.Event.Status == http.StatusBadRequest || o.Event.Status == http.StatusUnprocessableEntity)
}

func isMiss(status int) bool {
	switch status {
	case http.StatusNotFound, http.StatusForbidden, http.StatusBadRequest, http.StatusMethodNotAllowed,
		http.StatusNotAcceptable, 444: // nginx: closed without an answer
		return true
	}
	return false
}

func isDenial(status int) bool {
	switch status {
	case http.StatusUnauthorized, http.StatusForbidden, http.StatusNotAcceptable, http.StatusProxyAuthRequired:
		return true
	}
	return false
}
