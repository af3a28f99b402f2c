package surges

import (
	"fmt"

	"github.com/levee/levee/internal/sim"
)

var media = []sim.Case{
	{Name: "resized-catalogue", Site: sim.Pages, Play: resizedCatalogue,
		Story: "Shoppers scroll an endless catalogue whose every picture is resized on demand, to a width that fits their screen."},
	{Name: "long-album", Site: sim.Pages, Play: longAlbum,
		Story: "Runners scroll one page of a race's pictures, which load row by row as they come into view, each under a signed address."},
	{Name: "live-stream", Site: sim.Pages, Play: liveStream,
		Story: "Players fetch one playlist and a new segment every few seconds, ask too early for some, and one embed has no page on the site."},
	{Name: "comic-binge", Site: sim.Pages, Play: comicBinge,
		Story: "New fans read a comic's archive in order, a page every few seconds, some on trains where the address keeps changing."},
}

func resizedCatalogue(w *sim.World) {
	const sale = "/sale"
	products := make([]string, w.Some(1500, 3000))
	for i := range products {
		products[i] = w.Token()[:12]
	}
	shopper, perScreen := audience(w, "shopper"), w.Some(16, 30)
	for at := range w.Arrivals(sim.Onset, sim.End-60, w.Between(0.2, 0.3)) {
		c, first := shopper(), w.IntN(4)*len(products)/4
		// The script asks for the tile's own width in device pixels, so few screens share a size.
		width := w.Some(160, 420) * w.Some(1, 3)
		picture := func(at float64, product string, width int) {
			r := sim.Get(sale, fmt.Sprintf("/media/resize/%s.jpg?w=%d&q=75&fm=webp", product, width), 200, w.Size(60*float64(width)))
			r.Took = w.Skewed(0.25, 2)
			c.Send(at, r)
		}
		screens, pace := 1+min(int(w.Skewed(3, 2.5)), 45), max(w.Skewed(6, 1.8), 1.5)
		if screens > 12 {
			c.Kind = "keen-shopper"
		}
		c.Open(at, sale)
		for screen := range screens {
			c.Send(at+0.5, sim.Get(sale, fmt.Sprintf("/sale/items?offset=%d", screen*perScreen), 200, w.Size(7000)))
			for tile := range perScreen {
				picture(at+0.7+w.Float64(), products[(first+screen*perScreen+tile)%len(products)], width)
			}
			if at += pace * w.Between(0.6, 1.6); w.Chance(0.15) { // A closer look.
				picture(at, products[(first+screen*perScreen)%len(products)], 3*width)
				at += w.Skewed(10, 2)
			}
		}
	}
}

func longAlbum(w *sim.World) {
	const album = "/races/marathon"
	runner := audience(w, "runner")
	for at := range w.Arrivals(sim.Onset, sim.End-300, 0.03) {
		c, perRow, pace := runner(), w.Some(2, 4), w.Between(0.8, 2)
		c.Open(at, album)
		for row := range w.Some(40, 250) {
			if at += w.Skewed(pace, 1.8); w.Chance(0.03) {
				at += w.Skewed(8, 2)
			}
			for place := range perRow {
				c.Send(at+0.1*w.Float64(), sim.Get(album, fmt.Sprintf("/thumbs/%d.jpg?signature=%s", row*perRow+place, w.Token()), 200, w.Size(35_000)))
			}
		}
	}
}

func liveStream(w *sim.World) {
	viewer, page, length := audience(w, "viewer"), w.HotPage(), float64(2*w.Some(1, 3))
	for range int(length * w.Between(18, 26)) {
		c, from, referer := viewer(), sim.Onset+w.Skewed(40, 2.5), sim.Origin+page
		switch draw := w.Float64(); {
		case draw < 0.2:
			c.Kind, c.OnStop, referer = "embedded-player", sim.BackOff, "https://partner.example/"
		case draw < 0.3:
			c.Open(from-20, page)
			c = beside(w, c, "television").As("AppleCoreMedia/1.0.0.22K160 (Apple TV; U; CPU OS 18_2 like Mac OS X; en_us)")
			referer = ""
		default:
			c.Open(from-3, page)
		}
		c.Send(from, sim.Request{Target: "/live/master.m3u8", Referer: referer, Bytes: 610})
		quality, early := w.Pick("360p", "720p", "1080p"), w.Skewed(0.02, 2.5)
		for at := range w.Beats(from, min(from+w.Skewed(500, 2), sim.End), length, 0.04) {
			if w.Chance(0.02) {
				quality = w.Pick("360p", "720p", "1080p")
			}
			c.Send(at, sim.Request{Target: "/live/" + quality + "/index.m3u8", Referer: referer, Bytes: 420})
			segment := fmt.Sprintf("/live/%s/%d.m4s", quality, int(at/length))
			if w.Chance(early) {
				c.Send(at+0.1, sim.Request{Target: segment, Referer: referer, Status: 404, Bytes: 153})
				at++
			}
			c.Send(at+0.3, sim.Request{Target: segment, Referer: referer, Bytes: w.Size(300_000 * length)})
		}
	}
}

func comicBinge(w *sim.World) {
	reader := audience(w, "binge-reader")
	for at := range w.Arrivals(sim.Onset, sim.End-200, w.Between(0.25, 0.5)) {
		c, from, pace := reader(), w.HotPage(), max(w.Skewed(9, 1.6), 3)
		travels := w.Chance(0.15)
		if travels {
			c.Kind = "commuter"
		}
		c.Land(at, from, "https://social.example/")
		for strip := range 1 + int(w.Skewed(35, 2.5)) {
			if at += w.Skewed(pace, 1.5); w.Chance(0.02) {
				at += w.Skewed(45, 2)
			}
			if at >= sim.End {
				break
			}
			if travels && w.Chance(0.04) {
				c.Addr = w.Address()
			}
			page := fmt.Sprintf("/comic/%d", strip+1)
			c.Send(at, sim.Get(from, page, 200, w.Size(8000)))
			c.Send(at+0.2, sim.Get(page, fmt.Sprintf("/media/strips/%d.png", strip+1), 200, w.Size(180_000)))
			from = page
		}
	}
}
