package pipeline

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/crawlers"
	"github.com/levee/levee/internal/detector"
	"github.com/levee/levee/internal/features"
	"github.com/levee/levee/internal/loosegob"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// sweepSeconds is how often a share drops the decisions that have ended.
const sweepSeconds = 60

// Share is some of a fleet's shards, with copies of the models and decisions that they need.
// Like the core it reads no clock, and is not safe for concurrent use.
type Share struct {
	*counter
	outbox *outbox
	shareState

	observation features.Observation
}

// shareState has its fields exported for gob.
type shareState struct {
	Now Moment
	// InTick counts the events of the open tick.
	InTick  int
	SweptAt Moment
	// Advised says that the court has sent all its decisions and models.
	Advised bool
}

// NewShare makes a share that has learned nothing yet.
func NewShare(settings *config.Config, options Options) *Share {
	set := match.NewSet(nil)
	s := &Share{outbox: newOutbox(set, settings.SiteNames())}
	s.counter = newCounter(settings, options, set, s.outbox)
	for site := range s.models {
		s.models[site] = new(detector.Model)
	}
	s.configure(settings, options.Crawlers)
	return s
}

// Configure takes the settings that may change while running, and crawler ranges.
func (s *Share) Configure(settings *config.Config, ranges *crawlers.Ranges) {
	s.configure(settings, ranges)
}

// Advance closes the ticks before a moment.
func (s *Share) Advance(to Moment) {
	if to <= s.Now {
		return
	}
	for s.Now < to && s.busy != 0 {
		s.Now++
		s.endTick(s.Now.Second())
		s.outbox.seal(s.Now)
	}
	s.handSheet()
	s.outbox.seal(to)
	s.Now, s.InTick = to, 0
	if to-s.SweptAt < sweepSeconds {
		return
	}
	s.SweptAt = to
	ended := to.Time().Add(-features.MaxLateSeconds * time.Second)
	for d := range s.set.All() {
		if d.Expires.Before(ended) {
			s.set.Remove(d.ID)
		}
	}
}

// Expect starts to look an event's sender up, some events before it counts, and gives the key for [Share.ExpectSoon].
func (s *Share) Expect(e *schemas.Event, site int) measure.Key {
	sender := measure.SenderKey(site, e, s.seed)
	s.shards[sender.Shard(NumShards)].Expect(sender)
	return sender
}

// ExpectSoon starts to load the sender's windows.
func (s *Share) ExpectSoon(sender measure.Key) { s.shards[sender.Shard(NumShards)].ExpectSoon(sender) }

// Count takes an event for the subjects that a [Router] named. One that stands for several requests of a flood
// counts as all of them in the totals, and as one in the windows.
func (s *Share) Count(e *schemas.Event, site int, parts Parts, weight int) error {
	if uint(site) >= uint(len(s.models)) {
		return errNoSuchSite
	}
	if s.passOver(e, weight*int(parts&ForSender)) {
		return nil
	}
	if e.IsReport() {
		if parts&ForSender != 0 {
			s.takeReport(e, site)
		}
		return nil
	}
	o, tick, at := &s.observation, s.Now.Second(), e.Time
	if second := at.Unix(); second < tick && second >= tick-features.MaxLateSeconds {
		// The line is stamped a little before decisions that were already made when it was written.
		at = s.Now.Time()
	}
	s.InTick++
	if s.InTick >= maxTickEvents {
		s.InTick = 0
		s.endTick(tick)
		s.outbox.seal(s.Now)
	}
	s.observer.Observe(e, site, o)
	if parts&ForSender != 0 {
		for range weight {
			s.meet(o, at)
		}
		counted := s.countSender(o, tick)
		if weight > 1 && s.options.Rollups && !e.Note {
			sender := s.shards[o.Sender.Shard(NumShards)].Find(o.Sender)
			for range weight - 1 {
				s.noteRequest(o, sender)
			}
		}
		if !counted {
			return nil
		}
	}
	for i, identity := range identitiesOf(e) {
		if parts&(ForSender<<(1+i)) != 0 {
			s.countIdentity(o, measure.KeyOf(site, identity, s.seed), tick)
		}
	}
	return nil
}

// Reopen has abuse that goes on reported again.
func (s *Share) Reopen() { s.reopen() }

// Take gives the reports since the last call. The next call to the share may overwrite their lists.
func (s *Share) Take() []Report {
	s.handClients()
	reports := s.outbox.ready
	s.outbox.ready, s.outbox.lists = nil, s.outbox.lists[:0]
	return reports
}

