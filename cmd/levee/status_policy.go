package main

import (
	"fmt"
	"strings"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/rollout"
)

func showRollout(field statusField, status *admin.Status) {
	r := &status.Rollout
	switch current := &r.Current; {
	case current.Number == 0:
		field("Policy", "the config file's; no version has arrived yet")
	case r.Running != current.Number:
		field("Policy", "version %d is in force, and this levee still runs %s", current.Number, policyLabel(r.Running))
	case len(r.UnlikeFile) == 0 && len(status.Reload.Problems) > 0:
		field("Policy", "version %d, %s; the config file has failed to reload, so its edits are not in force", current.Number, originLabel(current))
	case len(r.UnlikeFile) == 0:
		field("Policy", "version %d, %s; the same as the config file", current.Number, originLabel(current))
	default:
		field("Policy", "version %d, %s; overrides the config file's %s", current.Number, originLabel(current), strings.Join(r.UnlikeFile, ", "))
	}
	if r.Trying() {
		field("Trial", "%s left. %s", admin.Roughly(max(r.Trial.Ends.Sub(status.Time), 0)), r.Trial.Verdict)
	} else if r.Trial != nil {
		field("Trial", "ended %s. %s", utcStamp(r.Trial.Ends), r.Trial.Verdict)
	}
	for i := range r.Models {
		site := &r.Models[i]
		if site.Serving > 0 {
			field("Model", "%s: %s", site.Site, servingLabel(site))
		}
		if site.Trial != nil {
			field("", "%s", site.Trial.Verdict)
		}
	}
}

func stateLabel(state rollout.State) string { return strings.ReplaceAll(string(state), "_", " ") }

func originLabel(v *rollout.Version) string {
	return fmt.Sprintf("from the %s by %s at %s", strings.Replace(v.Cause, string(rollout.Try), "trial", 1), v.Author, utcStamp(v.Time))
}

func servingLabel(site *rollout.Models) string {
	label := fmt.Sprintf("model %d serves", site.Serving)
	if site.Pinned {
		label += ", pinned"
	}
	if site.Drift == nil {
		return label + "; too few clients to tell drift"
	}
	most := site.Drift.Features[0]
	return fmt.Sprintf("%s; drift %.2f in the score, and at most %.2f in a feature (%s)", label, site.Drift.Score, most.Index, most.Feature)
}
