package main

import (
	"maps"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/levee/levee/internal/admin"
)

func showAdmission(field statusField, a *admin.Admission) {
	if a == nil {
		return
	}
	label := "Admission"
	if a.MaxInFlight > 0 {
		var shed []string
		for _, line := range slices.Sorted(maps.Keys(a.Shed)) {
			if a.Shed[line] > 0 {
				shed = append(shed, comma(a.Shed[line])+" "+line)
			}
		}
		field(label, "%d in flight with a cap of %d, %d waiting; shed: %s", a.InFlight, a.MaxInFlight, a.Waiting, listOrNone(shed))
		label = ""
	}
	if a.Unenforced > 0 {
		field("", "would have waited or been shed: %s", comma(a.Unenforced))
	}
	if a.MaxInFlight == 0 || a.KeptURLs > 0 || a.LastGood+a.Fallbacks > 0 {
		field(label, "stood in: %s last good, %s fallback; URLs kept: %s, in %s",
			comma(a.LastGood), comma(a.Fallbacks), comma(uint64(a.KeptURLs)), humanize.IBytes(uint64(a.KeptBytes)))
	}
}
