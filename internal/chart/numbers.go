package chart

import (
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Number writes a figure for people: 1,468 or 12.5 or 0.03.
func Number(v float64) string {
	switch size := math.Abs(v); {
	case math.IsNaN(v) || math.IsInf(v, 0):
		return "?"
	case size < 10:
		return decimals(v, 2)
	case size < 100:
		return decimals(v, 1)
	}
	return humanize.Commaf(math.RoundToEven(v))
}

// short writes a figure in at most five characters or so: 950, 1.5k or 12M.
func short(v float64) string {
	for _, unit := range []string{"", "k", "M", "G", "T"} {
		switch size := math.Abs(v); {
		case size < 10 && unit == "":
			return decimals(v, 2)
		case size < 99.95:
			return decimals(v, 1) + unit
		case size < 999.5:
			return decimals(v, 0) + unit
		}
		v /= 1000
	}
	return Number(v) + "P"
}

// Percent writes a share of 1. Only nothing is 0% and only everything is 100%.
func Percent(share float64) string {
	switch {
	case share > 0 && share < 0.005:
		return "<1%"
	case share >= 0.995 && share < 1:
		return ">99%"
	}
	return Number(math.Round(100*share)) + "%"
}

func decimals(v float64, most int) string {
	text := strconv.FormatFloat(v, 'f', most, 64)
	if most > 0 {
		text = strings.TrimSuffix(strings.TrimRight(text, "0"), ".")
	}
	return text
}

// valueAxis gives a round step, and how many of them reach the peak: at most the given number.
func valueAxis(peak float64, most int) (step float64, steps int) {
	if peak <= 0 {
		return 1, 1
	}
	least := peak / float64(most)
	if peak >= 1 {
		least = max(least, 1)
	}
	power := math.Pow(10, math.Floor(math.Log10(least)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if step = factor * power; step >= least {
			break
		}
	}
	return step, min(max(int(math.Ceil(peak/step)), 1), most)
}
