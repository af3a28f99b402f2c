package attacks

import (
	"fmt"

	"github.com/levee/levee/internal/sim"
)

var probing = []sim.Case{
	{Name: "thin-scan", Site: sim.BarePages, Play: thinScan,
		Story: "A search for forgotten files gives each address one real page and then two or three names to try."},
	{Name: "injection-probes", Site: sim.BarePages, Play: injectionProbes,
		Story: "A few addresses that have browsed the site read its database a bit at a time, through a flaw in the search."},
}

// Trace: strangers ask for backups and settings that no page links to, and no name is asked for twice.
func thinScan(w *sim.World) {
	for at := range w.Arrivals(sim.Onset, w.Until, w.Between(1, 2.5)) {
		bot, page := impostor(w, "scanner", sim.Leave), w.Page()
		bot.OfKind(cover).Fetch(at, page, "https://search.example/")
		for range w.Some(2, 3) {
			at += pause(w, 7)
			name := w.Pick("/", "/", "/old/", "/backup/", "/config/") + w.Word() + w.Pick(".sql", ".zip", ".bak", ".env", ".php", "/.git/HEAD")
			bot.Send(at, sim.Request{Target: name, Referer: sim.Origin + page, Status: 404, Bytes: 153})
		}
	}
}

// Trace: hundreds of long queries that differ in a number or two, whose answers come in just two sizes.
func injectionProbes(w *sim.World) {
	searchers(w)
	word, found, typing := w.Word(), w.Size(14_000), w.Between(2.5, 4.5)
	for range w.Some(4, 7) {
		bot, page := impostor(w, "injector", sim.Solve|sim.Move), w.Page()
		bot.OfKind(cover).Open(w.Between(sim.Onset-300, sim.Onset-130), page)
		for at, bit := sim.Onset+w.Between(0, 30), 0; at < w.Until; at, bit = at+pause(w, typing), bit+1 {
			r := search(w, fmt.Sprintf("%s%%27+and+ascii(substr(secret,%d,1))%%26%d--", word, 1+bit/7, 1<<(bit%7)), page)
			if r.Bytes = found; w.Chance(0.5) {
				r.Bytes = 2900
			}
			if w.Chance(0.03) {
				r.Status, r.Bytes = 500, 177
			}
			bot.Send(at, r)
		}
	}
}
