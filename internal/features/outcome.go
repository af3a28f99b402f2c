package features

import (
	"net/http"
	"strings"
	"time"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/schemas"
)

const (
	// stallTime is how long a failed request must have held its connection to count as a stall.
	stallTime = 10 * time.Second
	// These are nginx's statuses for a connection that it closed without an answer, and for a client that hung up.
	statusNoAnswer, statusClientClosed = 444, 499
)

// isRefusal reports whether a limiter answered in place of the site. A gate answers 403 to a ban, and a page to a challenge.
func (o *Observation) isRefusal() bool {
	e := o.Event
	if e.Gate != "" {
		return e.Gate != schemas.GateStalled && (!o.wasLetThrough() || e.Status == http.StatusTooManyRequests)
	}
	forbidden := o.Verdict == schemas.Ban || o.Verdict == schemas.Challenge && o.method == methodRead
	return e.Refused || o.forGate || e.Status == http.StatusTooManyRequests || e.Status == http.StatusForbidden && forbidden
}

// wasTurnedAway reports whether a gate refused the request for the origin's sake, whoever had sent it.
func (o *Observation) wasTurnedAway() bool {
	return o.Event.Gate == schemas.GateShed || o.Event.Gate == schemas.GateCircuitOpen
}

func (o *Observation) wasLetThrough() bool {
	return o.Event.Gate == schemas.GateAllowed || o.Event.Gate == schemas.GatePassed
}

// isGatePath reports whether a path is one of a gate's own, which the gateway logs when the gate is its auth hook.
// One that could lead back out of the prefix is not.
func isGatePath(path string) bool {
	name, ok := strings.CutPrefix(path, "/.levee/")
	name = strings.TrimPrefix(name, "challenge/")
	return ok && !strings.ContainsAny(name, `/\%;`) && !strings.Contains(name, "..")
}

// Refused reports whether the gateway refused the request, as far as its log shows.
func (o *Observation) Refused() bool { return o.isRefusal() }

func (o *Observation) isStall() bool {
	e := o.Event
	return e.Status == http.StatusRequestTimeout || e.Gate == schemas.GateStalled ||
		e.Duration >= stallTime && (e.Status == http.StatusBadRequest || o.method == methodNone && e.Status == 0)
}

// succeeded gives a request the benefit of the doubt where an auth hook did not see its answer.
func (o *Observation) succeeded() bool {
	status := o.Event.Status
	return status >= http.StatusContinue && status < http.StatusMultipleChoices || status == http.StatusNotModified ||
		status == 0 && (o.method == methodMessage || o.wasLetThrough())
}

func (o *Observation) isClientError() bool {
	return o.Event.Status >= http.StatusBadRequest && o.Event.Status < statusClientClosed
}

// isRejectedForm covers the log-in and coupon endpoints that answer a wrong guess as they would a malformed one.
func (o *Observation) isRejectedForm() bool {
	return o.post && (o.Event.Status == http.StatusBadRequest || o.Event.Status == http.StatusUnprocessableEntity)
}

func isMiss(status int) bool {
	switch status {
	case http.StatusNotFound, http.StatusForbidden, http.StatusBadRequest, http.StatusMethodNotAllowed,
		http.StatusNotAcceptable, statusNoAnswer:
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

// Embedded reports whether the request is for an asset that a page may have led to. Some browsers send no referer.
func (o *Observation) Embedded() bool {
	return o.resource == classify.Asset && (o.Event.Referer != "" || o.Claim == classify.Browser || o.Event.Agent == "")
}

// Served reports whether the site answered the request well.
func (o *Observation) Served() bool { return o.succeeded() && !o.isRefusal() }
