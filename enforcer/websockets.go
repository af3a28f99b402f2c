package enforcer

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/levee/levee/enforcer/internal/socket"
	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

// WebSockets has the middleware and the proxy read what clients send on WebSockets. It is off without Routes.
// Each message is an event, and counts against the quotas that have MessageTypes.
type WebSockets struct {
	// Routes are as in a [Quota]. Sites, if given, are the only ones that are guarded.
	Routes, Sites []string
	// TypeField is where a JSON message has its type, by default "type". Dots lead inwards, and a number into an array.
	TypeField string
	// SocketIO takes the name of a Socket.IO event for the type, in place of TypeField.
	SocketIO bool
	// Types are told apart, as are those in Join, in quotas and in breakers. Any other is "other".
	Types []string
	// Join, if given, are the types of which one must pass within JoinTimeout, by default 10 seconds.
	Join        []string
	JoinTimeout time.Duration
	// IdleTimeout, if set, closes a socket whose client sends no frame, not even a pong. An open breaker tightens it.
	IdleTimeout time.Duration
	// A message may have MaxMessageBytes, by default 128 KiB, and take MessageTimeout to arrive, by default 30 seconds.
	MaxMessageBytes int
	MessageTimeout  time.Duration
	// AllowOpaque lets messages pass as "other" whose type cannot be read, such as binary ones and batches.
	AllowOpaque bool
	// Checker, if set, judges the content of each message that its quotas allow.
	Checker MessageChecker
}

// WebSocketStats is the part of [Stats] about WebSockets. Messages are not among its Outcomes.
type WebSocketStats struct {
	// Open counts all WebSockets, and Guarded those on guarded routes.
	Open, Guarded int
	// Messages counts by type and outcome, for the types of the present policy. One that is dropped without blame is "withheld".
	Messages map[string]map[schemas.GateOutcome]uint64
	// Faults counts the messages that failed a check, by cause, whether or not they were refused.
	Faults map[string]uint64
	// Closed counts the sockets that the gate closed, by reason.
	Closed map[string]uint64
	// Spared counts the refusals and closings that were left undone, for an exempt client or a site that is only observed.
	Spared uint64
}

const (
	// otherType stands for every type that the policy does not name, and anyType in a quota for all of them.
	otherType, anyType = "other", "*"
	maxMessageTypes    = 256
	maxMessageBytes    = 16 << 20
)

var messageTypePattern = regexp.MustCompile(`^[^\pC]{1,64}$`)

// socketRules is [WebSockets] made ready.
type socketRules struct {
	WebSockets
	dialect socket.Dialect
	// types are by their folded names.
	types map[string]*messageType
}

type messageType struct {
	name  string
	joins bool
	// counts outlive a reload.
	counts *messageCounts
}

// withheld is an outcome only in the counts. An event has such a message as allowed, since it is no evidence.
const withheld schemas.GateOutcome = "withheld"

var messageOutcomes = append(outcomes[:], withheld)

// messageCounts has a count for each of messageOutcomes.
type messageCounts [len(outcomes) + 1]atomic.Uint64

func (t *messageType) count(outcome schemas.GateOutcome) {
	t.counts[max(slices.Index(messageOutcomes, outcome), 0)].Add(1)
}

func (p *policy) useWebSockets(from *Policy, tried *backstage.Trial[Policy], old *policy) error {
	w := from.WebSockets
	if len(w.Routes) == 0 {
		return nil
	}
	w.Routes, w.Sites = slices.Clone(w.Routes), slices.Clone(w.Sites)
	w.JoinTimeout, w.MessageTimeout = cmp.Or(w.JoinTimeout, 10*time.Second), cmp.Or(w.MessageTimeout, 30*time.Second)
	w.MaxMessageBytes = cmp.Or(w.MaxMessageBytes, 128<<10)
	rules := &socketRules{WebSockets: w, dialect: socket.Dialect{Path: strings.Split(cmp.Or(w.TypeField, "type"), "."), SocketIO: w.SocketIO}}
	if err := errors.Join(rules.check(p), rules.useTypes(from, tried)); err != nil {
		return fmt.Errorf("websockets: %w", err)
	}
	if old != nil && old.sockets != nil {
		for key, before := range old.sockets.types {
			if t := rules.types[key]; t != nil {
				t.counts = before.counts
			}
		}
	}
	p.sockets = rules
	return nil
}

