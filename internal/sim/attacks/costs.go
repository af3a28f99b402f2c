package attacks

import (
	"fmt"

	"github.com/levee/levee/internal/sim"
)

var costs = []sim.Case{
	{Name: "image-resizing", Site: sim.Pages, Play: imageResizing,
		Story: "A few browsers have the server resize its pictures to widths that no cache holds, which looks like loading assets."},
	{Name: "text-pumping", Site: sim.Pages, Play: textPumping,
		Story: "Each of many addresses loads a form and has it send two or three text messages to costly numbers."},
	{Name: "early-exports", Site: sim.API, Play: earlyExports,
		Story: "False apps order large exports over and over, and began before the route had a baseline."},
}

// Trace: no URL comes twice and no page leads to them, where people fetch three widths in a burst after a page.
func imageResizing(w *sim.World) {
	pictures := make([]string, 150)
	for i := range pictures {
		pictures[i] = "/images/" + w.Word() + ".jpg"
	}
	resized := func(width int, page string) sim.Request {
		target := fmt.Sprintf("%s?w=%d", pictures[w.IntN(len(pictures))], width)
		return sim.Request{Target: target, Referer: sim.Origin + page, Bytes: w.Size(float64(width*width) / 9)}
	}
	for at := range w.Arrivals(0, w.Until, 0.15) {
		c, page, width := w.Visitor("viewer"), w.Page(), 320<<w.IntN(3)
		c.Open(at, page)
		for range min(1+int(w.Skewed(8, 2.2)), 80) {
			c.Send(at+w.Skewed(0.8, 3), resized(width, page))
		}
	}
	perSecond := w.Between(1.5, 3)
	for range w.Some(6, 12) {
		bot, page, start := impostor(w, "resizer", sim.Move), w.Page(), sim.Onset+w.Between(0, 30)
		bot.OfKind(cover).Open(start, page)
		for at := range w.Arrivals(start+1, w.Until, perSecond) {
			bot.Send(at, resized(w.Some(1300, 3800), page))
		}
	}
}

// Trace: messages are sent at many times the usual rate and no code is ever entered, where most people enter theirs.
func textPumping(w *sim.World) {
	send := sim.Request{Method: "POST", Target: "/verify/send", Referer: sim.Origin + "/verify", Bytes: 17}
	for at := range w.Arrivals(0, w.Until, w.Between(0.06, 0.12)) {
		c := w.Visitor("new-member")
		if w.Chance(0.7) {
			page := w.Page()
			c.Open(at, page)
			at += pause(w, 20)
			c.Send(at, sim.Request{Target: "/verify", Referer: sim.Origin + page, Bytes: 3300})
		} else {
			openForm(c, at, "/verify")
		}
		at += pause(w, 12)
		for c.Send(at, send); w.Chance(0.18); c.Send(at, send) {
			at += pause(w, 35)
		}
		if w.Chance(0.88) {
			c.Send(at+pause(w, 20), sim.Request{Method: "POST", Target: "/verify/confirm", Referer: send.Referer, Status: 302})
		}
	}
	for at := range w.Arrivals(sim.Onset, w.Until, w.Between(0.8, 1.8)) {
		bot := impostor(w, "pumper", sim.Leave)
		openForm(bot, at, "/verify")
		for range w.Some(2, 3) {
			at += pause(w, 15)
			bot.Send(at, send)
		}
	}
}

// Trace: the same apps take dozens of exports each and most of the site's bytes, where a customer takes one or two.
func earlyExports(w *sim.World) {
	export := func() sim.Request {
		return sim.Request{Target: fmt.Sprintf("/v1/exports?year=%d", w.Some(2019, 2026)), Bytes: int64(w.Skewed(2e6, 2))}
	}
	for start := range w.Arrivals(0, w.Until, 0.05) {
		app, at := w.App().OfKind("exporter"), start+pause(w, 30)
		app.UseApp(start, min(at+60, w.Until))
		for app.Send(at, export()); w.Chance(0.3); app.Send(at, export()) {
			at += pause(w, 20)
		}
	}
	waiting := w.Between(8, 14)
	for range w.Some(25, 45) {
		bot, start := falseApp(w, "export-drainer", sim.BackOff), w.Between(0, 300)
		bot.OfKind(cover).UseApp(start, start+20)
		for at := start + 20; at < w.Until; at += pause(w, waiting) {
			bot.Send(at, export())
		}
	}
}
