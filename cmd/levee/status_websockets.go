package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/levee/levee/internal/admin"
)

func showWebSockets(field statusField, w *admin.WebSockets) {
	if w.Open+len(w.Messages)+len(w.Closed) == 0 {
		return
	}
	field("WebSockets", "%d open, %d of them guarded; closed by the gate: %s", w.Open, w.Guarded, tallyLabel(w.Closed))
	if len(w.Messages) > 0 {
		field("", "messages: %s", tallyLabel(w.Outcomes()))
	}
	if len(w.Faults) > 0 || w.Spared > 0 {
		field("", "failed checks: %s; refusals left undone: %s", tallyLabel(w.Faults), comma(w.Spared))
	}
}

func tallyLabel[Word ~string](counts map[Word]uint64) string {
	var parts []string
	for _, word := range slices.Sorted(maps.Keys(counts)) {
		if counts[word] > 0 {
			parts = append(parts, comma(counts[word])+" "+strings.ReplaceAll(string(word), "_", " "))
		}
	}
	return listOrNone(parts)
}