func (r *socketRules) check(p *policy) error {
	switch {
	case min(r.JoinTimeout, r.MessageTimeout, r.IdleTimeout) < 0:
		return errors.New("a timeout cannot be negative")
	case r.MaxMessageBytes < 0 || r.MaxMessageBytes > maxMessageBytes:
		return fmt.Errorf("a message's size must be from 1 to %d bytes", maxMessageBytes)
	case r.SocketIO && r.TypeField != "":
		return errors.New("the type of a Socket.IO message is its event's name, so there can be no type field")
	case slices.Contains(r.dialect.Path, ""):
		return fmt.Errorf("the type field %.80q must be names or numbers with single dots between them", r.TypeField)
	}
	return cmp.Or(checkRoutes(r.Routes), p.checkSites(r.Sites))
}

func (r *socketRules) useTypes(from *Policy, tried *backstage.Trial[Policy]) error {
	if slices.Contains(r.Types, anyType) || slices.Contains(r.Join, anyType) {
		return errors.New(`only a quota can name the message type "*"`)
	}
	names, quotas := slices.Concat([]string{otherType}, r.Types, r.Join), from.Quotas
	if tried != nil {
		quotas = slices.Concat(quotas, tried.Candidate.Quotas)
	}
	for i := range quotas {
		names = append(names, quotas[i].MessageTypes...)
		for _, cost := range quotas[i].Costs {
			names = append(names, cmp.Or(cost.MessageType, anyType))
		}
	}
	for i := range from.Breakers {
		names = append(names, from.Breakers[i].MessageTypes...)
	}
	r.types = map[string]*messageType{}
	for _, name := range names {
		switch known := r.types[foldType(name)]; {
		case name == anyType:
		case !messageTypePattern.MatchString(name) || name != strings.TrimSpace(name):
			return fmt.Errorf("the message type %.80q must have 1 to 64 printable characters, and no space at either end", name)
		case known == nil:
			r.types[foldType(name)] = &messageType{name: name, joins: slices.Contains(r.Join, name), counts: new(messageCounts)}
		case known.name != name:
			return fmt.Errorf("the message types %q and %q differ only in case, which the gate ignores", known.name, name)
		}
	}
	if len(r.types) > maxMessageTypes {
		return fmt.Errorf("there are %d message types, and at most %d can be", len(r.types), maxMessageTypes)
	}
	return nil
}

// foldType ignores case, as some origins do. One that compares in upper case takes "joın" for "join".
func foldType(name string) string { return strings.ToLower(strings.ToUpper(name)) }

func (r *socketRules) typeOf(claimed string) *messageType {
	return cmp.Or(r.types[foldType(claimed)], r.types[otherType])
}

// guarding gives nil unless a request is for a guarded route, as sent or as a server would resolve it.
func (r *socketRules) guarding(q *request) *socketRules {
	if r == nil || len(r.Sites) > 0 && !slices.Contains(r.Sites, q.site.name) || firstRoute(r.Routes, &match.Request{Event: &q.event}) < 0 {
		return nil
	}
	return r
}

func (g *Gate) webSocketStats() WebSocketStats {
	set := &g.sockets
	set.mu.Lock()
	s := WebSocketStats{Open: len(set.open), Guarded: set.guarded, Faults: maps.Clone(set.faults), Closed: maps.Clone(set.closed), Spared: set.spared.Load()}
	set.mu.Unlock()
	if rules := g.policy.Load().sockets; rules != nil {
		s.Messages = map[string]map[schemas.GateOutcome]uint64{}
		for _, t := range rules.types {
			// The usual outcomes start at zero, so that their first rise shows in a graph.
			s.Messages[t.name] = map[schemas.GateOutcome]uint64{schemas.GateAllowed: 0, schemas.GateOverQuota: 0, schemas.GateMalformed: 0}
			for i, outcome := range messageOutcomes {
				if count := t.counts[i].Load(); count > 0 {
					s.Messages[t.name][outcome] = count
				}
			}
		}
	}
	return s
}
