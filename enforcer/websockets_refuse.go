package enforcer

import (
	"encoding/json"
	"math"
	"time"

	"github.com/levee/levee/enforcer/internal/socket"
	"github.com/levee/levee/schemas"
)

const (
	// A socket is closed after so many refusals. A burst of candidates is on its way before the first refusal can be heeded.
	refusalBurst, refusalsPerSecond = 200, 2
	// malformedWeight is how many refusals a malformed message counts for.
	malformedWeight = 10
)

// messageRefusal answers a message that did not pass.
type messageRefusal struct {
	Type         string `json:"type"`
	ErrorCode    string `json:"error_code"`
	MessageType  string `json:"message_type"`
	Cause        string `json:"cause,omitempty"`
	Rule         string `json:"rule,omitempty"`
	RetryAfterMS int64  `json:"retry_after_ms,omitempty"`
	*backoff
	ChallengeURL string `json:"challenge_url,omitempty"`
	Reference    string `json:"reference"`
}

// refuse answers a message, and closes the socket of a client that is banned or will not listen.
func (s *socketGuard) refuse(q *request, v *verdict, to *socket.Reading, fault *MessageError) {
	body := messageRefusal{Type: socket.ErrorType, ErrorCode: "rate_limited", MessageType: q.event.MessageType}
	if fault != nil {
		body.Cause, body.Rule, body.Reference = fault.Cause, fault.Rule, s.gate.references.Make(q.event.Client, "")
	} else {
		body.Reference = s.gate.references.Make(q.event.Client, q.event.Decision)
		body.RetryAfterMS = max(roundUp(v.count.RetryAfter, time.Millisecond), 1)
		body.backoff = backoffAfter(body.RetryAfterMS)
		body.QuotaResetAt = resetAt(&v.count, q.now).UTC().Format(time.RFC3339)
	}
	why, weight := endRateLimited, 1.0
	switch {
	case v.outcome == schemas.GateBanned:
		body.ErrorCode, body.backoff, why, weight = "banned", nil, endBanned, math.Inf(1)
	case v.outcome == schemas.GateListed:
		body.ErrorCode, body.backoff, why, weight = "listed", nil, endListed, math.Inf(1)
	case v.outcome == schemas.GateMalformed:
		body.ErrorCode, why, weight = "malformed", endMalformed, malformedWeight
	case fault != nil:
		body.ErrorCode, weight = "withheld", 0
	case v.outcome == schemas.GateThrottled:
		body.ErrorCode = "challenge_required"
	case v.outcome == schemas.GateCrowded:
		why = endCrowded
	case v.outcome == schemas.GateCircuitOpen:
		body.ErrorCode, body.QuotaResetAt, weight = "circuit_open", "", 0
	}
	if s.gate.offersPuzzle(q, v) {
		body.ChallengeURL = q.policy.challenger.Invite(visitOf(q, v, body.Reference), q.now)
	}
	text, _ := json.Marshal(&body) // It holds only texts and numbers.
	if s.conn.Reply(s.rules.dialect.Error(to, text)); !s.patience.Spend(q.now, weight) {
		s.close(q, why)
	}
}
