package daemon

import (
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/levee/levee/schemas"
)

func TestBurstsAreRelayedSparingly(t *testing.T) {
	r, start := burstRelay{reported: map[burstSender]reportedBurst{}}, time.Date(2026, 3, 14, 9, 0, 0, 0, time.UTC)
	// relayed offers a burst on two sites, and gives the number of events that pass.
	relayed := func(second, sender int, excess int64) int {
		now := start.Add(time.Duration(second) * time.Second)
		report := schemas.Event{Time: now, Client: netip.AddrFrom4([4]byte{203, 0, 113, byte(sender)}), ExcessSYNs: excess, Refused: true}
		return len(r.pickFresh(now, []schemas.Event{report, report}))
	}
	var got []int
	for second, excess := range []int64{23, 29, 400, 12, 5000} {
		got = append(got, relayed(second, 0, excess))
	}
	if want := []int{2, 0, 2, 0, 0}; !slices.Equal(got, want) {
		t.Errorf("of a flood with a slight start, %v events passed in each second, want %v", got, want)
	}
	others := 0
	for sender := 1; sender < 200; sender++ {
		others += relayed(10, sender, 400)
	}
	if want := 2 * (burstsPerPeriod - 1); others != want {
		t.Errorf("%d events of other senders passed, want %d", others, want)
	}
	if relayed(60, 0, 400) != 2 {
		t.Error("the sender is not reported in the next period")
	}
}
