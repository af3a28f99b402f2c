package measure

// Approach says how much of a site a sender had seen when it began to submit a form.
type Approach uint8

// The approaches.
const (
	// Cold is by way of one route at most, such as the form's own page.
	Cold Approach = iota
	// Led is by way of two.
	Led
	// AtHome is in the midst of a visit.
	AtHome
	NumApproaches
)

// Turn is what became of a submission.
type Turn uint8

// The turns.
const (
	// Taken is a submission that shows no sign of refusal.
	Taken Turn = iota
	// Refused is one that got a client error, or its page again.
	Refused
	// WentOn is a request for a route new to the sender, after a submission that was taken.
	WentOn
	NumTurns
)

// MaxTries is the longest run of submissions that forms tell from longer ones.
const MaxTries = 12

// HumanRefusals is how often a person may be refused and then give up. Beyond that, going elsewhere is only cover.
const HumanRefusals = 5

// LeastPollSeconds is the shortest pause of a device that waits to be paired. RFC 8628 has it ask every five seconds.
const LeastPollSeconds = 4

// Move is one turn of a journey, as its form counts it. It names nobody.
type Move struct {
	Route    uint64
	Second   int64
	Turn     Turn
	Approach Approach
	// Tries counts the sender's run of such turns, this one included, up to [MaxTries].
	Tries uint8
	// Blameless says that the sender has just shown its refusals to be no guesses: it got in, or waits by the clock.
	// A sender shows that once.
	Blameless bool
}

// Journey is a sender's run of submissions to one route that have led nowhere.
type Journey struct {
	// Began is the second of the first.
	Began int64
	// Untaken counts the refused ones, less four for each that was taken. Idle counts those taken since it last went on.
	Untaken, Idle uint8
	Approach      Approach
	// Timed rises with each pause that is as long as the one before, and falls with each other.
	Timed uint8
	// Varied says that they had different targets, and Lucky that one was taken amid the refusals.
	Varied, Lucky bool
}

// Run gives the turn that it keeps getting, and how often.
func (j *Journey) Run() (turn Turn, tries uint8) {
	if j.Untaken > 0 {
		return Refused, j.Untaken
	}
	return Taken, j.Idle
}

// KeepsTime reports whether a timer sends them, as it does beacons and polls.
func (j *Journey) KeepsTime() bool { return j.Timed >= 2 }
