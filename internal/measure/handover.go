package measure

import (
	"cmp"

	"github.com/zeebo/xxh3"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/schemas"
)

// Level is how widely a route key reaches.
type Level uint8

// The levels, from narrow to wide.
const (
	// OneRoute is a path with its ids starred.
	OneRoute Level = iota
	// OneSection is everything under a first segment, which covers variable parts that look like words.
	OneSection
	// WholeSite is every path.
	WholeSite
	NumLevels
)

// RouteKeys are the hashes of a request's route at each level.
type RouteKeys [NumLevels]uint64

// SiteRoute is the key of the [WholeSite] level.
const SiteRoute uint64 = 1

// Cell sorts a request by three things known on arrival. Tallies by cell tell whom a decision on traits would hit.
type Cell uint8

// The bits of a Cell.
const (
	WithQuery Cell = 1 << iota
	WithReferer
	AsBrowser
	NumCells
)

// Sample is one request, without its query or referer.
type Sample struct {
	Method, Path, MessageType, Agent, TLSFingerprint string

	Routes RouteKeys
	Cell   Cell
	// Target hashes the path and query, and QueryNames the query's parameter names.
	Target, QueryNames uint32
	AgentHash          uint32
	Status             int
	Bytes              int64
}

// HashFingerprint gives 0 only where a request has no TLS fingerprint.
func HashFingerprint(fingerprint string) uint16 {
	if fingerprint == "" {
		return 0
	}
	return max(uint16(xxh3.HashString(fingerprint)), 1)
}

// Step is what one event did to one subject.
type Step struct {
	Event   *schemas.Event
	Subject *Subject
	Kind    schemas.SubjectKind
	Marks   Marks
	Claim   classify.Claim
	Routes  RouteKeys
	Network uint64
	Blame   Blame
	// Use is the subject's use of the route, if the event added to it.
	Use *Use
}

// Blame says who at a shared address is behind most events like this one. A voice is an agent and identity.
type Blame uint8

// The values of Blame.
const (
	BlameNobody Blame = iota
	BlameThisVoice
	BlameAnotherVoice
)

// Harm is the kind of damage that a sender may be adding to.
type Harm uint8

// The kinds of harm.
const (
	Loading Harm = iota
	Guessing
	Probing
	Stalling
	// Overusing is going far deeper into one route than its users do.
	Overusing
	// Hammering is doing nothing but repeat one request.
	Hammering
	// Sweeping is taking pages in a surge, where assets cannot show who reads them.
	Sweeping
	// Fruitless is submitting a form again and again, and getting nowhere.
	Fruitless
	NumHarms
)

// Harms is a set of them.
type Harms uint8

// This stops the build when the harms outgrow it.
const _ Harms = 1 << (NumHarms - 1)

// Set adds a harm to the set if the condition holds.
func (h *Harms) Set(harm Harm, condition bool) {
	if condition {
		*h |= 1 << harm
	}
}

// Has reports whether the harm is in the set.
func (h Harms) Has(harm Harm) bool { return h&(1<<harm) != 0 }

// Trait is one dimension of the space in which senders are clustered.
type Trait uint8

// The dimensions. Each runs from 0 to about 1.
const (
	TraitBrowser Trait = iota
	TraitBrowsed
	TraitReferer
	TraitQuery
	TraitWrites
	TraitErrors
	TraitRepeats
	TraitChurn
	TraitSize
	TraitRate
	NumTraits
)

// Profile describes a sender that shows some sign of automation, too faint to act on alone.
type Profile struct {
	Key     Key
	Subject schemas.Subject
	Network uint64
	Harm    Harm
	// Amends says that the sender has gone on as honest clients do. Such a profile has no fields below.
	Amends bool
	// First and Last are the seconds of its first and latest request.
	First, Last int64
	// Entry began its latest run of requests, and Act is the one that may do harm.
	Entry, Act Sample
	Point      [NumTraits]float64

	// Acts counts its requests of the harmful kind, over a window that suits the kind.
	Acts float32
	// Rate and Reloads are its dynamic requests and reloads in a minute.
	Rate, Reloads float32
	Run           Run
	// Introduced says that it has been served something, LedIn that it has asked for a second route, and Roams for a third.
	Introduced, LedIn, Roams bool
	// Repeats says that it mostly asks for the same thing again, and Writes that it has sent a write.
	Repeats, Writes bool
	SizesVary       bool
	// Journey is its way through the Act's route, for [Fruitless].
	Journey Journey
	// Use is its use of the Act's route, for [Overusing].
	Use     Use
	Claim   classify.Claim
	Write   bool
	Browsed bool
	Churns  bool
	// Bare says that it was served pages and loaded none of their assets.
	Bare        bool
	Established bool
	Shared      bool
	// OnPass says that most of its requests were let through on a pass.
	OnPass bool
}

