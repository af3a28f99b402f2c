package detector

import (
	"cmp"
	"slices"
	"strings"

	"github.com/levee/levee/internal/measure"
)

// The shares of a group that count as few, some, half, a clear majority, most and nearly all of it.
const fewShare, someShare, halfShare, majorityShare, mostShare, nearlyAllShare = 0.1, 0.3, 0.5, 0.6, 0.7, 0.9

// group is senders that behave alike, on one route, section or site.
type group struct {
	harm    measure.Harm
	level   measure.Level
	key     uint64
	members []*member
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

// has reports whether at least a share of the members pass a test.
func (g *group) has(share float32, test func(*member) bool) bool {
	return g.count(test) >= share*g.size()
}

// median gives the middle value of a measure of the members.
func (g *group) median(value func(*member) float32) float32 { return g.quantile(0.5, value) }

func (g *group) quantile(share float64, value func(*member) float32) float32 {
	var room [maxMembers]float32
	values := room[:len(g.members)]
	for i, m := range g.members {
		values[i] = value(m)
	}
	slices.Sort(values)
	return quantile(values, share)
}

// distinct counts the different hashes that the members have.
func distinct[T uint32 | uint64](g *group, hash func(*member) T) (count float32) {
	var seen census
	for _, m := range g.members {
		if seen.add(uint64(hash(m))) == 1 {
			count++
		}
	}
	return count
}

// consensus gives the value that nearly all members have, or the zero value.
func consensus[T comparable](g *group, value func(*member) T) T {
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
	if !g.has(nearlyAllShare, func(m *member) bool { return value(m) == leader }) {
		return none
	}
	return leader
}

// cell is the kind of request that the group makes. A cluster never spans two, since they lie a radius apart.
func (g *group) cell() measure.Cell { return g.members[0].Act.Cell }

// route is the narrowest pattern that covers the group: its one path, or else its route, section or site.
func (g *group) route() string {
	path := consensus(g, func(m *member) string { return m.Act.Path })
	if path != "" && len(path) <= maxTraitBytes && !strings.Contains(path, "*") {
		return path
	}
	return routeName(g.level, g.members[0].Act.Path)
}

// began is the second of the group's earliest recent activity.
func (g *group) began() int64 {
	return slices.MinFunc(g.members, func(a, b *member) int { return cmp.Compare(a.Last, b.Last) }).Last
}

// isScattered reports whether the members have many networks. A service's own machines have a few.
func (g *group) isScattered() bool {
	return distinct(g, networkOf) >= g.size()/2
}

// matured counts the members that came at least some seconds ago and were lately active, and the cleared ones among them.
func (g *group) matured(tick, patience, lately int64) (all, cleared float32) {
	for _, m := range g.members {
		if tick-m.First >= patience && tick-m.Last <= lately {
			if all++; m.Cleared {
				cleared++
			}
		}
	}
	return all, cleared
}

// hasFewPaths reports whether the members' pages could be the links of one message or list of results.
func (g *group) hasFewPaths() bool {
	const few = 12
	var paths census
	often, covered := max(len(g.members)/few, 3), 0
	for _, m := range g.members {
		if count := paths.add(uint64(hashPath(m.Act.Path))); count == often {
			covered += often
		} else if count > often {
			covered++
		}
	}
	return float32(covered) >= majorityShare*g.size()
}

// followsLinks reports whether a group may be readers whom links led to one part of the site.
// When that is gone, most of them give up after a few.
func (g *group) followsLinks() bool {
	const led = measure.AsBrowser | measure.WithReferer
	return g.cell()&led == led && !g.members[0].Write && consensus(g, func(m *member) uint64 { return m.Act.Routes[measure.OneSection] }) != 0
}

// recruits counts the members that first came within some seconds.
func (g *group) recruits(tick, seconds int64) float32 {
	return g.count(func(m *member) bool { return tick-m.First <= seconds })
}
