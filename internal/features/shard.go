package features

import (
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// MaxLateSeconds is how far behind its subject's latest event an event may be and still count.
const MaxLateSeconds = 120

// maxVoicePerMinute is how many of one sender's requests speak to the site's health, so that it takes many to fake an outage.
const maxVoicePerMinute = 4

// Shard keeps the windows of the subjects that hash to it. It is not safe for concurrent use.
type Shard struct {
	senders, networks, identities table
	queue                         settleQueue
	summaries                     summaries
}

// NewShard makes a shard for a number of sites that holds at most maxSenders addresses,
// and a quarter as many networks and identities.
func NewShard(sites, maxSenders int, arena *Arena) *Shard {
	return &Shard{
		senders: newTable(maxSenders, arena), networks: newTable(maxSenders/4, arena), identities: newTable(maxSenders/4, arena),
		summaries: newSummaries(sites),
	}
}

// CountSender adds an observation to its sender's windows and to its route's tally, and fills in the step.
// It reports false for an event that is too late or was pardoned. The tick is the second now open.
func (sh *Shard) CountSender(o *Observation, habits *measure.Habits, tick int64, step *measure.Step) bool {
	s := sh.senders.get(o.Sender, o.second)
	if !s.admits(o, tick) {
		return false
	}
	if o.Event.Note {
		s.countNote(o)
		o.describe(step, s, 0)
		return true
	}
	browsed, established := s.Browsed, s.Established
	marks := s.count(o, habits)
	summary := sh.summaries.of(o.Site)
	if s.Established && !established {
		summary.Visitors = append(summary.Visitors, measure.Visitor{Key: s.Key, Subject: o.Event.Sender(), Second: o.second})
	}
	if s.Browsed && !browsed && s.Greeted && o.second >= tick-MaxLateSeconds {
		tallyVisitor(summary, s, o)
	}
	o.describe(step, s, marks)
	if marks.Has(measure.Dynamic) && o.second >= tick-MaxLateSeconds && !o.isRefusal() {
		s.followJourneys(summary, o, marks, habits)
	}
	var entered uint8
	if o.isUse(marks) {
		step.Use, entered = s.noteUse(o, marks)
	}
	switch {
	case o.second < tick-MaxLateSeconds:
	case s.Suspected(schemas.Challenge):
		// Suspects would teach the site's baseline that abuse is normal.
		tallyFor(summary, o.routes, o).Counts[measure.RouteSuspects]++
	case o.isRefusal():
	case isJudgedByRoute(marks) || step.Use != nil:
		tally := tallyRequest(summary, s, o, marks, established)
		overused := step.Use != nil && tallyUse(tally, step.Use, entered, habits)
		sh.queue.note(s, o, step, overused, tick)
	case marks.Has(measure.Assets) && !o.succeeded() && s.Count(measure.Assets, measure.Minute) <= maxVoicePerMinute:
		tally := tallyFor(summary, o.routes, o)
		tally.Counts[measure.RouteKnown]++
		tally.Counts[measure.RouteKnownErrors]++
		tally.Counts[measure.RouteWitnesses]++
		tally.Counts[measure.RouteWitnessErrors]++
	}
	// Variants have no route that the judge could learn or name, so they come after the tallies.
	if s.isVariant(o) && !marks.Has(measure.Dynamic) {
		step.Use = s.noteVariant(o, marks)
	}
	return true
}

func isJudgedByRoute(marks measure.Marks) bool {
	return marks.Has(measure.Dynamic) || marks.Has(measure.Stalls) || marks.Has(measure.ClientErrors) || marks.Has(measure.Repeats)
}

// CountNetwork adds what a sender just did to its network's windows. Only strangers who are not suspects
// themselves count, so that neither one abuser nor a crowd of real visitors can frame a network.
func (sh *Shard) CountNetwork(o *Observation, sender *measure.Step, tick int64, step *measure.Step) bool {
	from := sender.Subject
	newVisitor := from.Browsed && sender.Marks.Has(measure.Assets) && from.Count(measure.Assets, measure.Minute) < 2.5
	stranger := !from.Established && !from.Suspected(schemas.Limit) && isJudgedByRoute(sender.Marks)
	if sender.Kind != schemas.KindAddress || !stranger && !newVisitor {
		return false
	}
	// Most networks are seen once, and windows for each would double the work.
	s := sh.networks.find(o.Sender.Network())
	if s == nil && mayHarm(sender.Marks) {
		s = sh.networks.get(o.Sender.Network(), o.second)
	}
	if s == nil || !s.admits(o, tick) {
		return false
	}
	weight := s.advance(o)
	if newVisitor {
		s.Visits[0] |= 1 << (measure.Mix(o.Sender.ID, 0) % 64)
		return false
	}
	marks := sender.Marks
	marks.Set(measure.Senders, s.Seen.add(measure.Mix(o.Sender.ID, 0)))
	s.Mark(marks, weight)
	o.describe(step, s, marks)
	return true
}

func mayHarm(marks measure.Marks) bool {
	return isFailure(marks) || marks.Has(measure.Misses) || marks.Has(measure.Repeats) || marks.Has(measure.Resubmits) ||
		marks.Has(measure.Pages) && !marks.Has(measure.BrowserClaims)
}

// CountIdentity adds an observation to the windows of an authenticated user or device, or of a pass.
// Refused credentials count against the sender and its pass, never the account.
func (sh *Shard) CountIdentity(o *Observation, key measure.Key, habits *measure.Habits, tick int64, step *measure.Step) bool {
	e, refused := o.Event, o.isRefusal()
	// No line of the gateway's log names a pass, so for a pass the gate's note is the request.
	pass := key.Kind() == schemas.KindPass
	onlyOutcome := !pass && (e.Note || refused && e.Gate != "")
	if !onlyOutcome && (refused || !pass && (isDenial(e.Status) || o.isRejectedForm())) {
		return false
	}
	s := sh.identities.get(key, o.second)
	if !s.admits(o, tick) {
		return false
	}
	if onlyOutcome {
		s.countNote(o)
		o.describe(step, s, 0)
		return true
	}
	marks := s.count(o, habits)
	if s.Seen.add(measure.Mix(o.Sender.ID, 0)) {
		s.Add(measure.Senders, 1, &measure.Weight{1, 1, 1, 1})
	}
	o.describe(step, s, marks)
	if o.isUse(marks) {
		step.Use, _ = s.noteUse(o, marks)
	}
	return true
}

// describe sets the fields one by one, which is several times quicker than copying a whole step into place.
func (o *Observation) describe(step *measure.Step, s *state, marks measure.Marks) {
	*step = measure.Step{}
	step.Event, step.Claim, step.Routes, step.Network = o.Event, o.Claim, o.routes, o.networkHash()
	step.Subject, step.Kind, step.Marks, step.Blame = &s.Subject, s.Key.Kind(), marks, s.blame(o, marks)
}

func (s *state) admits(o *Observation, tick int64) bool {
	if s.PardonedUntil != 0 && o.second <= s.PardonedUntil {
		return false
	}
	if s.Requests > 0 && s.Second > tick+MaxLateSeconds {
		// The clock went back, so these windows belong to another stretch of the log.
		*s = state{Subject: measure.Subject{Key: s.Key}}
	}
	return s.Requests == 0 || o.second >= s.Second-MaxLateSeconds
}

// Find gives the windows of a sender, user or device, or nil.
func (sh *Shard) Find(key measure.Key) *measure.Subject {
	for _, t := range [...]*table{&sh.senders, &sh.identities} {
		if s := t.find(key); s != nil {
			return &s.Subject
		}
	}
	return nil
}

// Suspect notes on a sender that its judge found it to be part of a campaign.
func (sh *Shard) Suspect(key measure.Key, level schemas.Action, second int64) {
	if s := sh.senders.find(key); s != nil {
		s.Record.Level, s.Record.Second = max(s.Record.Level, level), second
		s.Accuse()
		if s.RidesPass() {
			s.Gate.Voided = measure.WeakRelapse
		}
	}
}

// Reopen forgets which findings have been reported, and keeps the evidence.
func (sh *Shard) Reopen() {
	for _, t := range [...]*table{&sh.senders, &sh.networks, &sh.identities} {
		for slot := range t.Size {
			record := &t.at(slot).Record
			record.Level, record.NextScore = schemas.Allow, 0
		}
	}
}

// EndTick profiles the senders that have had time to load their assets, and passes on each site's summary,
// which is valid during the call. It reports whether senders are still waiting for a later tick.
func (sh *Shard) EndTick(tick int64, habits func(site int) *measure.Habits, hand func(site int, summary *measure.Summary)) bool {
	for entry, later := range sh.queue.due(tick) {
		sh.expectSettling(later)
		if s := sh.senders.find(entry.Key); s != nil && s.Pending == entry.Number {
			s.Pending = 0
			summary := sh.summaries.of(entry.Site)
			summary.Profiles = appendProfiles(summary.Profiles, s, entry, habits(entry.Site))
		}
	}
	sh.summaries.handOver(hand)
	return len(sh.queue.Entries) > 0
}

// Senders counts the addresses and hosts among those that [Shard.Size] counts.
func (sh *Shard) Senders() int { return sh.senders.Size }

// Size gives the number of subjects held, and of those evicted to make room.
func (sh *Shard) Size() (held int, evicted uint64) {
	return sh.senders.Size + sh.networks.Size + sh.identities.Size, sh.senders.evicted + sh.networks.evicted + sh.identities.evicted
}
