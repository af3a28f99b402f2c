package eval

import (
	"container/heap"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/replay"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/internal/sim/gate"
	"github.com/levee/levee/schemas"
)

const (
	// A first puzzle takes solveTime, and each further strike doubles that, up to 8 times.
	solveTime    = 2 * time.Second
	maxDoublings = 3
	// A refused request is tried again maxRetries times. A client that backs off waits firstWait, and twice as long each time.
	maxRetries = 3
	firstWait  = 5 * time.Second
	// overtime is how long after the end an honest client may still send what it was kept from. An abuser's time is up at the end.
	overtime = 10 * time.Minute
)

// Loop is what came of a case with the loop closed. With nothing stopped, all of Score.AbusiveRequests would have reached the site.
type Loop struct {
	Reached int `json:"abusive_requests_reached"`
	// Of those, Allowed were challenged but could not be given a puzzle and fitted their allowance, and Passed showed a pass.
	Allowed int `json:"abusive_requests_within_allowance"`
	Passed  int `json:"abusive_requests_with_pass"`
	// Burned counts the addresses at which abusers were refused.
	Burned       int `json:"addresses_burned"`
	AbuserSolved int `json:"puzzles_solved_by_abusers"`
	HonestSolved int `json:"puzzles_solved_by_honest"`
	// Of HonestRequests, the Delayed got through after a refusal and the Lost never did.
	HonestRequests int `json:"honest_requests"`
	Delayed        int `json:"honest_requests_delayed"`
	Lost           int `json:"honest_requests_lost"`
}

func (l *Loop) add(other *Loop) {
	l.Reached += other.Reached
	l.Allowed += other.Allowed
	l.Passed += other.Passed
	l.Burned += other.Burned
	l.AbuserSolved += other.AbuserSolved
	l.HonestSolved += other.HonestSolved
	l.HonestRequests += other.HonestRequests
	l.Delayed += other.Delayed
	l.Lost += other.Lost
}

type loop struct {
	caseTally
	Loop
	core      *pipeline.Core
	gate      *gate.Gate
	decisions map[string]*schemas.Decision
	origin    string
	end       time.Time
	burned    map[schemas.Subject]bool
	moves     uint32
}

// Closed scores a case with a gate in the way: each request meets the decisions in force, levee hears what the gate did,
// and clients react. A request then counts as stopped if it never reached the site.
func Closed(name string, settings config.Config, hits []sim.Hit) (*Score, error) {
	secret := []byte("the simulated gate's secret")
	core, err := replay.NewCore(settings, pipeline.Options{GateSecret: secret})
	if err != nil {
		return nil, err
	}
	exemptions, err := replay.Exemptions(&settings)
	if err != nil {
		return nil, err
	}
	l := &loop{
		caseTally: caseTally{newTally[simulated]()}, core: core, gate: gate.New(&settings, exemptions, secret),
		decisions: map[string]*schemas.Decision{}, origin: ownOrigin(hits), burned: map[schemas.Subject]bool{},
	}
	queue := actorsOf(hits)
	if len(hits) > 0 {
		l.end = hits[len(hits)-1].Time
	}
	for len(queue) > 0 {
		a := queue[0]
		if l.step(a); len(a.plan) == 0 {
			heap.Pop(&queue)
		} else {
			a.schedule()
			heap.Fix(&queue, 0)
		}
		if core.Pending() {
			if err := l.takeDecisions(); err != nil {
				return nil, err
			}
		}
	}
	core.Flush()
	l.Outcome(core.Take())
	s := l.score(name)
	l.Burned = len(l.burned)
	s.Loop = new(l.Loop)
	return s, nil
}

func (l *loop) takeDecisions() error {
	outcome := l.core.Take()
	l.Outcome(outcome)
	for i := range outcome.Change.Put {
		l.decisions[outcome.Change.Put[i].ID] = &outcome.Change.Put[i]
	}
	return l.gate.Apply(outcome.Change)
}

