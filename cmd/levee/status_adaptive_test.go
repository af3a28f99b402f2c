package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/admin"
)

func TestStatusShowsRatiosThresholdsAndDevices(t *testing.T) {
	linesOf := func(g admin.Gate) (lines []string) {
		showEnforcers(func(label, format string, args ...any) {
			lines = append(lines, label+": "+fmt.Sprintf(format, args...))
		}, &admin.Status{Gate: &g})
		return lines
	}
	got := linesOf(admin.Gate{
		Adaptive: []admin.AdaptiveQuota{
			{Quota: "api", Site: "shop", Ratio: 0.5, BaselineSeconds: 0.2, P95Seconds: 0.4, ErrorRate: 0.02},
			{Quota: "new", Site: "shop", Ratio: 1, P95Seconds: 0.03},
			{Quota: "down", Site: "shop", Ratio: 0.3, BaselineSeconds: 0.2, ErrorRate: 1},
			{Quota: "idle", Site: "shop", Ratio: 1, BaselineSeconds: 0.2},
		},
		HotKeys: []admin.HotKey{{Name: "rooms", Site: "shop", Threshold: 50, Peers: 40, Found: 2, Excess: 1500}, {Name: "users", Site: "shop", Peers: 3}},
		Devices: &admin.Devices{Scored: 1200, Established: 900, Reduced: 7, GraceUntil: time.Date(2026, 5, 5, 12, 0, 0, 0, time.FixedZone("", 7200))},
	})
	want := append(linesOf(admin.Gate{}),
		"Adaptive: api on shop: 0.50 times its limit; p95 400 ms against 200 ms; 2% fail",
		"Adaptive: new on shop: 1.00 times its limit; p95 30 ms, no baseline yet; 0% fail",
		"Adaptive: down on shop: 0.30 times its limit; 100% fail",
		"Adaptive: idle on shop: 1.00 times its limit; too few answers or clients to go by",
		"Hot keys: rooms on shop: 40 peers set a threshold of 50; found: 2; requests beyond it: 1,500",
		"Hot keys: users on shop: too few peers (3) to limit any; found: 0; requests beyond it: 0",
		"Devices: with a score: 1,200; established: 900; requests with reduced quotas: 7",
		": until 2026-05-05T10:00:00Z only offenders' quotas are reduced",
	)
	if !slices.Equal(got, want) {
		t.Errorf("status has\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}
