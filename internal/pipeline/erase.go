package pipeline

import (
	"slices"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/detector"
	"github.com/levee/levee/internal/features"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/internal/rollup"
	"github.com/levee/levee/schemas"
)

// Holdings counts what the court has on a subject.
type Holdings struct {
	// UpTo is the time up to which an erasure would reach.
	UpTo                                               time.Time
	Decisions, Standings, Visitors, Profiles, Examples int
}

func (c *Court) erasure(subject schemas.Subject, at time.Time) *store.Erasure {
	return &store.Erasure{Subject: subject, At: c.afterAllEvents(at).UTC()}
}

// Holdings says what Erase would drop.
func (c *Court) Holdings(subject schemas.Subject, at time.Time) Holdings {
	e := c.erasure(subject, at)
	decisions, standings := c.ladder.Holds(e)
	held := Holdings{UpTo: e.At, Decisions: len(decisions), Standings: standings}
	for index, site := range c.sites {
		profiles, examples := site.judge.Holds(measure.KeyOf(index, subject, c.seed))
		held.Profiles, held.Examples = held.Profiles+profiles, held.Examples+examples
		if _, established := c.set.Visitors.Since(site.name, subject); established && isSender(subject) {
			held.Visitors++
		}
	}
	return held
}

// Erase drops all that the court and the shards hold on an address, host, user or device, and has its earlier events ignored from now on.
func (c *Court) Erase(subject schemas.Subject, at time.Time) {
	e := c.erasure(subject, at)
	c.forgotten.Forget(subject, e.At)
	c.ladder.Erase(e)
	c.policies.Erase(subject, at)
	c.eraseEvidence(e)
	c.shards.erase(e)
	if k := &c.clock; k.Holding && (k.Held.Sender() == subject || e.Names(k.Held.User, k.Held.Device)) || !k.Holding {
		k.Held, k.Observed, k.Met, k.Holding = schemas.Event{}, features.Observation{}, nil, false
	} else if k.Met != nil && (e.Covers(k.Met) || e.Names(k.Met.Request.User, k.Met.Request.Device)) {
		k.Met = c.set.Get(k.Met.ID)
	}
}

func whose(e *store.Erasure) rollup.Whose {
	return func(subject schemas.Subject, user, device string) bool {
		return subject == e.Subject || e.Names(user, device)
	}
}

func (c *Court) eraseEvidence(e *store.Erasure) {
	for index, site := range c.sites {
		key := measure.KeyOf(index, e.Subject, c.seed)
		for _, judge := range site.judges() {
			judge.Erase(key)
		}
		site.masks.Current.erase(key)
		site.masks.Previous.erase(key)
		if isSender(e.Subject) {
			c.set.Visitors.Remove(site.name, e.Subject)
		}
		if h := c.hearingOf(index); h != nil {
			// The trial's tally names nobody, and keeps what it has counted.
			mark := c.markOf(index, e.Subject)
			delete(h.Marks, mark)
			h.Made = slices.DeleteFunc(h.Made, func(made madeDecision) bool { return made.Mark == mark })
		}
	}
	// The enforcers get the changed page of visitors at once.
	c.register.sentAt = time.Time{}
	c.book.Erase(whose(e))
	for i := range c.pages {
		c.pages[i].Erase(whose(e))
	}
	clear(c.convictions[:cap(c.convictions)])
}

// erase keeps the count of senders that were served, which shows whether the site is masked.
func (c *census) erase(key measure.Key) {
	delete(c.Senders, key)
	c.latest, c.latestKind = measure.Key{}, 0
}

func withoutExamplesOf(examples []detector.Example, key measure.Key) []detector.Example {
	return slices.DeleteFunc(examples, func(example detector.Example) bool { return example.Key == key })
}

func (c *counter) erase(e *store.Erasure) {
	for site := range c.hosts.names {
		key := measure.KeyOf(site, e.Subject, c.seed)
		sh := &c.shards[key.Shard(NumShards)]
		sh.Erase(key)
		sh.examples = withoutExamplesOf(sh.examples, key)
		delete(c.encounters.young, key)
		delete(c.encounters.old, key)
		for minute := range c.samples[site] {
			m := &c.samples[site][minute]
			m.kept = slices.DeleteFunc(m.kept, func(g glimpse) bool { return g.sender == key.ID })
		}
	}
	for addr := range c.verified {
		if schemas.AddressSubject(addr) == e.Subject {
			delete(c.verified, addr)
		}
	}
	c.sheet.Erase(whose(e))
	c.met = nil
	clear(c.leads[:cap(c.leads)])
}

// passOver reports whether an event is that of someone who has been forgotten since, and then counts it as one that came too late.
func (c *counter) passOver(e *schemas.Event, weight int) bool {
	if !c.options.Forgotten.CoversEvent(e) {
		return false
	}
	if !e.Note && !e.IsReport() {
		c.counts.Events, c.counts.Late = c.counts.Events+uint64(weight), c.counts.Late+uint64(weight)
	}
	return true
}

// Every share is told, since any may have sampled a user's requests, and each worker has a spool to sift.
func (a *adviser) erase(e *store.Erasure) { a.tellAll(Advice{Erase: e}) }

func (h *Handover) erase(key measure.Key) {
	features.EraseFrom(&h.Summary, key)
	h.Examples = withoutExamplesOf(h.Examples, key)
}

// obeyErasure also tells the court, which has since been sent reports from before.
func (s *Share) obeyErasure(e *store.Erasure) {
	s.options.Forgotten.Forget(e.Subject, e.At)
	s.erase(e)
	s.outbox.sendCensuses()
	for site, name := range s.hosts.names {
		if isSender(e.Subject) {
			s.set.Visitors.Remove(name, e.Subject)
		}
		if open := s.outbox.open[site]; open != nil {
			open.erase(measure.KeyOf(site, e.Subject, s.seed))
		}
	}
	for d := range s.set.All() {
		if e.Covers(d) {
			s.set.Remove(d.ID)
		}
	}
	s.outbox.ready = append(s.outbox.ready, Report{Erased: e})
}

// hearErased drops the evidence that was on its way during an erasure.
func (f *FleetCourt) hearErased(e *store.Erasure) {
	f.eraseEvidence(e)
	for i := range f.Waiting {
		h := &f.Waiting[i].Handover
		h.erase(measure.KeyOf(h.Site, e.Subject, f.seed))
	}
}
