package enforcer

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gobwas/ws"

	"github.com/levee/levee/enforcer/internal/socket"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

const (
	patrolEvery = time.Second
	// maxCauses bounds the labels that a checker can make.
	maxCauses = 64
	// closeTryAgainLater is in IANA's registry of close codes.
	closeTryAgainLater ws.StatusCode = 1013
)

var (
	endBanned      = &socket.Ending{Code: ws.StatusPolicyViolation, Reason: "banned"}
	endListed      = &socket.Ending{Code: ws.StatusPolicyViolation, Reason: "listed"}
	endNoJoin      = &socket.Ending{Code: ws.StatusPolicyViolation, Reason: "no_join"}
	endStalled     = &socket.Ending{Code: ws.StatusPolicyViolation, Reason: "stalled"}
	endRateLimited = &socket.Ending{Code: ws.StatusPolicyViolation, Reason: "rate_limited"}
	endMalformed   = &socket.Ending{Code: ws.StatusPolicyViolation, Reason: "malformed"}
	endIdle        = &socket.Ending{Code: ws.StatusGoingAway, Reason: "idle"}
	endCrowded     = &socket.Ending{Code: closeTryAgainLater, Reason: "crowded"}
)

// socketSet holds a gate's open sockets, and what became of the others.
type socketSet struct {
	mu      sync.Mutex
	open    map[*openSocket]struct{}
	guarded int
	// patrolling says that a patrol is due. There is none while no socket is open.
	patrolling     bool
	faults, closed map[string]uint64
	spared         atomic.Uint64
}

func (g *Gate) addSocket(s *openSocket) {
	set := &g.sockets
	set.mu.Lock()
	defer set.mu.Unlock()
	if !set.patrolling {
		set.open, set.patrolling = map[*openSocket]struct{}{}, true
		time.AfterFunc(patrolEvery, g.keepPatrolling)
	}
	if set.open[s] = struct{}{}; s.guard != nil {
		set.guarded++
	}
}

func (g *Gate) removeSocket(s *openSocket) {
	set := &g.sockets
	set.mu.Lock()
	defer set.mu.Unlock()
	if delete(set.open, s); s.guard != nil {
		set.guarded--
	}
}

func (set *socketSet) count(counts *map[string]uint64, word string) {
	set.mu.Lock()
	defer set.mu.Unlock()
	if *counts == nil {
		*counts = map[string]uint64{}
	}
	if (*counts)[word] == 0 && len(*counts) >= maxCauses {
		word = otherType
	}
	(*counts)[word]++
}

func (g *Gate) keepPatrolling() {
	g.patrol()
	set := &g.sockets
	set.mu.Lock()
	defer set.mu.Unlock()
	if set.patrolling = len(set.open) > 0; set.patrolling {
		time.AfterFunc(patrolEvery, g.keepPatrolling)
	}
}

// patrol closes the sockets that are banned or overdue. Asking for each in turn covers every way in which a ban
// can come to apply: a network, an identity, a reload, the end of a pause or of an exemption.
func (g *Gate) patrol() {
	defer g.failOpen()
	g.sockets.mu.Lock()
	open := slices.Collect(maps.Keys(g.sockets.open))
	g.sockets.mu.Unlock()
	var q request
	now := g.options.Now()
	for _, s := range open {
		m := s.asOfNow(&q, now)
		if ruling := g.decisions.Match(&m, q.policy.exemptions); min(ruling.Action(), q.site.ceiling) == schemas.Ban {
			s.close(&q, endBanned)
		} else if s.guard != nil {
			s.guard.patrol(&q, &m, isSpared(&q, &ruling))
		}
	}
}

// isSpared reports whether the guard only counts what it would do to a socket.
func isSpared(q *request, ruling *match.Ruling) bool {
	return q.site.ceiling == schemas.Allow || ruling.Exempt
}

// close reports false if the socket was ended before.
func (s *openSocket) close(q *request, why *socket.Ending) bool {
	if !s.end(why) {
		return false
	}
	g := s.gate
	g.sockets.count(&g.sockets.closed, why.Reason)
	g.notice("websocket."+why.Reason, q.aboutSender(), "Closed a WebSocket with code %d (%s) after %.0f seconds.", why.Code, why.Reason, q.now.Sub(s.opening.now).Seconds())
	return true
}

func (s *socketGuard) patrol(q *request, m *match.Request, spared bool) {
	rules := q.policy.sockets.guarding(q)
	if rules == nil {
		return
	}
	if fault := s.unread.Load(); fault != nil {
		// Otherwise a bad frame during a pause would leave a socket unguarded for good.
		if !spared {
			s.close(q, fault)
		}
		return
	}
	var why *socket.Ending
	switch {
	case !s.reading.Load():
		// What the client owes may be waiting for the origin to read it.
		return
	case !s.joined.Load() && len(rules.Join) > 0 && q.now.Sub(s.opening.now)-time.Duration(s.joinDelay.Load()) >= rules.JoinTimeout:
		why = endNoJoin
	case s.frames.Unfinished(q.now) >= rules.MessageTimeout:
		why = endStalled
	case rules.IdleTimeout > 0 && s.frames.Silent(q.now).Seconds() >= rules.IdleTimeout.Seconds()*s.gate.tightening(q, m):
		why = endIdle
	default:
		return
	}
	switch {
	case !spared && (why == endIdle || why == endNoJoin && s.askedToJoin.Load()):
		// Silence is no evidence, and a join that did not pass has been judged already.
		s.close(q, why)
	case !spared:
		s.closeFor(q, rules, why, schemas.GateStalled)
	case !s.overdue.Swap(true):
		s.gate.sockets.spared.Add(1)
	}
}
