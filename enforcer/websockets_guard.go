package enforcer

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gobwas/ws"

	"github.com/levee/levee/enforcer/internal/socket"
	"github.com/levee/levee/schemas"
)

const (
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
