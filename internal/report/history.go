package report

import (
	"time"

	"github.com/levee/levee/schemas"
)

const (
	// maxBins bounds a history, which takes longer steps when it is full.
	maxBins = 8192
	// maxBars is how many steps a chart has at most.
	maxBars = 180
)

// stepSeconds are the lengths of a bin, each a multiple of the one before.
var stepSeconds = [...]int64{1, 5, 10, 30, 60, 300, 600, 1800, 3600, 3 * 3600, 6 * 3600, 86400}

func longerStep(step int64) int64 {
	for _, longer := range stepSeconds {
		if longer > step {
			return longer
		}
	}
	return 2 * step
}

// bin counts one step's requests by verdict, and its decisions by action.
type bin struct{ verdicts, decisions [schemas.Ban + 1]uint64 }

// history counts over time, in bounded memory whatever the dates.
type history struct {
	step int64
	bins map[int64]*bin
	// latest saves nearly all look-ups, since a log is nearly in order.
	latest       *bin
	latestNumber int64
}

// numberOf gives the bin of a second. It rounds down, also before 1970.
func numberOf(second, step int64) int64 { return (second - (second%step+step)%step) / step }

func (h *history) at(when time.Time) *bin {
	number := numberOf(when.Unix(), h.step)
	if h.latest != nil && number == h.latestNumber {
		return h.latest
	}
	for h.bins[number] == nil && len(h.bins) >= maxBins {
		h.lengthen()
		number = numberOf(when.Unix(), h.step)
	}
	if h.bins[number] == nil {
		h.bins[number] = &bin{}
	}
	h.latest, h.latestNumber = h.bins[number], number
	return h.latest
}

func (h *history) lengthen() {
	step, bins := longerStep(h.step), map[int64]*bin{}
	for number, b := range h.bins {
		number = numberOf(number*h.step, step)
		if into := bins[number]; into == nil {
			bins[number] = b
		} else {
			for action := range b.verdicts {
				into.verdicts[action] += b.verdicts[action]
				into.decisions[action] += b.decisions[action]
			}
		}
	}
	*h = history{step: step, bins: bins}
}

// over gives the bins of a span, without gaps, and the time of the first.
func (h *history) over(s *span) (start time.Time, bins []bin) {
	for numberOf(s.last, h.step)-numberOf(s.first, h.step) >= maxBars {
		h.lengthen()
	}
	for number := numberOf(s.first, h.step); number <= numberOf(s.last, h.step); number++ {
		var next bin
		if b := h.bins[number]; b != nil {
			next = *b
		}
		bins = append(bins, next)
	}
	return time.Unix(numberOf(s.first, h.step)*h.step, 0).UTC(), bins
}
