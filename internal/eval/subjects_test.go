package eval

import (
	"slices"
	"testing"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/internal/sim/catalog"
)

// Campaigns are off, so that what is judged of one subject at a time has to do it all.
func TestOneSubjectAtATime(t *testing.T) {
	settings := config.Default()
	settings.Detectors.Campaign.Mode = config.Off
	cases, err := catalog.Choose([]string{"all", "heldout"})
	if err != nil {
		t.Fatal(err)
	}
	// The least percentage stopped, which is 0 for a surge.
	for name, least := range map[string]float64{
		"exam-hall": 0, "search-as-you-type": 0, "calendar-sync": 0, "site-migration": 0, "comic-binge": 0, "cold-ci-fleet": 0,
		"month-end-exports": 0, "ticket-sale": 0, "power-returns": 0, "photo-flicking": 0, "map-and-webcams": 0, "course-downloads": 0,
		"long-album":   0,
		"false-office": 90, "image-resizing": 80, "injection-probes": 70, "early-exports": 70, "offer-storm": 70,
		"download-drain": 85, "visitor-cache-busting": 70, "id-walk": 90,
		"cold-builds": 0, "impatient-apps": 0, "skimmed-gallery": 0, "bulk-queries": 0, "cancelled-requests": 70, "contact-harvest": 70, "costly-queries": 70,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			i := slices.IndexFunc(cases, func(c sim.Case) bool { return c.Name == name })
			if i < 0 {
				t.Fatal("no case has this name")
			}
			score, err := Open(name, settings, cases[i].Hits(1))
			if err != nil {
				t.Fatal(err)
			}
			if score.Stopped() < least || len(score.Harmed) > 0 {
				t.Errorf("stopped %.1f%%, want %g%%, and hit %d honest clients", score.Stopped(), least, len(score.Harmed))
			}
		})
	}
}

func TestPlainFloodIsStoppedWhateverItsAnswer(t *testing.T) {
	for _, method := range []string{"GET", "HEAD", "POST"} {
		for _, status := range []int{301, 302, 400, 403, 404, 405, 499, 500, 503} {
			// With no background nothing is learned, so direct evidence has to do it.
			flood := sim.Case{Name: "flood", Alone: true, Play: func(w *sim.World) {
				c := w.Bot().As("curl/8.5.0")
				for at := range w.Beats(sim.Onset, sim.Onset+120, 0.05, 0.2) {
					c.Send(at, sim.Request{Method: method, Target: "/report", Status: status, Bytes: 150})
				}
			}}
			score, err := Open(flood.Name, config.Default(), flood.Hits(1))
			if err != nil {
				t.Fatal(err)
			}
			if score.Stopped() < 50 {
				t.Errorf("%s answered %d: stopped %.1f%%, want 50%%", method, status, score.Stopped())
			}
		}
	}
}

// On these seeds several devices at one address are refused in the same seconds.
func TestAFormThatBalksExcusesItsRefusals(t *testing.T) {
	for name, seed := range map[string]uint64{"power-returns": 3, "television-pairing": 1} {
		cases, err := catalog.Choose([]string{name})
		if err != nil {
			t.Fatal(err)
		}
		score, err := Open(name, config.Default(), cases[0].Hits(seed))
		if err != nil {
			t.Fatal(err)
		}
		if len(score.Harmed) > 0 {
			t.Errorf("%s: %d honest clients were hit", name, len(score.Harmed))
		}
	}
}

// A few devices at one address are too few to show that a form balks.
func TestAFewRefusedDevicesAreNotChallenged(t *testing.T) {
	for name, refused := range map[string]struct {
		devices, status int
		period, seconds float64
	}{"one waits to be paired": {1, 400, 5, 600}, "seven start with wrong clocks": {7, 401, 4, 8}} {
		hits := sim.Case{Site: sim.API, Play: func(w *sim.World) {
			c := w.App()
			for range refused.devices {
				for at := range w.Beats(sim.Onset, sim.Onset+refused.seconds, refused.period, 0.02) {
					c.Send(at, sim.Request{Method: "POST", Target: "/oauth/token", Status: refused.status, Bytes: 33})
				}
			}
			c.Send(sim.Onset+refused.seconds+2, sim.Request{Method: "POST", Target: "/oauth/token", Bytes: 900})
		}}.Hits(1)
		score, err := Open(name, config.Default(), hits)
		if err != nil {
			t.Fatal(err)
		}
		if score.Honest.Challenged > 0 {
			t.Errorf("%s: %+v", name, score.Rules)
		}
	}
}
