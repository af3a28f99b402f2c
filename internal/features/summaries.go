package features

import (
	"slices"

	"github.com/levee/levee/internal/measure"
)

// maxSpareEntries bounds the room that a shard keeps between ticks, beyond that of one summary.
const maxSpareEntries = 1024

// summaries holds a shard's tick so far. Only the sites that have had traffic in it cost time or memory.
type summaries struct {
	bySite []measure.Summary
	isOpen []bool
	open   []int
	// spare are empty, and have room for spareEntries in all.
	spare        []measure.Summary
	spareEntries int
}

func newSummaries(sites int) summaries {
	return summaries{bySite: make([]measure.Summary, sites), isOpen: make([]bool, sites)}
}

func (s *summaries) of(site int) *measure.Summary {
	if !s.isOpen[site] {
		s.begin(site)
	}
	return &s.bySite[site]
}

func (s *summaries) begin(site int) {
	s.isOpen[site], s.open = true, append(s.open, site)
	if last := len(s.spare) - 1; last >= 0 {
		s.bySite[site], s.spare[last], s.spare = s.spare[last], measure.Summary{}, s.spare[:last]
		s.spareEntries -= roomOf(&s.bySite[site])
	}
}

func roomOf(s *measure.Summary) int {
	return cap(s.Tallies) + cap(s.Profiles) + cap(s.Visitors) + cap(s.Moves)
}

func isEmpty(s *measure.Summary) bool {
	return len(s.Tallies)+len(s.Profiles)+len(s.Visitors)+len(s.Moves) == 0
}

// handOver passes on each site's summary, in the order of the sites, and empties them.
func (s *summaries) handOver(hand func(site int, summary *measure.Summary)) {
	if len(s.open) > 1 {
		slices.Sort(s.open)
	}
	for _, site := range s.open {
		summary := &s.bySite[site]
		if !isEmpty(summary) {
			hand(site, summary)
			summary.Reset()
		}
		if len(s.bySite) == 1 {
			// A lone site has nobody to make room for.
			return
		}
		if room := roomOf(summary); len(s.spare) == 0 || s.spareEntries+room <= maxSpareEntries {
			s.spare, s.spareEntries = append(s.spare, *summary), s.spareEntries+room
		}
		*summary, s.isOpen[site] = measure.Summary{}, false
	}
	s.open = s.open[:0]
}

func (s *summaries) restore(saved []measure.Summary) {
	for site := range min(len(saved), len(s.bySite)) {
		if !isEmpty(&saved[site]) {
			*s.of(site) = saved[site]
		}
	}
}
