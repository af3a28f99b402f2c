package report

import (
	"fmt"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// number writes a count with its thousands grouped.
func number[N int | int64 | uint64](n N) string { return humanize.Comma(int64(n)) }

// count writes a number and its noun: "1 request", "2,000 addresses".
func count[N int | int64 | uint64](n N, noun string) string { return english.Plural(int(n), noun, "") }

// percent never rounds a part to nothing or to the whole.
func percent(part, whole uint64) string {
	switch share := 100 * float64(part) / float64(max(whole, 1)); {
	case part > 0 && share < 0.1:
		return "under 0.1%"
	case part < whole && share > 99.9:
		return "over 99.9%"
	default:
		return fmt.Sprintf("%.1f%%", share)
	}
}

// length writes a duration in the largest unit of which it holds at least two, or exactly one.
func length(d time.Duration) string {
	for _, unit := range []struct {
		size time.Duration
		name string
	}{{24 * time.Hour, "day"}, {time.Hour, "hour"}, {time.Minute, "minute"}} {
		if d >= 2*unit.size || (d-unit.size).Abs() <= unit.size/60 {
			return count(int64(d.Round(unit.size)/unit.size), unit.name)
		}
	}
	return count(int64(d.Round(time.Second)/time.Second), "second")
}

// list joins items as a sentence does: "a, b and c".
func list(items []string) string { return english.WordSeries(items, "and") }

func times[N int | int64 | uint64](n N) string {
	switch n {
	case 1:
		return "once"
	case 2:
		return "twice"
	}
	return number(n) + " times"
}

// sentence begins one of levee's own messages with a capital and ends it with a full stop.
func sentence(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + strings.TrimSuffix(text[size:], ".") + "."
}
