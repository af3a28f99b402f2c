package detector

import (
	"cmp"
	"slices"
	"strings"

	"github.com/levee/levee/detector/dbscan"
	"github.com/levee/levee/internal/measure"
)

const (
	// radius and minNeighbours are DBSCAN's parameters, in the space of [measure.Trait].
	radius        = 0.3
	minNeighbours = 4
	// minGroup is the fewest senders that are ever taken for a campaign.
	minGroup = 8
)

// group is senders that behave alike, on one route, section or site.
type group struct {
	harm    measure.Harm
	level   measure.Level
	key     uint64
	members []*member
}

// clusters splits members into those that behave alike, and leaves out the loners.
func clusters(members []*member) [][]*member {
	points := make([][]float64, len(members))
	for i, m := range members {
		points[i] = m.Point[:]
	}
	labels, err := dbscan.Cluster(points, radius, minNeighbours)
	if err != nil {
		// Points are finite and of one length, unless saved state was tampered with.
		return nil
	}
	var found [][]*member
	for i, label := range labels {
		if label == dbscan.Noise {
			continue
		}
		for label >= len(found) {
			found = append(found, nil)
		}
		found[label] = append(found[label], members[i])
	}
	return found
}

// split divides a cluster by where its members act, and gives the groups that are large enough and the rest.
func split(harm measure.Harm, level measure.Level, cluster []*member) (groups []group, rest []*member) {
	slices.SortStableFunc(cluster, func(a, b *member) int { return cmp.Compare(a.Act.Routes[level], b.Act.Routes[level]) })
	for start, end := 0, 0; start < len(cluster); start = end {
		key := cluster[start].Act.Routes[level]
		for end < len(cluster) && cluster[end].Act.Routes[level] == key {
			end++
		}
		if end-start >= minGroup {
			groups = append(groups, group{harm, level, key, cluster[start:end:end]})
		} else {
			rest = append(rest, cluster[start:end]...)
		}
	}
	return groups, rest
}

func (g *group) size() float32 { return float32(len(g.members)) }

// count gives the number of members that pass a test.
func (g *group) count(test func(*member) bool) (count float32) {
	for _, m := range g.members {
		if test(m) {
			count++
		}
	}
	return count
}

// median gives the middle value of a measure of the members.
func (g *group) median(value func(*member) float32) float32 {
	values := make([]float32, len(g.members))
	for i, m := range g.members {
		values[i] = value(m)
	}
	slices.Sort(values)
	return quantile(values, 0.5)
}

// distinct counts the different values that the members have.
func distinct[T comparable](g *group, value func(*member) T) float32 {
	seen := make(map[T]struct{}, len(g.members))
	for _, m := range g.members {
		seen[value(m)] = struct{}{}
	}
	return float32(len(seen))
}

// shared gives the value that nine in ten members have, or the zero value.
func shared[T comparable](g *group, value func(*member) T) T {
	var leader, none T
	lead := 0
	for _, m := range g.members {
		switch candidate := value(m); {
		case candidate == leader:
			lead++
		case lead == 0:
			leader, lead = candidate, 1
		default:
			lead--
		}
	}
	if g.count(func(m *member) bool { return value(m) == leader }) < 0.9*g.size() {
		return none
	}
	return leader
}

// cell is the kind of request that the group makes. A cluster never spans two, since they lie a radius apart.
func (g *group) cell() measure.Cell { return g.members[0].Act.Cell }

// route is the narrowest pattern that covers the group: its one path, or else its route, section or site.
func (g *group) route() string {
	path := shared(g, func(m *member) string { return m.Act.Path })
	if path != "" && len(path) <= maxTraitBytes && !strings.Contains(path, "*") {
		return path
	}
	return routeName(g.level, g.members[0].Act.Path)
}

// began is the second of the group's earliest recent activity.
func (g *group) began() int64 {
	return slices.MinFunc(g.members, func(a, b *member) int { return cmp.Compare(a.Last, b.Last) }).Last
}
