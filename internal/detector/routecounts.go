package detector

import (
	"math"

	"github.com/levee/levee/internal/measure"
)

const (
	routeLanes = measure.RouteLanes
	// countFloor keeps idle counters out of the denormal range, where arithmetic is slow.
	countFloor = 1e-20
)

// routeCounts are by [measure.RouteCounter]. Every request ages three routes, so amd64 works on four counters at a time.
type routeCounts [routeLanes]float32

// lesson says how a baseline learns from a minute.
type lesson struct {
	// step is the minute's weight, and idle what the empty minutes after it leave.
	step, idle float32
	// leeway is what a minute may count for beyond three usual ones.
	leeway float32
	// kept is the least share of a baseline that stays.
	kept float32
}

// The leeway of a site that has a usual minute, and of one that has none yet.
const settledLeeway, unbounded = 10, math.MaxFloat32

// The conversions below keep a compiler from fusing operations, which would round differently than the assembly.

func (c *routeCounts) fadePortably(by float32) {
	for i := range c {
		c[i] = float32(c[i]*by) + countFloor
	}
}

func (c *routeCounts) addPortably(counts *[routeLanes]uint32, weight float32) {
	for i, count := range counts {
		c[i] += float32(float32(int32(count)) * weight)
	}
}

// mostToLearn is the most that a minute may count for.
func mostToLearn(usual, leeway float32) float32 { return float32(3*usual) + leeway }

func (c *routeCounts) learnPortably(minute *routeCounts, l *lesson) {
	for i, usual := range c {
		count := minute[i]
		if most := mostToLearn(usual, l.leeway); count > most {
			count = most
		}
		c[i] = max(float32((usual+float32(l.step*(count-usual)))*l.idle)+countFloor, usual*l.kept)
	}
}

// strangers sums the requests of strangers over the cells that a test accepts.
func (c *routeCounts) strangers(accept func(measure.Cell) bool) (sum float32) {
	for cell := range measure.NumCells {
		if accept(cell) {
			sum += c[cell]
		}
	}
	return sum
}

// browsers sums the requests of strangers that claim to be browsers, and of those among them with a referer.
func (c *routeCounts) browsers() (all, referred float32) {
	const bare, led = measure.AsBrowser, measure.AsBrowser | measure.WithReferer
	return c[bare] + c[bare|measure.WithQuery] + c[led] + c[led|measure.WithQuery], c[led] + c[led|measure.WithQuery]
}
