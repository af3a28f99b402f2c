package enforcer

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"runtime/debug"

	"github.com/gobwas/ws"

	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/enforcer/internal/socket"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

// messageFactor multiplies a challenge's allowance for messages, which lets a call that has begun go on.
const messageFactor = 5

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
