package pipeline

import (
	"net/http"
	"net/netip"
	"testing"
	"time"

	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/schemas"
)

// A challenge lets writes through, so their 403s are the site's own.
func TestOnlyAFeedsBlockExcusesWrongPasswords(t *testing.T) {
	for outcome, excused := range map[schemas.GateOutcome]bool{schemas.GateListed: true, schemas.GateChallenged: false} {
		tr := newTrial()
		line := schemas.Event{Time: sim.Epoch, Client: netip.MustParseAddr("203.0.113.7"), Method: "GET", Path: "/login", Status: http.StatusForbidden, Agent: "shop-app/2.1"}
		note := line
		note.Note, note.Refused, note.Gate, note.Decision = true, true, outcome, "feed:drop"
		tr.Process(&note)
		for range 60 {
			line.Method, line.Time = "POST", line.Time.Add(100*time.Millisecond)
			tr.Process(&line)
		}
		if made := tr.finish().decisions(); len(made) == 0 != excused {
			t.Errorf("after %s there are %d decisions", outcome, len(made))
		}
	}
}
