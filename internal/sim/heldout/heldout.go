// Package heldout is a held-out test set: traffic that levee was not fitted to.
// Its score means something only while those who work on detection neither read the cases nor tune to them.
package heldout

import (
	"math"
	"slices"

	"github.com/levee/levee/internal/sim"
)

// All lists the attacks, and then the surges.
var All = slices.Concat(attacks, surges)

var (
	attacks = slices.Concat(pageAttacks, formAttacks, serviceAttacks)
	surges  = slices.Concat(pageSurges, formSurges, serviceSurges)
)

// disguised is an abuser under an agent that many honest people have.
func disguised(w *sim.World) sim.Client { return w.Bot().As(w.CommonBrowser()) }

// fading gives the arrivals of a crowd that peaks at the onset, and then halves at a steady pace.
func fading(w *sim.World, peakPerSecond, halfLife float64) []float64 {
	var times []float64
	for at := range w.Arrivals(sim.Onset, sim.End, peakPerSecond) {
		if since := at - sim.Onset; w.Chance(min(since/15, 1) * math.Exp2(-since/halfLife)) {
			times = append(times, at)
		}
	}
	return times
}

// regulars are the honest users of a route that the background lacks. They browse, and then use it.
func regulars(w *sim.World, perSecond float64, use func(person sim.Client, at float64)) {
	for at := range w.Arrivals(-200, sim.End, perSecond) {
		person := w.Visitor("regular")
		use(person, person.Browse(at)+w.Skewed(12, 2))
	}
}

// appRegulars are the same on the API.
func appRegulars(w *sim.World, perSecond float64, newApp func() sim.Client, use func(app sim.Client, at float64)) {
	for at := range w.Arrivals(-200, sim.End, perSecond) {
		app, stay := newApp(), 40+w.Skewed(90, 2)
		app.UseApp(at, at+stay)
		use(app, at+w.Between(15, stay))
	}
}
