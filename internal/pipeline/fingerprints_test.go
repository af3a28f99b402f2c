package pipeline

import (
	"testing"

	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/schemas"
)

// onHotPage is a botnet of one-use addresses, under many browsers' agents, on the page that strangers ask for most.
func onHotPage(w *sim.World) {
	for at := range w.Arrivals(sim.Onset, sim.Onset+120, 20) {
		w.Bot().Send(at, sim.Request{Target: w.HotPage(), Bytes: w.PageSize(w.HotPage())})
	}
}

func TestARareFingerprintTellsABotnetFromThePagesReaders(t *testing.T) {
	without := replay(world(1, sim.Readers, onHotPage))
	w := world(1, sim.Readers, onHotPage)
	w.Rewrite(func(_ float64, h *sim.Hit) bool {
		if h.TLSFingerprint = sim.FingerprintOf(h.Agent); h.Abusive {
			h.TLSFingerprint = sim.FingerprintOf("a script")
		}
		return true
	})
	with := replay(w)
	with.expect(t, "readers", honest, schemas.Allow, schemas.Allow)
	if with.stopped() < 0.95 || with.stopped() <= without.stopped() {
		t.Errorf("%.2f is stopped with fingerprints, and %.2f without", with.stopped(), without.stopped())
	}
}
