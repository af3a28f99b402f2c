package pipeline

import (
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/internal/sim/attacks"
	"github.com/levee/levee/internal/sim/surges"
	"github.com/levee/levee/schemas"
)

// overloadedGate turns away shares of the dynamic and the static requests, for so many seconds from the onset.
type overloadedGate struct {
	outcome         schemas.GateOutcome
	dynamic, static float64
	seconds         time.Duration
}

// meet has honest clients try a dynamic request again each second, and do all the rest that much later.
func (g overloadedGate) meet(hits []sim.Hit) (met []sim.Hit) {
	dice, late := rand.New(rand.NewPCG(1, 2)), map[int]time.Duration{}
	from := sim.Epoch.Add((sim.Onset + 5) * time.Second)
	for _, h := range hits {
		share, retries := g.static, false
		if classify.Path(h.Path) == classify.Dynamic {
			share, retries = g.dynamic, !h.Abusive
		}
		for h.Gate, h.Time = schemas.GateAllowed, h.Time.Add(late[h.Who]); ; h.Time = h.Time.Add(time.Second) {
			if h.Time.Before(from) || h.Time.Sub(from) > g.seconds*time.Second || dice.Float64() >= share {
				met = append(met, h)
				break
			}
			refused := h
			refused.Gate, refused.Refused, refused.Status, refused.ResponseBytes = g.outcome, true, http.StatusServiceUnavailable, 0
			if met = append(met, refused); !retries {
				break
			}
			late[h.Who] += time.Second
		}
	}
	slices.SortStableFunc(met, func(a, b sim.Hit) int { return a.Time.Compare(b.Time) })
	return met
}

func TestBeingTurnedAwayForTheOriginsSakeIsNoEvidence(t *testing.T) {
	cases := slices.Concat(surges.All, attacks.All)
	for name, test := range map[string]struct {
		story string
		gate  overloadedGate
	}{
		"fans retry at an open circuit": {"ticket-sale", overloadedGate{schemas.GateCircuitOpen, 1, 1, 90}},
		"their assets are shed":         {"ticket-sale", overloadedGate{schemas.GateShed, 0, 0.95, 400}},
		"apps retry beside a flood":     {"spray-flood", overloadedGate{schemas.GateShed, 0.8, 0.8, 600}},
	} {
		t.Run(name, func(t *testing.T) {
			c := cases[slices.IndexFunc(cases, func(c sim.Case) bool { return c.Name == test.story })]
			tr := newTrial().feed(test.gate.meet(c.Hits(1))).finish()
			tr.expect(t, "an honest client", honest, schemas.Allow, schemas.Allow)
			if slices.ContainsFunc(tr.hits, func(h sim.Hit) bool { return h.Abusive }) && tr.stopped() < 0.5 {
				t.Errorf("only %.2f of the flood was stopped", tr.stopped())
			}
		})
	}
}
