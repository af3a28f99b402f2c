package main

import (
	"fmt"
	"time"

	"github.com/levee/levee/internal/admin"
)

func showAdaptive(field statusField, g *admin.Gate) {
	for _, q := range g.Adaptive {
		field("Adaptive", "%s on %s: %.2f times its limit; %s", q.Quota, q.Site, q.Ratio, feedbackLabel(&q))
	}
	for _, k := range g.HotKeys {
		threshold := fmt.Sprintf("too few peers (%d) to limit any", k.Peers)
		if k.Threshold > 0 {
			threshold = fmt.Sprintf("%d peers set a threshold of %.0f", k.Peers, k.Threshold)
		}
		field("Hot keys", "%s on %s: %s; found: %s; requests beyond it: %s", k.Name, k.Site, threshold, comma(k.Found), comma(k.Excess))
	}
	if d := g.Devices; d != nil {
		field("Devices", "with a score: %s; established: %s; requests with reduced quotas: %s", comma(uint64(d.Scored)), comma(uint64(d.Established)), comma(d.Reduced))
		if !d.GraceUntil.IsZero() {
			field("", "until %s only offenders' quotas are reduced", d.GraceUntil.UTC().Format(time.RFC3339))
		}
	}
}

func feedbackLabel(q *admin.AdaptiveQuota) string {
	switch {
	case q.P95Seconds == 0 && q.ErrorRate == 0:
		return "too few answers or clients to go by"
	case q.P95Seconds == 0:
		// Quick failures are not timed.
		return fmt.Sprintf("%.0f%% fail", 100*q.ErrorRate)
	case q.BaselineSeconds == 0:
		return fmt.Sprintf("p95 %.0f ms, no baseline yet; %.0f%% fail", 1000*q.P95Seconds, 100*q.ErrorRate)
	}
	return fmt.Sprintf("p95 %.0f ms against %.0f ms; %.0f%% fail", 1000*q.P95Seconds, 1000*q.BaselineSeconds, 100*q.ErrorRate)
}
