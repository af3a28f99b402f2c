package fleet

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"

	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/schemas"
)

func TestAGatesNoticesReachTheJudgeWhole(t *testing.T) {
	ofGate := schemas.Event{Time: sim.Epoch, Client: netip.IPv4Unspecified(), Note: true, Notice: schemas.Notice{Rule: "breaker.opened", Summary: "It failed."}}
	ofUser, ofClient := ofGate, ofGate
	ofUser.Site, ofUser.User = "default", "ann"
	ofClient.Site, ofClient.Client = "default", netip.MustParseAddr("203.0.113.7")
	r := newRig(t, 1, 1, []sim.Hit{{Event: ofUser}, {Event: ofGate}, {Event: ofClient}}, 3)
	r.finish()
	var got []string
	for _, entry := range r.clerk.entries {
		d := &entry.Decision
		got = append(got, fmt.Sprint(entry.Kind, " ", d.Site, " ", d.Subject, " ", d.Rule, " ", d.Summary))
	}
	slices.Sort(got)
	want := []string{"gate *  breaker.opened It failed.", "gate default 203.0.113.7 breaker.opened It failed.", "gate default user:ann breaker.opened It failed."}
	if !slices.Equal(got, want) || r.counted() != 0 {
		t.Errorf("got %q, and %d requests", got, r.counted())
	}
}