// step has a client send its next request, or the answer to its puzzle.
func (l *loop) step(a *actor) {
	hit := a.plan[0].Hit
	switch late := a.due.Sub(l.end); {
	case a.gone || late > overtime || late > 0 && hit.Abusive:
		l.settle(a, false)
		return
	case a.lostPage != "" && strings.HasSuffix(hit.Referer, a.lostPage) && classify.Path(hit.Path) == classify.Asset:
		l.settle(a, false) // A page that never came asks for no assets.
		return
	case a.puzzle != nil:
		answer := l.gate.Solve(*a.puzzle, a.jar, a.due)
		l.core.Process(&answer)
		if a.puzzle = nil; hit.Abusive {
			l.AbuserSolved++
		} else if !hit.Unlabelled {
			l.HonestSolved++
		}
		return
	}
	e := hit.Event
	e.Time, e.Client = a.due, a.address(e.Client)
	if e.Method == "" && e.MessageType == "" {
		// The gate cuts off a request that never arrives whole, and has nothing to judge.
		e.Gate, e.Refused = schemas.GateStalled, true
		l.core.Process(&e)
		l.settle(a, !hit.Abusive)
		return
	}
	rule := l.gate.Judge(&e, l.headersOf(hit, a))
	if rule != nil && (e.Refused || rule.Action == schemas.Limit) && rule.Action >= a.verdict {
		a.verdict, a.cause = rule.Action, l.decisions[rule.ID]
	}
	heard := e
	if l.core.Process(&heard); e.Refused {
		l.react(a, e, rule)
		return
	}
	switch {
	case !hit.Abusive || rule == nil || rule.Action != schemas.Challenge:
	case e.Gate == schemas.GatePassed:
		l.Passed++
	default:
		l.Allowed++
	}
	l.settle(a, true)
}

func (l *loop) headersOf(hit *sim.Hit, a *actor) gate.Headers {
	browser := classify.Agent(hit.Agent) == classify.Browser
	byScript := hit.Status == http.StatusSwitchingProtocols || strings.HasPrefix(hit.Path, "/api/") || strings.HasPrefix(hit.Path, "/v1/")
	return gate.Headers{
		Jar:        a.jar,
		Navigation: browser && hit.Method == http.MethodGet && !byScript && classify.Path(hit.Path) != classify.Asset,
		Induced:    browser && hit.Referer != "" && originOf(hit.Referer) != l.origin,
	}
}

func (l *loop) react(a *actor, refused schemas.Event, rule *match.Rule) {
	hit := a.plan[0].Hit
	if hit.Abusive {
		l.burned[refused.Sender()] = true
	}
	a.refusals++
	patient, does := a.refusals <= maxRetries, func(r sim.Reaction) bool { return hit.OnStop&r != 0 }
	// A 429 links to the puzzle, which a script can follow but a page's own requests cannot.
	solvable := refused.Gate == schemas.GateChallenged || refused.Gate == schemas.GateThrottled && hit.Abusive
	switch {
	case does(sim.Solve) && solvable && patient:
		a.puzzle = &refused
		a.delay += solveTime << min(max(rule.Strike, 1)-1, maxDoublings)
	case does(sim.BackOff) && patient:
		a.delay += firstWait << (a.refusals - 1)
	default:
		if a.gone = does(sim.Leave); does(sim.Move) {
			a.move(hit, l.freshAddress)
		}
		if classify.Path(hit.Path) != classify.Asset {
			a.lostPage = strings.TrimSuffix(hit.Path+"?"+hit.Query, "?")
		}
		l.settle(a, false)
	}
}

// freshAddress draws from 255.0.0.0/8, which no world uses, and takes every /24 once before any twice.
func (l *loop) freshAddress() netip.Addr {
	l.moves++
	network := l.moves * 40503 // An odd factor permutes the low 16 bits.
	return netip.AddrFrom4([4]byte{255, byte(network >> 8), byte(network), byte(1 + (l.moves+l.moves>>16)%253)})
}

// settle counts a client's next request as done with.
func (l *loop) settle(a *actor, reached bool) {
	hit := a.plan[0].Hit
	l.count(l.senderOf(hit), hit.Time, a.verdict, a.cause, !reached)
	switch {
	case hit.Abusive && reached:
		l.Reached++
	case hit.Abusive || hit.Unlabelled:
	default:
		if l.HonestRequests++; !reached {
			l.Lost++
		} else if a.refusals > 0 {
			l.Delayed++
		}
	}
	if reached && classify.Path(hit.Path) != classify.Asset {
		a.lostPage = ""
	}
	a.plan, a.attempt = a.plan[1:], attempt{}
}

// ownOrigin is the one that most assets' referers name.
func ownOrigin(hits []sim.Hit) string {
	own, counts := sim.Origin, map[string]int{}
	for i := range hits {
		if origin := originOf(hits[i].Referer); origin != "" && classify.Path(hits[i].Path) == classify.Asset {
			if counts[origin]++; counts[origin] > counts[own] {
				own = origin
			}
		}
	}
	return own
}

func originOf(url string) string {
	_, rest, _ := strings.Cut(url, "://")
	if end := strings.IndexByte(rest, '/'); end >= 0 {
		return url[:len(url)-len(rest)+end]
	}
	return url
}
