package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/replay"
	"github.com/levee/levee/internal/termtext"
)

// maxNamed is how many bad lines are named over all files, and how many causes are counted.
const maxNamed = 5

// BadLines names the first few skipped lines with their causes, and counts the rest.
func BadLines(read collector.Summary) (notes []string) {
	causes := map[string]int64{}
	var total int64
	for _, file := range read.Files {
		// The error for a file of which nothing parses already says why.
		if file.Events == 0 {
			continue
		}
		for cause, n := range file.Skipped {
			causes[cause] += n
			total += n
		}
		for _, bad := range file.BadLines[:min(len(file.BadLines), maxNamed-len(notes))] {
			place := fmt.Sprintf("%s:%d", file.Name, bad.Number)
			if bad.Place != "" {
				place = file.Name + ", " + bad.Place
			}
			notes = append(notes, termtext.Clean(fmt.Sprintf("%s: skipped: %s; its shape is: %s", place, bad.Cause, bad.Sample)))
		}
	}
	if total > int64(len(notes)) {
		var parts []string
		for _, cause := range mostFirst(causes)[:min(len(causes), maxNamed)] {
			parts = append(parts, fmt.Sprintf("%s (%s)", cause, number(causes[cause])))
		}
		notes = append(notes, termtext.Clean(fmt.Sprintf("skipped %s in all: %s", count(total, "bad line"), strings.Join(parts, "; "))))
	}
	return notes
}

func mostFirst[N int64 | uint64](counts map[string]N) []string {
	return slices.SortedFunc(maps.Keys(counts), func(a, b string) int {
		return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b))
	})
}

// Warnings are the reasons to doubt a replay's results. The core's come first, because masked addresses matter most.
func Warnings(result *replay.Result) []string {
	warnings := slices.Concat(result.Stats.Warnings, result.Read.Warnings)
	for i := range warnings {
		warnings[i] = termtext.Clean(warnings[i])
	}
	return warnings
}

// Alerts are what a running levee would have asked someone to read at once.
func Alerts(result *replay.Result) (alerts []string) {
	for _, alert := range result.Alerts {
		when := "at " + alert.First.UTC().Format(time.DateTime)
		if alert.Times > 1 {
			when = times(alert.Times) + ", first " + when
		}
		alerts = append(alerts, termtext.Clean(fmt.Sprintf("%s (%s)", alert.Text, when)))
	}
	return alerts
}
