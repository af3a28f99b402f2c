package enforcer

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gobwas/ws"

	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/enforcer/internal/socket"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

const (
	// A socket is closed after so many refusals. A burst of candidates is on its way before the first refusal can be heeded.
	refusalBurst, refusalsPerSecond = 200, 2
	// malformedWeight is how many refusals a malformed message counts for.
	malformedWeight = 10
	// messageFactor multiplies a challenge's allowance for messages, which lets a call that has begun go on.
	messageFactor = 5
	// maxHeartbeatBytes has room for "ping" and for Socket.IO's "3".
	maxHeartbeatBytes = 8
	// maxOwnWait bounds how long a client can hold a socket without a join by using up its own quota.
	maxOwnWait = 5 * time.Minute
)

// socketGuard is what a handler reads a guarded socket through. It runs in the handler's goroutine, and never reads ahead.
type socketGuard struct {
	*openSocket
	conn   *socket.Conn
	frames *socket.Reader
	// rules are those that the last message met.
	rules    *socketRules
	pass     socketPass
	patience socket.Budget
	attached socket.Attachments
	// waitedOnce says that the deadline to join has been put off for the client's own quota.
	waitedOnce bool
	// ready is what the handler has yet to read of a frame that passed.
	ready []byte
	// rest is set once the guard has stopped reading: for the fault in unread, or because the route is no longer guarded.
	rest   io.Reader
	unread atomic.Pointer[socket.Ending]

	// reading says that the handler waits for the client, and overdue that a missed deadline has been counted.
	reading, overdue atomic.Bool
	// askedToJoin says that a join has come, and joined that one has passed.
	askedToJoin, joined atomic.Bool
	// joinDelay is how long after the opening a join was told to wait.
	joinDelay atomic.Int64
}

func (s *socketGuard) Read(p []byte) (int, error) {
	s.reading.Store(true)
	defer s.reading.Store(false)
	for len(s.ready) == 0 && len(p) > 0 {
		if s.rest != nil {
			return s.rest.Read(p)
		}
		m, err := s.frames.Next(s.attached.Room(s.rules.MaxMessageBytes))
		switch fault, isFault := errors.AsType[*socket.Ending](err); {
		case s.conn.Ended() != nil:
		case isFault:
			s.broke(fault)
		case err != nil:
			return 0, err
		case m.Op.IsControl() || s.passes(&m):
			s.ready = m.Frame()
		}
		if err := s.conn.Ended(); err != nil {
			return 0, err
		}
	}
	n := copy(p, s.ready)
	if s.ready = s.ready[n:]; len(s.ready) == 0 {
		s.ready = nil
	}
	return n, nil
}

// broke deals with a stream of which no more can be read.
func (s *socketGuard) broke(fault *socket.Ending) {
	s.rest = s.frames.Rest()
	defer s.gate.failOpen()
	var q request
	m := s.asOfNow(&q, s.gate.options.Now())
	ruling := s.gate.decisions.Match(&m, q.policy.exemptions)
	switch rules := q.policy.sockets.guarding(&q); {
	case rules == nil:
	case isSpared(&q, &ruling):
		s.gate.sockets.spared.Add(1)
		s.unread.Store(fault)
	default:
		s.closeFor(&q, rules, fault, schemas.GateMalformed)
	}
}

// closeFor closes the socket, and reports that as a message with an outcome.
func (s *socketGuard) closeFor(q *request, rules *socketRules, why *socket.Ending, outcome schemas.GateOutcome) {
	if !s.close(q, why) {
		return
	}
	kind := rules.types[otherType]
	// Detection hears of a missing join, but there was no message to count.
	if s.report(q, kind, &verdict{outcome: outcome}); why != endNoJoin {
		kind.count(outcome)
	}
}

// passes judges a message, and may replace its payload. If the gate panics, the message passes.
func (s *socketGuard) passes(message *socket.Message) (passes bool) {
	if taken, passed := s.attached.Take(message); taken {
		return passed
	}
	passes = true
	defer s.gate.failOpen()
	var q request
	g, m := s.gate, s.asOfNow(&q, s.gate.options.Now())
	rules := q.policy.sockets.guarding(&q)
	if rules == nil {
		s.rest = s.frames.Rest()
		s.joined.Store(true)
		return true
	}
	s.rules = rules
	reading, unreadable := rules.dialect.Read(message.Payload, message.Op == ws.OpBinary)
	defer func() { s.attached.Expect(&reading, len(message.Payload), passes) }()
	kind := rules.typeOf(reading.Type)
	q.isMessage, q.event.Method, q.event.MessageType, q.event.RequestBytes = true, "", kind.name, int64(len(message.Payload))

	ruling := g.decisions.Match(&m, q.policy.exemptions)
	v := s.judge(&q, &m, &ruling)
	// Without their heartbeats all sockets would drop, and come back at once to an origin that is in trouble.
	if reading.Type != "" || len(message.Payload) > maxHeartbeatBytes {
		g.heedBreakers(&q, &v)
	}
	var fault *MessageError
	if !v.refuses() {
		fault = s.check(&q, message, &reading, unreadable)
	}
	switch {
	case fault == nil:
	case isSpared(&q, &ruling):
		g.sockets.spared.Add(1)
		fault = nil
	case !fault.Blameless:
		v.outcome = schemas.GateMalformed
	case fault.Instead != nil:
		prefix := message.Payload[:len(message.Payload)-len(reading.Body)]
		message.Payload, fault = slices.Concat(prefix, fault.Instead), nil
	}
	if kind.joins {
		s.askedToJoin.Store(true)
		s.putOffJoin(&q, &v)
	}
	if fault != nil && fault.Blameless {
		kind.count(withheld)
	} else {
		kind.count(v.outcome)
	}
	if s.report(&q, kind, &v); v.refuses() || fault != nil {
		s.refuse(&q, &v, &reading, fault)
		return false
	}
	if kind.joins {
		s.joined.Store(true)
	}
	return true
}