var errNoSuchSite = errors.New("it names a site that this worker does not have")

// Follow does what the court advises.
func (s *Share) Follow(advice *Advice) error {
	names := s.hosts.names
	for _, about := range [...]*mention{advice.Distrust, advice.Forget, advice.Clear} {
		if about != nil && uint(about.Site) >= uint(len(names)) {
			return errNoSuchSite
		}
	}
	switch {
	case advice.Reset:
		s.Advised = true
		for d := range s.set.All() {
			s.set.Remove(d.ID)
		}
	case advice.Put != nil:
		s.set.Put(advice.Put)
	case advice.Lift != "":
		s.set.Remove(advice.Lift)
	case advice.Model != nil:
		return s.update(advice.Model)
	case advice.Direct != nil:
		return s.direct(advice.Direct)
	case advice.Reopen:
		s.reopen()
	case advice.Erase != nil:
		s.obeyErasure(advice.Erase)
	case advice.Suspect != nil:
		s.suspect(advice.Suspect.Key, advice.Suspect.Level, advice.Suspect.Tick)
	case advice.Distrust != nil:
		s.set.Visitors.Remove(names[advice.Distrust.Site], advice.Distrust.Subject)
	case advice.Forget != nil:
		vouchFor(s.set, names[advice.Forget.Site], advice.Forget.Subject)
		s.forget(advice.Forget.Site, advice.Forget.Subject, advice.Forget.Until)
	case advice.Clear != nil:
		s.clear(advice.Clear.Site, advice.Clear.Subject, advice.Clear.Until)
	}
	return nil
}

func (s *Share) update(update *ModelUpdate) error {
	if uint(update.Site) >= uint(len(s.models)) {
		return errNoSuchSite
	}
	model := s.models[update.Site]
	if update.Habits != nil {
		model.Habits = *update.Habits
	}
	if update.Forest == nil {
		return nil
	}
	return model.SetForest(update.Forest)
}

// Stats describes the share. The court's part is left empty.
func (s *Share) Stats() Stats { return s.stats() }

// Activity gives a subject's behaviour on each site on which this share has its windows.
func (s *Share) Activity(subject schemas.Subject) []Activity { return s.activity(subject) }

type savedShare struct {
	State     shareState
	Visitors  match.Visitors
	Decisions []*schemas.Decision
	Models    []ModelUpdate
	Open      []Handover
	Censuses  []Census
	Directive Directive
}

// Save writes all that the share holds. Its reports must have been taken.
func (s *Share) Save(to io.Writer) error {
	saved := savedShare{State: s.shareState, Visitors: s.set.Visitors, Decisions: slices.SortedFunc(s.set.All(), match.ByStart)}
	saved.Directive = s.directive
	for site, model := range s.models {
		forest, err := model.Forest()
		if err != nil {
			return err
		}
		saved.Models = append(saved.Models, ModelUpdate{site, &model.Habits, forest})
		if open := s.outbox.open[site]; open != nil {
			saved.Open = append(saved.Open, *open)
		}
		if census := s.outbox.censuses[site]; census != nil {
			saved.Censuses = append(saved.Censuses, *census)
		}
	}
	encoder := loosegob.NewEncoder(to)
	if err := encoder.Encode(&saved); err != nil {
		return err
	}
	return s.save(encoder)
}

// Load reads into a new share what one with the same secret and sites saved. After an error, discard the share.
func (s *Share) Load(from io.Reader) error {
	decoder := loosegob.NewDecoder(from)
	var saved savedShare
	if err := decoder.Decode(&saved); err != nil {
		return fmt.Errorf("checkpoint: %w", err)
	}
	s.shareState, s.set.Visitors = saved.State, saved.Visitors
	for _, d := range saved.Decisions {
		s.set.Put(d)
	}
	for i := range saved.Models {
		if err := s.update(&saved.Models[i]); err != nil {
			return fmt.Errorf("checkpoint: %w", err)
		}
	}
	if err := s.direct(&saved.Directive); err != nil {
		return fmt.Errorf("checkpoint: %w", err)
	}
	for _, open := range saved.Open {
		s.outbox.open[open.Site] = &open
	}
	for _, census := range saved.Censuses {
		s.outbox.censuses[census.Site] = &census
		for index, seen := range census.Sightings {
			s.outbox.sighted[seen.Key] = index
		}
	}
	return s.load(decoder)
}
