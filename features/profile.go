package features

import (
	"iter"
	"math"

	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

const (
	// settleTicks gives a browser between one and two seconds to load a page's assets before it is profiled.
	settleTicks = 2
	// maxSettling bounds a shard's queue. Beyond it, the senders already waiting are sample enough.
	maxSettling = 1024
)

// settleQueue holds senders between a request and their profile. Fields are exported for gob.
type settleQueue struct {
	Entries []settling
	// Taken counts the entries that have left the queue.
	Taken uint64
}

type settling struct {
	Number     uint64
	Due        int64
	Key        measure.Key
	Site       int
	Subject    schemas.Subject
	Network    uint64
	Entry, Act measure.Sample
	ActMarks   measure.Marks
}

func (q *settleQueue) note(s *state, o *Observation, marks measure.Marks, tick int64) {
	if index := s.Pending - q.Taken - 1; s.Pending > q.Taken && index < uint64(len(q.Entries)) {
		if entry := &q.Entries[index]; !isSuspectWrite(entry.ActMarks) {
			entry.Act, entry.ActMarks = o.sample(), marks
		}
		return
	}
	if len(q.Entries) >= maxSettling || s.Established && !mayJoinCampaign(s, marks) {
		return
	}
	s.Pending = q.Taken + uint64(len(q.Entries)) + 1
	sample := o.sample()
	q.Entries = append(q.Entries, settling{
		Number: s.Pending, Due: tick + settleTicks, Key: s.Key, Site: o.Site, Subject: o.Event.Sender(),
		Network: o.networkHash(), Entry: sample, Act: sample, ActMarks: marks,
	})
}

// mayJoinCampaign reports whether an established sender is doing more than its good name explains.
func mayJoinCampaign(s *state, marks measure.Marks) bool {
	const busyPerMinute, manyPosts = 12, 2.5
	return s.Count(measure.Dynamic, measure.Minute) >= busyPerMinute ||
		isSuspectWrite(marks) && s.Count(measure.BlindPosts, measure.Quarter)+s.Count(measure.DeniedWrites, measure.Quarter) > manyPosts
}

// due yields and removes the entries whose time has come.
func (q *settleQueue) due(tick int64) iter.Seq[*settling] {
	return func(yield func(*settling) bool) {
		taken := 0
		for taken < len(q.Entries) && (q.Entries[taken].Due <= tick || q.Entries[taken].Due > tick+settleTicks) {
			taken++
			if !yield(&q.Entries[taken-1]) {
				break
			}
		}
		if taken > 0 {
			rest := copy(q.Entries, q.Entries[taken:])
			clear(q.Entries[rest:])
			q.Entries = q.Entries[:rest]
			q.Taken += uint64(taken)
		}
	}
}

// profileOf describes a sender for clustering, unless nothing about it hints at harm.
func profileOf(s *state, entry *settling, habits *measure.Habits) (measure.Profile, bool) {
	harm, acts, ok := harmOf(s, entry.ActMarks, habits)
	if !ok || s.Suspected(schemas.Challenge) {
		return measure.Profile{}, false
	}
	p := measure.Profile{
		Key: s.Key, Subject: entry.Subject, Network: entry.Network, Harm: harm, First: s.First, Last: s.Second,
		Entry: entry.Entry, Act: entry.Act, Acts: acts,
		Rate: s.Count(measure.Requests, measure.Minute), Reloads: s.Count(measure.Reloads, measure.Minute),
		Irregular: s.IntervalDeviation() > 0.5, Churns: s.Churns(measure.Minute),
		Bare:        !s.Browsed && entry.ActMarks.Has(measure.Pages) && s.Count(measure.Assets, measure.Minute) < 0.5,
		Established: s.Established, Shared: s.ConcurrentVisits() >= measure.SharedVisits,
	}
	if s.Browsed {
		p.Rate = s.Count(measure.Dynamic, measure.Minute)
	}
	p.Point = pointOf(s, &p)
	return p, true
}

func harmOf(s *state, marks measure.Marks, habits *measure.Habits) (harm measure.Harm, acts float32, ok bool) {
	fruitless := !s.Established && s.Count(measure.Served, measure.Minute) < 0.5*s.Count(measure.Requests, measure.Minute)
	switch {
	case isSuspectWrite(marks):
		acts = s.Count(measure.BlindPosts, measure.Hours) + s.Count(measure.DeniedWrites, measure.Hours)
		return measure.Guessing, acts, acts > 0.5 && (!s.Browsed || acts > 2.5)
	case marks.Has(measure.Stalls):
		return measure.Stalling, s.Count(measure.Stalls, measure.Quarter), fruitless
	case marks.Has(measure.ClientErrors):
		return measure.Probing, s.Count(measure.ClientErrors, measure.Quarter), fruitless && !marks.Has(measure.DeniedReads)
	case marks.Has(measure.ServerErrors), marks.Has(measure.Redirects):
		return 0, 0, false
	}
	again := s.Count(measure.Repeats, measure.Minute) + s.Count(measure.Busts, measure.Minute)
	bare := !s.Browsed && marks.Has(measure.Pages) && (habits.ExpectsAssets() || !marks.Has(measure.Referred) || again > 0.5)
	acts = max(s.Count(measure.Served, measure.Minute), again)
	return measure.Loading, acts, bare || acts > 5.5 || s.Churns(measure.Minute)
}

func pointOf(s *state, p *measure.Profile) (point [measure.NumTraits]float64) {
	flag := func(trait measure.Trait, condition bool) {
		if condition {
			point[trait] = 1
		}
	}
	flag(measure.TraitBrowser, p.Act.Cell&measure.AsBrowser != 0)
	flag(measure.TraitBrowsed, s.Browsed)
	flag(measure.TraitReferer, p.Act.Cell&measure.WithReferer != 0)
	flag(measure.TraitQuery, p.Act.Cell&measure.WithQuery != 0)
	share := func(c measure.Counter) float64 { return float64(s.Share(c, measure.Requests, measure.Quarter)) }
	point[measure.TraitWrites] = share(measure.Writes) / 2
	point[measure.TraitErrors] = share(measure.ClientErrors)
	point[measure.TraitRepeats] = share(measure.Repeats) + share(measure.Busts)
	point[measure.TraitChurn] = share(measure.AgentChanges)
	// A factor of about eight in size, or four in rate, is one neighbourhood's radius.
	point[measure.TraitSize] = math.Log2(float64(max(p.Act.Bytes, 0)+64)) / 10
	point[measure.TraitRate] = math.Log2(float64(p.Rate)+1) / 7
	return point
}