// putOffJoin keeps a client that was told to wait from being closed for waiting.
func (s *socketGuard) putOffJoin(q *request, v *verdict) {
	wait := v.count.RetryAfter
	switch {
	case v.outcome == schemas.GateCrowded, v.outcome == schemas.GateCircuitOpen:
	case (v.outcome == schemas.GateOverQuota || v.outcome == schemas.GateThrottled) && !s.waitedOnce:
		s.waitedOnce, wait = true, min(wait, maxOwnWait)
	default:
		return
	}
	s.joinDelay.Store(max(s.joinDelay.Load(), int64(q.now.Sub(s.opening.now)+wait)))
}

// judge is [Gate.judge] for a message. What a decision allows in messages counts apart from requests, and for each client alone.
func (s *socketGuard) judge(q *request, m *match.Request, ruling *match.Ruling) verdict {
	g, e, v := s.gate, &q.event, verdict{outcome: schemas.GateAllowed}
	if v.exempt = ruling.Exempt || !e.Client.IsValid(); v.exempt || len(q.policy.feeds) > 0 && g.consultFeeds(q, ruling, &v) {
		return v
	}
	action := min(ruling.Action(), q.site.ceiling)
	if action > schemas.Allow {
		e.Decision, v.strike = ruling.Rule.ID, int(ruling.Rule.Strike)
	}
	hasPass := s.pass.holds(g, q, ruling)
	if hasPass {
		e.Pass = s.pass.ID
	}
	var room [8]limit.Check
	checks, personal := g.appendQuotas(room[:0], q, m)
	claims := claims{personal: personal, quotas: len(checks), allowancesFrom: math.MaxInt}
	var limiting *match.Rule
	switch {
	case action == schemas.Allow:
	case action == schemas.Limit:
		limiting = ruling.Rule
	case action == schemas.Ban:
		return verdict{outcome: schemas.GateBanned, count: limit.Result{RetryAfter: ruling.Rule.Left(q.now)}}
	case hasPass && s.pass.spend(q):
		v.outcome, limiting = schemas.GatePassed, ruling.Limit
	default:
		halve(checks, personal)
		claims.allowancesFrom, checks = len(checks), append(checks, g.messageRate(q, ruling.Rule, messageFactor*q.policy.allowance))
	}
	if limiting != nil && !halve(checks, personal) {
		checks = append(checks, g.messageRate(q, limiting, cmp.Or(float64(max(limiting.PerMinute, 0)), defaultPerMinute)))
	}
	if len(checks) > 0 {
		g.chargeClaims(q, m, &v, checks, claims, new(g.meetDevice(q, "")))
	}
	if v.outcome == schemas.GateOverQuota {
		g.noteLimited(q)
	}
	return v
}

func (g *Gate) messageRate(q *request, rule *match.Rule, perMinute float64) limit.Check {
	key := g.keys.soft.Text("messages").Text(rule.ID)
	if kind := rule.Kind(); kind == schemas.KindCampaign || kind == schemas.KindNetwork {
		key = key.Address(q.event.Client)
	}
	check := rated(key, perMinute, false)
	check.AlertOnly = q.tier == trusted
	return check
}

// check gives what is wrong with a message's content, and counts it.
// It keeps neither the text of a checker's own error nor the value of its panic, which might quote the message.
func (s *socketGuard) check(q *request, message *socket.Message, reading *socket.Reading, unreadable error) *MessageError {
	defer func() {
		if cause := recover(); cause != nil {
			s.gate.counters.panics.Add(1)
			s.gate.warn(panicked, "cause", fmt.Sprintf("a %T from the message checker", cause), "stack", string(debug.Stack()))
		}
	}()
	m := messageFrom(&q.event, q.site.name)
	m.Type, m.Binary, m.Data = q.event.MessageType, message.Op == ws.OpBinary, reading.Body
	err := s.rules.examine(m, unreadable)
	fault, ok := errors.AsType[*MessageError](err)
	if err != nil && !ok {
		fault = &MessageError{Cause: otherType}
	}
	if fault != nil {
		s.gate.sockets.count(&s.gate.sockets.faults, fault.Cause)
	}
	return fault
}

func (s *socketGuard) report(q *request, kind *messageType, v *verdict) {
	e := q.event
	if s.gate.outbox == nil || !e.Client.IsValid() {
		return
	}
	e.Method, e.MessageType, e.Gate, e.Refused = "", kind.name, v.outcome, v.refuses()
	switch {
	case v.outcome == schemas.GateMalformed:
		e.Status = http.StatusBadRequest
	case v.outcome == schemas.GateStalled:
		e.Status = http.StatusRequestTimeout
	case e.Refused:
		e.Status = v.status()
	}
	s.gate.outbox.Add(&e)
}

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
