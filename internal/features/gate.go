package features

import (
	"math/bits"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// puzzlesPerSolution is how many puzzles one solution makes up for, since a person may have several tabs open.
const puzzlesPerSolution = 4

// countNote takes a request's outcome at a gate, and nothing else of it.
func (s *state) countNote(o *Observation) {
	if s.Requests == 0 {
		s.First, s.Second = o.second, o.second
	}
	if o.Event.ClientUnverified {
		s.Unverified = max(s.Second, o.second)
	}
	s.Advance(o.second)
	s.countOutcome(o)
}

// countOutcome adds what a gate did with a request.
func (s *state) countOutcome(o *Observation) {
	e, g := o.Event, &s.Gate
	g.Advance(s.Second)
	add := func(c measure.GateCounter, condition bool) {
		if condition {
			g.Counts[c] += c.Span().Fade(g.Second - o.second)
		}
	}
	second := uint32(o.second)
	inducible := o.Claim == classify.Browser && !e.Deliberate
	// A signed-in client answers for its quota and its messages itself, not its address.
	answers := !e.Authenticated || e.User == "" && e.Device == "" || s.Key.Kind() != schemas.KindAddress
	if o.method == methodMessage {
		// What a decision on a campaign or a network refuses says nothing of this subject.
		unheeded := answers && (e.Gate == schemas.GateOverQuota || e.Gate == schemas.GateThrottled) && (e.Decision == "" || s.Record.Level > schemas.Allow)
		add(measure.Unheeded, unheeded)
		add(measure.Malformed, answers && e.Gate == schemas.GateMalformed)
		add(measure.Inducible, inducible)
		inducible = false // It has been counted.
		if unheeded {
			add(measure.StoppedSeconds, second > g.Stopped)
			g.Stopped = max(g.Stopped, second)
		}
	}
	switch e.Gate {
	case schemas.GateOverQuota:
		// A decision's own refusals must not renew it.
		add(measure.OverQuota, e.Decision == "" && answers && o.method != methodMessage)
	case schemas.GateChallenged, schemas.GateThrottled:
		puzzle := e.Gate == schemas.GateChallenged
		add(measure.Puzzles, puzzle)
		add(measure.FreshPuzzles, puzzle && !inducible && s.isFreshPuzzle(o))
		add(measure.Throttled, !puzzle)
		add(measure.Inducible, inducible)
		add(measure.StoppedSeconds, second > g.Stopped)
		g.Stopped = max(g.Stopped, second)
	case schemas.GateSolved:
		s.countSolution(second)
		s.Solver = uint32(o.agent)
	case schemas.GateAllowed, schemas.GatePassed:
		if e.Pass != "" || e.Gate == schemas.GatePassed {
			add(measure.Passed, true)
			add(measure.Inducible, inducible)
			g.Used = max(g.Used, second)
		}
	case schemas.GateCrowded, schemas.GateBanned, schemas.GateStalled,
		schemas.GateListed, schemas.GateShed, schemas.GateCircuitOpen, schemas.GateMalformed:
	}
}

// noteRetry reports whether a request repeats one that has just been turned away.
func (s *state) noteRetry(o *Observation) (retries bool) {
	path := uint16(o.path) | 1
	if retries, s.TurnedAway = s.TurnedAway == path, 0; o.wasTurnedAway() {
		s.TurnedAway = path
	}
	return retries
}

// isFreshPuzzle tells a crawl from a few tabs that refresh themselves. Its mistakes make new things look old.
func (s *state) isFreshPuzzle(o *Observation) bool {
	const capacity = 32
	bit := uint64(1) << (measure.Mix(o.path, o.agent) % 64)
	if s.Puzzled&bit != 0 {
		return false
	}
	if bits.OnesCount64(s.Puzzled) >= capacity {
		s.Puzzled = 0
	}
	s.Puzzled |= bit
	return true
}

// countSolution gives a challenged subject a clean slate, so that it loses its pass only for what it does on it.
// The gate's counters stay, so one person's solution does nothing for a bot that hammers beside them.
func (s *state) countSolution(second uint32) {
	g := &s.Gate
	for _, c := range [...]measure.GateCounter{measure.Puzzles, measure.FreshPuzzles} {
		g.Counts[c] = max(g.Counts[c]-puzzlesPerSolution, 0)
	}
	g.Counts[measure.Relapses] += g.Voided
	g.Solved, g.Voided = max(g.Solved, second), 0
	if !g.Accused {
		return
	}
	assets := s.Counts[measure.Assets]
	clear(s.Counts[:])
	clear(s.Uses[:])
	s.Counts[measure.Assets], s.Record.Level, g.Accused, g.Unproven = assets, schemas.Allow, false, true
	// The shares of requests on a pass start afresh with the requests.
	g.Counts[measure.Passed] = 0
}

// notePassless keeps a challenge on a subject where someone who has proved nothing lives on its allowance.
// A line of the gateway's log names no pass, so there another agent has to tell.
func (s *state) notePassless(o *Observation, marks measure.Marks) {
	e := o.Event
	passless := e.Gate == schemas.GateAllowed && e.Pass == "" || e.Gate == "" && uint32(o.agent) != s.Solver
	if passless && o.Verdict == schemas.Challenge && marks.Has(measure.Dynamic) {
		s.Gate.Unproven = false
	}
}
