package surges

import (
	"fmt"

	"github.com/levee/levee/internal/sim"
)

// Each of these keeps at one route, as an attack on it would.
var pastimes = []sim.Case{
	{Name: "photo-flicking", Site: sim.Pages, Play: photoFlicking,
		Story: "Wedding guests flick through an album with the arrow key, and each picture has a signed address or none of an asset's."},
	{Name: "map-and-webcams", Site: sim.Pages, Play: mapAndWebcams,
		Story: "During a flood people pan a map that is drawn on demand, and leave pages open that fetch gauges and cameras on a timer."},
	{Name: "results-night", Site: sim.Pages, Play: resultsNight,
		Story: "People press a page's own refresh button, which adds the time to its address, while others page through the full list."},
	{Name: "course-downloads", Site: sim.Pages, Play: courseDownloads,
		Story: "A class behind one address fetches the same large handout, and build machines the same archive for every job."},
	{Name: "new-translator", Site: sim.BarePages, Play: newTranslator,
		Story: "A new tool answers each pause in typing with the whole text so far, and its users do nothing else."},
}

func photoFlicking(w *sim.World) {
	const album = "/albums/wedding"
	guest := audience(w, "guest")
	for at := range w.Arrivals(sim.Onset, sim.End-200, 0.15) {
		c, signed, pace := guest(), w.Chance(0.5), max(w.Skewed(3, 1.6), 1)
		c.Open(at, album)
		for photo := range min(int(w.Skewed(40, 2)), 200) {
			target := fmt.Sprintf("/photos/%d/full", 5000+photo)
			if signed {
				target = fmt.Sprintf("/photos/%d.jpg?signature=%s", 5000+photo, w.Token())
			}
			if at += w.Skewed(pace, 1.8); w.Chance(0.04) {
				at += w.Skewed(15, 2)
			}
			c.Send(at, sim.Get(album, target, 200, w.Size(600_000)))
		}
	}
}

func mapAndWebcams(w *sim.World) {
	const page = "/river"
	resident := audience(w, "resident")
	for at := range w.Arrivals(sim.Onset, sim.End-200, 0.12) {
		c, until := resident(), at+w.Skewed(150, 2)
		c.Open(at, page)
		if w.Chance(0.5) {
			target := w.Pick("/wms?bbox=", "/map/render.png?bbox=")
			for pace := max(w.Skewed(5, 1.6), 2); at < until; at += w.Skewed(pace, 2) {
				for range w.Some(3, 12) {
					c.Send(at+0.6*w.Float64(), sim.Get(page, target+w.Token(), 200, w.Size(30_000)))
				}
			}
			continue
		}
		target, period := w.Pick("/gauges?_=", "/cameras/bridge.jpg?t="), float64(w.Some(1, 3))
		for ; at < until; at += period + w.Skewed(0.15, 2) { // The timer is set once the answer has come.
			c.Send(at, sim.Get(page, target+w.Token(), 200, w.Size(40_000)))
		}
	}
}

func resultsNight(w *sim.World) {
	voter, page := audience(w, "voter"), w.HotPage()
	for at := range w.Arrivals(sim.Onset, sim.End-100, w.Between(0.8, 1.5)) {
		c, pages, bytes := voter(), w.Chance(0.2), w.PageSize(page)
		c.Open(at, page)
		pace := max(w.Skewed(25, 2), 5)
		for turn := range min(int(w.Skewed(3, 2.5)), 28) {
			if at += w.Skewed(pace, 1.8); pages {
				c.Send(at, sim.Get(page, fmt.Sprintf("/search?q=results&page=%d", turn+1), 200, w.Size(14_000)))
				continue
			}
			if w.Chance(pace / 30) { // Another count has come in.
				bytes += int64(w.Some(20, 200))
			}
			c.Send(at, sim.Get(page, fmt.Sprintf("%s?t=%d", page, int(1000*at)), 200, bytes))
		}
	}
}

func courseDownloads(w *sim.World) {
	const course = "/courses/statistics"
	room, agent := w.Address(), w.CommonBrowser()
	for range w.Some(60, 120) {
		c, at := w.Person().As(agent).OfKind("student"), sim.Onset+w.Skewed(60, 2)
		c.Addr = room
		c.Send(at, sim.Request{Target: course, Bytes: 16_000})
		c.LoadAssets(at, course)
		c.Send(at+w.Skewed(8, 2), sim.Get(course, "/download?file=12", 200, 9_000_000))
	}
	gateway := pool(w, 1, 3)
	for at := range w.Arrivals(sim.Onset, sim.End, 0.35) {
		c := w.Person().As("curl/8.9.1").OfKind("build-job")
		c.Addr = gateway()
		c.Send(at, sim.Request{Target: "/releases/latest", Status: 302})
		c.Send(at+0.2, sim.Request{Target: "/releases/tool-4.2.tar.gz", Bytes: 24_000_000})
		c.Send(at+2, sim.Request{Target: "/releases/tool-4.2.sha256", Bytes: 65})
	}
}

func newTranslator(w *sim.World) {
	const tool = "/translate"
	writer := audience(w, "writer")
	for at := range w.Arrivals(sim.Onset, sim.End-200, 0.15) {
		c, pace := writer(), max(w.Skewed(2.5, 1.5), 1)
		c.Open(at, tool)
		for words := range min(int(w.Skewed(35, 2.2)), 250) {
			if at += w.Skewed(pace, 1.8); w.Chance(0.08) {
				at += w.Skewed(12, 2)
			}
			c.Send(at, sim.Get(tool, "/translate/text?q="+w.Token(), 200, 300+12*int64(words)))
		}
	}
}
