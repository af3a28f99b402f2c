package measure

// GateCounter is one thing counted about a subject's outcomes at a gate.
type GateCounter uint8

// The gate counters. Each has a single window, which keeps subjects small.
const (
	// OverQuota are refusals by a quota alone, with no decision in play.
	OverQuota GateCounter = iota
	// Puzzles are puzzle pages served, less a few for each that was solved.
	Puzzles
	// Throttled are refusals in place of a puzzle.
	Throttled
	// Inducible are the puzzles, throttled requests, messages and requests on a pass that another site's page may have caused.
	Inducible
	// StoppedSeconds are the seconds with a puzzle, a throttled request or an Unheeded message. They tell hammering from a burst.
	StoppedSeconds
	// Passed are requests let through on a pass.
	Passed
	// FreshPuzzles are the Puzzles for a new path or under a new agent, and never Inducible.
	FreshPuzzles
	// Relapses are the passes that it solved for after losing one through abuse.
	Relapses
	// Unheeded are the messages that its own quota or challenge refused, and Malformed those that failed a check.
	Unheeded
	Malformed
	NumGateCounters
)

// WeakRelapse is the weight of a pass lost on the word of a forest or a campaign, whose mistakes about one person repeat.
const WeakRelapse = 0.5

// Span is the counter's window.
func (c GateCounter) Span() Span {
	switch c {
	case FreshPuzzles:
		return Quarter
	case Relapses:
		return Hours
	default:
		return Minute
	}
}

// GateRecord is a subject's history at the gates. Only events with an outcome touch it, so a plain log pays nothing.
type GateRecord struct {
	// Second is the time up to which Counts have faded.
	Second int64
	Counts [NumGateCounters]float32

	// Stopped, Solved and Used are the latest seconds at which it met a challenge without a pass, solved one, and used a pass.
	Stopped, Solved, Used uint32
	// Pace is its rate of requests a minute when it last earned a challenge.
	Pace float32
	// Voided is what its next solution adds to [Relapses]. It is 0 unless it has just lost a pass through abuse.
	Voided float32
	// Accused says that it has earned a challenge since it last solved one.
	Accused bool
	// Unproven says that it has solved its challenge, and is yet to behave for long enough to have that lifted.
	Unproven bool
	// Doubted says that its latest finding could have been forged.
	Doubted bool
}

// Accuse notes that the subject has earned a challenge or a ban.
func (s *Subject) Accuse() {
	s.Gate.Accused, s.Gate.Unproven, s.Gate.Pace = true, false, max(s.Count(Requests, Minute), 1)
}

// Advance ages the counts to a second.
func (g *GateRecord) Advance(second int64) {
	if second <= g.Second {
		return
	}
	fades := Fades(second - g.Second)
	for c := range NumGateCounters {
		// Dropping what has faded keeps idle counters out of the denormal range.
		if g.Counts[c] *= fades[c.Span()]; g.Counts[c] < 1e-6 {
			g.Counts[c] = 0
		}
	}
	g.Second = second
}

// GateCount reads a gate counter as of the subject's latest event.
func (s *Subject) GateCount(c GateCounter) float32 {
	return s.Gate.Counts[c] * c.Span().Fade(s.Second-s.Gate.Second)
}

// HoldsPass reports whether someone here has used a pass in the last quarter of an hour, and has not lost it.
func (s *Subject) HoldsPass() bool {
	return s.Gate.Used != 0 && s.Second-int64(s.Gate.Used) < Quarter.Seconds() && s.Gate.Voided == 0
}

// RidesPass reports whether most of its recent requests were let through on a pass, so that its evidence is the holder's.
func (s *Subject) RidesPass() bool {
	return s.Gate.Used != 0 && s.GateCount(Passed) > 0.5*s.Count(Requests, Minute)
}
