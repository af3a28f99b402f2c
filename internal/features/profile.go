package features

import (
	"iter"
	"math"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/internal/prefetch"
	"github.com/levee/levee/schemas"
)

const (
	// settleTicks gives a browser between one and two seconds to load a page's assets before it is profiled.
	settleTicks = 2
	// maxSettling bounds a shard's queue. Beyond it, the senders already waiting are sample enough.
	maxSettling = 1024
	// rateDoublings span the rate's dimension from 0 to 1.
	rateDoublings = 3.5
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
	Claim      classify.Claim
	// Use is set if the Act overused its route.
	Use measure.Use
}

// note queues a sender, or updates its entry with the most telling request since.
func (q *settleQueue) note(s *state, o *Observation, step *measure.Step, overused bool, tick int64) {
	if marks := step.Marks; marks.Has(measure.Writes) || marks.Has(measure.Messages) {
		s.Accepted = !isSuspectWrite(marks) && (marks.Has(measure.Served) || marks.Has(measure.Redirects))
	}
	index := s.Pending - q.Taken - 1
	queued := s.Pending > q.Taken && index < uint64(len(q.Entries))
	if !queued {
		if len(q.Entries) >= maxSettling || s.Established && !overused && !mayJoinCampaign(s, step.Marks) {
			return
		}
		index = uint64(len(q.Entries))
		s.Pending = q.Taken + index + 1
		q.Entries = append(q.Entries, settling{
			Number: s.Pending, Due: tick + settleTicks, Key: s.Key, Site: o.Site, Subject: o.Event.Sender(), Network: o.networkHash(),
		})
	}
	entry := &q.Entries[index]
	if overused || entry.Use.Count == 0 && !isSuspectWrite(entry.ActMarks) {
		entry.Act, entry.ActMarks, entry.Claim = o.sample(), step.Marks, o.Claim
	}
	if overused {
		entry.Use = *step.Use
	}
	if !queued {
		entry.Entry = entry.Act
		// The judge is the first on this goroutine to read the line.
		prefetch.Text(entry.Act.Path)
		prefetch.Text(entry.Act.Agent)
	}
}

// mayJoinCampaign reports whether an established sender is doing more than its good name explains.
func mayJoinCampaign(s *state, marks measure.Marks) bool {
	const manyPosts = 2.5
	return !s.Browsed && marks.Has(measure.Reloads) || s.hammers() || s.Accepted && s.Doubted.Has(measure.Guessing) ||
		isSuspectWrite(marks) && s.Count(measure.BlindPosts, measure.Quarter)+s.Count(measure.DeniedWrites, measure.Quarter) > manyPosts
}

// due yields and removes the entries whose time has come, each with those behind it.
func (q *settleQueue) due(tick int64) iter.Seq2[*settling, []settling] {
	return func(yield func(*settling, []settling) bool) {
		taken := 0
		for taken < len(q.Entries) && (q.Entries[taken].Due <= tick || q.Entries[taken].Due > tick+settleTicks) {
			taken++
			if !yield(&q.Entries[taken-1], q.Entries[taken:]) {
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

// appendProfiles describes a sender for clustering, once for each harm that it hints at, and tells of its amends.
func appendProfiles(profiles []measure.Profile, s *state, entry *settling, habits *measure.Habits) []measure.Profile {
	if s.Suspected(schemas.Challenge) {
		return profiles
	}
	var hints measure.Harms
	harm, acts, hinted := harmOf(s, entry, habits)
	hints.Set(harm, hinted)
	hints.Set(measure.Hammering, s.hammers() && isHammered(entry))
	hints.Set(measure.Sweeping, maySweep(s, entry, habits))
	// A route that takes a small part of a sender's requests is not what it came for.
	hints.Set(measure.Overusing, entry.Use.Count > 0 && entry.Use.PerMinute >= measure.MainUseShare*s.Count(measure.BusySeconds, measure.Minute))
	s.Doubted |= hints
	amended := amends(s, entry, habits)
	s.Doubted &^= amended

	if hints != 0 {
		p := profileOf(s, entry, habits)
		for p.Harm = range measure.NumHarms {
			if hints.Has(p.Harm) {
				profiles = append(profiles, p)
				fit(&profiles[len(profiles)-1], acts)
			}
		}
	}
	for harm := measure.Harm(0); amended>>harm != 0; harm++ {
		if amended.Has(harm) {
			profiles = append(profiles, measure.Profile{Key: s.Key, Subject: entry.Subject, Harm: harm, Amends: true})
		}
	}
	return profiles
}

func profileOf(s *state, entry *settling, habits *measure.Habits) measure.Profile {
	again := s.Count(measure.Repeats, measure.Quarter) + s.Count(measure.Retries, measure.Quarter)
	p := measure.Profile{
		Key: s.Key, Subject: entry.Subject, Network: entry.Network, First: s.First, Last: s.Second,
		Entry: entry.Entry, Act: entry.Act, Use: entry.Use, Claim: entry.Claim, Run: s.Run,
		Write:   entry.ActMarks.Has(measure.Writes) || entry.ActMarks.Has(measure.Messages),
		Rate:    max(s.Count(measure.Dynamic, measure.Minute), s.Count(measure.Stalls, measure.Minute), entry.Use.PerMinute, 1),
		Reloads: s.Count(measure.Reloads, measure.Minute), Churns: s.Churns(measure.Minute, habits),
		Bare:    !s.Renders() && entry.ActMarks.Has(measure.Pages),
		Browsed: s.Browsed, Established: s.Established, Shared: s.ConcurrentVisits() >= measure.SharedVisits, OnPass: s.RidesPass(),
		Introduced: s.Count(measure.Served, measure.Quarter) > 0.5, LedIn: s.Count(measure.Routes, measure.Hours) > 1.5,
		Repeats: again >= 0.4*s.Count(measure.Requests, measure.Quarter), Writes: s.Count(measure.Writes, measure.Quarter) > 0.5,
	}
	p.Point = pointOf(s, &p)
	if s.Run.Gaps >= 2 {
		p.SizesVary, p.Rate = s.sizesVary(), max(p.Rate, s.Count(measure.Repeats, measure.Minute))
		p.Roams = s.roams()
	}
	return p
}

// fit suits a profile's count and its point to its harm.
func fit(p *measure.Profile, acts float32) {
	point := &p.Point
	switch p.Acts = acts; p.Harm {
	case measure.Overusing:
		p.Acts = p.Use.Count
		// The rest of what it does is a disguise, which members need not share.
		point[measure.TraitWrites], point[measure.TraitRepeats] = 0, 0
		point[measure.TraitErrors], point[measure.TraitSize] = float64(p.Use.Failed/p.Use.Count)/2, point[measure.TraitSize]/4
	case measure.Hammering:
		// A run's pace is known after a few requests, while counts and shares are still on their way up.
		p.Acts = p.Run.Beats()
		point[measure.TraitRepeats], point[measure.TraitRate] = 0, math.Log2(float64(p.Run.PerMinute())+1)/rateDoublings
	case measure.Sweeping:
		p.Acts = p.Run.Beats()
	default:
	}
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
	point[measure.TraitRepeats] = max(share(measure.Repeats), share(measure.Busts))
	point[measure.TraitChurn] = share(measure.AgentChanges)
	// A factor of about eight in size, or two in rate, is one neighbourhood's radius.
	point[measure.TraitSize] = math.Log2(float64(max(p.Act.Bytes, 0)+64)) / 10
	point[measure.TraitRate] = math.Log2(float64(p.Rate)+1) / rateDoublings
	return point
}
