package pipeline

import (
	"slices"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/detector"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// A handover is cut into parts of at most so many entries, which keeps each well below a megabyte.
const (
	maxPartTallies  = 256
	maxPartProfiles = 64
	maxPartEntries  = 1024
)

// outbox stands in for the court in a share, and turns what it is handed into reports.
type outbox struct {
	set   *match.Set
	names []string
	// open holds each site's tick so far, or nil, and censuses its senders since the last report.
	open     []*Handover
	censuses []*Census
	// sighted and tallied find the entries of those that a further one can merge into.
	sighted map[measure.Key]int
	tallied map[uint64]int
	ready   []Report
	// lists is the memory of the ready reports' lists, and spare holds that of each site's last tick.
	lists []byte
	spare []spareLists
}

type spareLists struct {
	summary   measure.Summary
	examples  []detector.Example
	sightings []sighting
}

func newOutbox(set *match.Set, names []string) *outbox {
	return &outbox{
		set: set, names: names, open: make([]*Handover, len(names)), censuses: make([]*Census, len(names)),
		sighted: map[measure.Key]int{}, tallied: map[uint64]int{}, spare: make([]spareLists, len(names)),
	}
}

func (o *outbox) handover(site int) *Handover {
	if o.open[site] == nil {
		spare := &o.spare[site]
		o.open[site] = &Handover{Site: site, Summary: spare.summary, Examples: spare.examples}
	}
	return o.open[site]
}

func (o *outbox) hit(site int, campaign string, count int) {
	h := o.handover(site)
	if h.Hits == nil {
		h.Hits = map[string]int{}
	}
	h.Hits[campaign] += count
}

func (o *outbox) sight(site int, step *measure.Step, _ int64) {
	o.handover(site)
	if o.censuses[site] == nil {
		o.censuses[site] = &Census{Site: site, Sightings: o.spare[site].sightings}
	}
	c := o.censuses[site]
	c.Events++
	if len(c.Sightings) >= maxWatched {
		return
	}
	seen := sightingOf(step)
	if index, known := o.sighted[seen.Key]; known {
		held := &c.Sightings[index]
		held.Served, held.Crowded, held.Ordinary = held.Served || seen.Served, held.Crowded || seen.Crowded, held.Ordinary || seen.Ordinary
		return
	}
	o.sighted[seen.Key], c.Sightings = len(c.Sightings), append(c.Sightings, seen)
}

func (o *outbox) review(site int, lead *detector.Lead, sender schemas.Subject, facts actions.Facts) {
	// Whether the sender is a proxy may follow from the very requests that led here.
	o.sendCensuses()
	o.ready = append(o.ready, Report{Referral: &Referral{site, *lead, sender, facts, lead.Request.User, lead.Request.Device}})
}

// sendPacked keeps none of the memory of the report's lists.
func (o *outbox) sendPacked(report Report) {
	o.lists = report.pack(o.lists)
	o.ready = append(o.ready, report)
}

func (o *outbox) sendCensuses() {
	for site, census := range o.censuses {
		if census != nil {
			o.censuses[site], o.spare[site].sightings = nil, census.Sightings[:0]
			o.sendPacked(Report{Census: census})
		}
	}
	clear(o.sighted)
}

func (o *outbox) learn(example *detector.Example) {
	h := o.handover(example.Key.Site())
	h.Examples = append(h.Examples, *example)
}

func (o *outbox) absorb(site int, summary *measure.Summary, _ int64) {
	welcome(o.set, o.names[site], summary.Visitors)
	held := &o.handover(site).Summary
	held.Visitors = append(held.Visitors, summary.Visitors...)
	for i := range summary.Profiles {
		// Only this worker knows which crawlers DNS has confirmed.
		if profile := &summary.Profiles[i]; o.set.Exemptions.Of(profile.Subject) == "" {
			held.Profiles = append(held.Profiles, *profile)
		}
	}
	held.Moves = append(held.Moves, summary.Moves...)
	for i := range summary.Tallies {
		tally := &summary.Tallies[i]
		// A route's key is a keyed hash, so sums of it are as good as hashes of all three.
		key := tally.Routes[measure.OneRoute] + uint64(tally.Second)<<16 + uint64(site)
		index, known := o.tallied[key]
		known = known && index < len(held.Tallies) && held.Tallies[index].Routes == tally.Routes && held.Tallies[index].Second == tally.Second
		if !known || !held.Tallies[index].Merge(tally) {
			o.tallied[key], held.Tallies = len(held.Tallies), append(held.Tallies, *tally)
		}
	}
}

// seal ends a tick.
func (o *outbox) seal(moment Moment) {
	o.sendCensuses()
	clear(o.tallied)
	for site, whole := range o.open {
		if whole == nil {
			continue
		}
		spare := &o.spare[site]
		o.open[site], spare.summary, spare.examples = nil, whole.Summary, whole.Examples[:0]
		for hits := whole.Hits; ; hits = nil {
			rest := &whole.Summary
			part := &Handover{Site: site, Moment: moment, Hits: hits, Examples: takeUpTo(&whole.Examples, maxPartEntries), Summary: measure.Summary{
				Tallies: takeUpTo(&rest.Tallies, maxPartTallies), Profiles: takeUpTo(&rest.Profiles, maxPartProfiles), Visitors: takeUpTo(&rest.Visitors, maxPartEntries),
				Moves: takeUpTo(&rest.Moves, maxPartEntries),
			}}
			o.sendPacked(Report{Handover: part})
			if len(whole.Examples)+len(rest.Tallies)+len(rest.Profiles)+len(rest.Visitors)+len(rest.Moves) == 0 {
				break
			}
		}
		spare.summary.Reset()
	}
}

func takeUpTo[T any](list *[]T, n int) (taken []T) {
	n = min(n, len(*list))
	taken, *list = slices.Clip((*list)[:n]), (*list)[n:]
	return taken
}
