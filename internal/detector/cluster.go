package detector

import (
	"cmp"
	"slices"

	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/internal/nearby"
)

const (
	// radius and minNeighbours are DBSCAN's parameters, in the space of [measure.Trait].
	radius        = 0.3
	minNeighbours = 4
	// In a full pool a core point needs one in crowding as neighbours, so that a crowd's few keenest do not bridge it to a botnet.
	crowding = 32
	// minGroup is the fewest senders that are ever taken for a campaign.
	minGroup = 8
)

// sorter holds the memory that a judge reuses whenever it divides a pool into groups.
type sorter struct {
	slots    []int
	points   [][]float64
	clusters [][]*member
	ranked   []rankedMember
	sorted   []*member
	groups   []group
}

type rankedMember struct {
	route  uint64
	place  int
	member *member
}

// cluster splits the members whose latest request lies between two seconds into those that behave alike, and leaves
// out the loners. The result is valid until the next call.
func (s *sorter) cluster(p *pool, from, to int64) [][]*member {
	s.slots, s.points = s.slots[:0], s.points[:0]
	for slot, last := range p.lasts {
		if last >= from && last <= to {
			s.slots, s.points = append(s.slots, slot), append(s.points, p.Members[slot].Point[:])
		}
	}
	if len(s.slots) < minGroup {
		return nil
	}
	if p.tracker == nil {
		p.tracker = new(nearby.Tracker)
	}
	labels, err := p.tracker.Cluster(s.slots, s.points, radius, max(minNeighbours, len(s.slots)/crowding))
	if err != nil {
		// Points are finite, and no more than a tracker takes, unless saved state was tampered with.
		return nil
	}
	if leftOut == "dbscan" {
		labels = labelByCell(p, s.slots)
	}
	count := slices.Max(labels) + 1
	s.clusters = slices.Grow(s.clusters[:0], count)[:count]
	for label := range s.clusters {
		s.clusters[label] = s.clusters[label][:0]
	}
	for i, label := range labels {
		if label != nearby.Noise {
			s.clusters[label] = append(s.clusters[label], &p.Members[s.slots[i]])
		}
	}
	return s.clusters
}

// split divides a cluster by where its members act. It gives the groups that are large enough, which are valid until
// the next call, and the rest, in the cluster's own memory.
func (s *sorter) split(harm measure.Harm, level measure.Level, cluster []*member) (groups []group, rest []*member) {
	s.ranked, s.groups, rest = s.ranked[:0], s.groups[:0], cluster[:0]
	for place, m := range cluster {
		s.ranked = append(s.ranked, rankedMember{m.Act.Routes[level], place, m})
	}
	slices.SortFunc(s.ranked, func(a, b rankedMember) int {
		if a.route == b.route {
			return a.place - b.place
		}
		return cmp.Compare(a.route, b.route)
	})
	s.sorted = s.sorted[:0]
	for _, r := range s.ranked {
		s.sorted = append(s.sorted, r.member)
	}
	for start, end := 0, 0; start < len(s.sorted); start = end {
		key := s.ranked[start].route
		for end < len(s.sorted) && s.ranked[end].route == key {
			end++
		}
		if end-start >= minGroup {
			s.groups = append(s.groups, group{harm, level, key, s.sorted[start:end:end]})
		} else {
			rest = append(rest, s.sorted[start:end]...)
		}
	}
	return s.groups, rest
}