// InRange reports whether the fields that a judge looks things up by are sound, as they may not be in a damaged report.
func (p *Profile) InRange() bool {
	_, tries := p.Journey.Run()
	return p.Harm < NumHarms && p.Act.Cell < NumCells && p.Journey.Approach < NumApproaches && (p.Harm != Fruitless || p.Amends || tries > 0)
}

// RouteCounter is one thing counted about a route. The first [NumCells] count strangers' requests by cell.
type RouteCounter uint8

// The route counters. Saved state depends on their order, so new ones go last.
const (
	RouteRequests RouteCounter = RouteCounter(NumCells) + iota
	// RouteNewcomers are browsers whose first page was this one, and RouteVisitors those that then loaded assets.
	RouteNewcomers
	RouteVisitors
	// RouteReferredVisitors are visitors whose assets came with a referer.
	RouteReferredVisitors
	RouteWrites
	// RouteSuspectWrites are blind or denied writes of strangers.
	RouteSuspectWrites
	// RouteStrangerErrors are strangers' client errors and stalls.
	RouteStrangerErrors
	// RouteKnown are requests of established senders, and RouteKnownErrors those that failed.
	RouteKnown
	RouteKnownErrors
	// RouteSuspects are requests of senders already found abusive. They count nowhere else.
	RouteSuspects
	// RouteUses counts uses, and RouteDeepUses those beyond the route's depth.
	RouteUses
	RouteDeepUses
	// RouteStoppedNewcomers are newcomers that met a challenge or a ban, and say nothing of the site's habits.
	RouteStoppedNewcomers
	// RouteVisitorReloads are the first few repeated reloads of senders that load assets.
	RouteVisitorReloads
	// RouteHammered are requests of newcomers that ask for nothing else.
	RouteHammered
	RouteServerErrors
	// RouteWitnesses are the RouteKnown of senders that do not keep failing, and RouteWitnessErrors those that failed.
	RouteWitnesses
	RouteWitnessErrors
	// RouteLedMisses are senders whose first miss came with a referer.
	RouteLedMisses
	// RouteSizeBits sums the binary digits in the size of each user's first use.
	RouteSizeBits
	NumRouteCounters
)

// RouteLanes rounds the route counters up to whole vectors of four.
const RouteLanes = (int(NumRouteCounters) + 3) &^ 3

// Tally counts one second of a route's traffic. Tallies merge by addition.
type Tally struct {
	Routes RouteKeys
	Second int64
	// Path is one path of the route.
	Path string
	// Networks has a bit for each network seen.
	Networks uint64
	// Agent and Fingerprint hash those of one stranger, or are 0.
	Agent       uint32
	Fingerprint uint16
	Counts      [RouteLanes]uint32
	// Users counts the uses that passed each milestone.
	Users [NumMilestones]uint32
}

// Merge adds a tally of the same routes and second. It declines, and reports false, where both speak of
// visitors' habits, since a judge gives each such tally only so much weight.
func (t *Tally) Merge(other *Tally) bool {
	onHabits := func(t *Tally) bool { return t.Counts[RouteNewcomers]+t.Counts[RouteVisitors] > 0 }
	if onHabits(t) && onHabits(other) {
		return false
	}
	if t.Path, t.Networks = cmp.Or(t.Path, other.Path), t.Networks|other.Networks; t.Agent == 0 {
		t.Agent, t.Fingerprint = other.Agent, other.Fingerprint
	}
	for c, count := range other.Counts {
		t.Counts[c] += count
	}
	for m, users := range other.Users {
		t.Users[m] += users
	}
	return true
}

// Summary is what a shard's features hand to one site's judge at the end of a tick.
type Summary struct {
	Tallies  []Tally
	Profiles []Profile
	// Visitors are the senders that became established.
	Visitors []Visitor
	Moves    []Move
}

// Visitor is a sender that has become established.
type Visitor struct {
	Key     Key
	Subject schemas.Subject
	Second  int64
}

// Reset empties the summary and keeps its memory.
func (s *Summary) Reset() {
	clear(s.Tallies)
	clear(s.Profiles)
	clear(s.Visitors)
	s.Tallies, s.Profiles, s.Visitors, s.Moves = s.Tallies[:0], s.Profiles[:0], s.Visitors[:0], s.Moves[:0]
}
