package pipeline

import (
	"net/http"
	"slices"
	"testing"

	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/schemas"
)

func TestRefusedMessagesClimbTheLadderOnlyIfTheyPersist(t *testing.T) {
	const limit, challenge, ban = schemas.Limit, schemas.Challenge, schemas.Ban
	for name, test := range map[string]struct {
		outcome schemas.GateOutcome
		// It sends so many at a time, every so many seconds, for three minutes.
		atOnce int
		every  float64
		change func(*schemas.Event)
		want   []schemas.Action
	}{
		"a join storm":          {schemas.GateOverQuota, 1, 0.05, nil, []schemas.Action{limit, challenge, ban}},
		"malformed offers":      {schemas.GateMalformed, 1, 0.1, nil, []schemas.Action{limit, challenge, ban}},
		"a steady excess":       {schemas.GateOverQuota, 1, 1, nil, []schemas.Action{limit}},
		"bursts of candidates":  {schemas.GateOverQuota, 150, 20, nil, nil},
		"a buggy client":        {schemas.GateMalformed, 2, 15, nil, nil},
		"a quota that is full":  {schemas.GateCrowded, 1, 0.1, nil, nil},
		"a campaign's bycatch":  {schemas.GateThrottled, 1, 0.1, func(e *schemas.Event) { e.Decision = "a campaign's" }, nil},
		"a foreign page's work": {schemas.GateMalformed, 1, 0.1, func(e *schemas.Event) { e.Deliberate = false }, []schemas.Action{limit, challenge}},
	} {
		t.Run(name, func(t *testing.T) {
			w := sim.New(1)
			c := w.Person().As(w.CommonBrowser())
			for at := range w.Beats(0, 180, test.every, 0) {
				for range test.atOnce {
					e := c.Send(at, sim.Request{Message: "join", Target: "/ws", Status: http.StatusTooManyRequests})
					if e.Gate, e.Refused, e.Deliberate = test.outcome, true, true; test.change != nil {
						test.change(e)
					}
				}
			}
			var steps []schemas.Action
			for _, d := range replay(w).decisions() {
				steps = append(steps, d.Action)
			}
			if steps = slices.Compact(steps); !slices.Equal(steps, test.want) {
				t.Errorf("it met %v, want %v", steps, test.want)
			}
		})
	}
}
