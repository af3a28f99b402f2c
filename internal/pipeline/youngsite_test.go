package pipeline

import (
	"math"
	"testing"
	"time"

	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/internal/sim/catalog"
	"github.com/levee/levee/schemas"
)

// onYoungSites replays three minutes of a case on a site that was first heard of so many seconds before its onset,
// with the onset at various seconds of the clock's minute.
func onYoungSites(t *testing.T, name string, age float64, check func(t *testing.T, tr *trial)) {
	t.Helper()
	cases, err := catalog.Choose([]string{name})
	if err != nil {
		t.Fatal(err)
	}
	onset := sim.Epoch.Add(sim.Onset * time.Second)
	_, hits := splitAt(cases[0].Hits(7), onset.Add(-time.Duration(age)*time.Second))
	hits, _ = splitAt(hits, onset.Add(3*time.Minute))
	const step = 6 * time.Second
	for shift := time.Duration(0); shift < time.Minute; shift += step {
		t.Run(name+"/"+shift.String(), func(t *testing.T) { check(t, newTrial().feed(hits).finish()) })
		for i := range hits {
			hits[i].Time = hits[i].Time.Add(step)
		}
	}
}

func TestAYoungSiteDoesNotLearnAnAttacksOnsetAsUsual(t *testing.T) {
	t.Parallel()
	for name, age := range map[string]float64{"missing-page-flood": 40, "reloads-in-a-crowd": 100} {
		onYoungSites(t, name, age, func(t *testing.T, tr *trial) {
			if got := tr.stopped(); math.IsNaN(got) || got < 0.6 {
				t.Errorf("stopped %.2f of the attack", got)
			}
		})
	}
}

func TestAYoungSiteSparesItsCrowds(t *testing.T) {
	t.Parallel()
	for name, age := range map[string]float64{"thundering-herd": 40, "reloads-in-a-crowd": 10} {
		onYoungSites(t, name, age, func(t *testing.T, tr *trial) { tr.expect(t, "the crowd", honest, schemas.Allow, schemas.Limit) })
	}
}
