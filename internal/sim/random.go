package sim

import (
	"fmt"
	"iter"
	"math"
)

// Chance is true with a probability.
func (w *World) Chance(probability float64) bool { return w.Float64() < probability }

// Between gives a figure from low up to high.
func (w *World) Between(low, high float64) float64 { return low + (high-low)*w.Float64() }

// Some gives a count from low to high, both included.
func (w *World) Some(low, high int) int { return low + w.IntN(high-low+1) }

// Pick gives one of some texts.
func (w *World) Pick(among ...string) string { return among[w.IntN(len(among))] }

// Skewed gives a heavy-tailed figure: half are below the median, and one in 44 is over spread squared times it.
func (w *World) Skewed(median, spread float64) float64 {
	return median * math.Pow(spread, w.NormFloat64())
}

// Size varies a typical size.
func (w *World) Size(typical float64) int64 { return int64(typical * math.Exp(0.3*w.NormFloat64())) }

// Word gives a pronounceable name.
func (w *World) Word() string {
	word := make([]byte, 4+w.IntN(5))
	for i := range word {
		letters := [...]string{"bdfghklmnprstvz", "aeiou"}[i%2]
		word[i] = letters[w.IntN(len(letters))]
	}
	return string(word)
}

// Token gives 16 random hex digits.
func (w *World) Token() string { return fmt.Sprintf("%016x", w.Uint64()) }

// Arrivals yields random times at a mean rate.
func (w *World) Arrivals(from, to, perSecond float64) iter.Seq[float64] {
	return func(yield func(float64) bool) {
		for at := from + w.ExpFloat64()/perSecond; at < to && yield(at); {
			at += w.ExpFloat64() / perSecond
		}
	}
}

// Beats yields the times of a timer with a random phase, each beat off by up to a share of the period.
func (w *World) Beats(from, to, period, jitter float64) iter.Seq[float64] {
	return func(yield func(float64) bool) {
		for at := from + period*w.Float64(); at < to && yield(at); {
			at += period * (1 + jitter*(2*w.Float64()-1))
		}
	}
}
