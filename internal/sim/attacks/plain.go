package attacks

import (
	"fmt"

	"github.com/levee/levee/internal/sim"
)

var plain = []sim.Case{
	{Name: "head-flood", Site: sim.Pages, Play: botnet{200, 0.3, browsers, headOfPage}.play,
		Story: "A botnet keeps asking for the head of one page."},
	{Name: "post-flood", Site: sim.BarePages, Play: botnet{200, 0.3, browsers, postToForm}.play,
		Story: "A botnet keeps posting to a form with a short answer."},
	{Name: "asset-flood", Site: sim.Pages, Play: botnet{200, 0.3, browsers, oneAsset}.play,
		Story: "A botnet keeps fetching one script, as if a page had asked for it."},
	{Name: "download-flood", Site: sim.BarePages, Play: botnet{100, 0.1, browsers, largeFile}.play,
		Story: "A botnet downloads one large file over and over."},
	{Name: "missing-page-flood", Site: sim.Pages, Play: botnet{200, 0.5, browsers, answering(404)}.play,
		Story: "A botnet hammers a page that does not exist."},
	{Name: "error-flood", Site: sim.API, Play: botnet{200, 0.5, library, answering(500)}.play,
		Story: "A botnet hammers a route that it has found to crash."},
	{Name: "redirect-flood", Site: sim.BarePages, Play: botnet{200, 0.3, browsers, answering(302)}.play,
		Story: "A botnet hammers a route that redirects, and never follows."},
	{Name: "random-paths", Site: sim.BarePages, Play: botnet{600, 0.05, browsers, randomPath}.play,
		Story: "A botnet makes up paths, with a forged referer, so that no cache can answer."},
	{Name: "library-crawl", Site: sim.Pages, Play: botnet{600, 0.05, library, anyPage}.play,
		Story: "A botnet copies the site slowly under the name of an HTTP library."},
	{Name: "query-flood", Site: sim.Signalling, Play: botnet{200, 0.3, apps, randomQuery}.play,
		Story: "False apps send made-up queries to a route that has no baseline."},
	{Name: "spray-flood", Site: sim.API, Play: botnet{60, 0.8, apps, anyCall}.play,
		Story: "False apps call the whole API at random, without a pause."},
	{Name: "reloads-in-a-crowd", Site: sim.BarePages, Play: amidACrowd(botnet{60, 0.4, browsers, sharedPage}),
		Story: "A botnet reloads a viral article, with the same referer as the crowd, some of whom reload it too."},
	{Name: "scrapers-in-a-crowd", Site: sim.Pages, Play: amidACrowd(botnet{80, 0.2, browsers, linkedArticle}),
		Story: "A botnet copies the articles while a crowd reads them, a third of it with warm caches."},
	{Name: "flood-among-pollers", Site: sim.API, Play: floodAmongPollers,
		Story: "False apps hammer a route that hundreds of new widgets poll."},
	{Name: "bare-residential", Site: sim.BarePages, Play: sim.Residential,
		Story: "A crawl of a costly route never uses an address twice, on a site whose log has no assets."},
}

// botnet is senders that each repeat one kind of request for five minutes, with no disguise but their agent.
type botnet struct {
	size          int
	eachPerSecond float64
	agent         func(*sim.World) string
	request       func(*sim.World) sim.Request
}

func (b botnet) play(w *sim.World) {
	for range b.size {
		bot := w.Bot().As(b.agent(w))
		for at := range w.Arrivals(sim.Onset, sim.Onset+300, b.eachPerSecond) {
			bot.Send(at, b.request(w))
		}
	}
}

// amidACrowd hides a botnet among people whose requests look the same one by one.
func amidACrowd(b botnet) func(*sim.World) {
	return func(w *sim.World) {
		for at := range w.Arrivals(sim.Onset-30, sim.Onset+300, w.Between(3, 6)) {
			c := w.Visitor("crowd")
			if c.Send(at, sharedPage(w)); w.Chance(0.7) {
				c.LoadAssets(at, w.HotPage())
			}
			for w.Chance(0.45) {
				at += pause(w, 12)
				if w.Chance(0.6) {
					c.Send(at, sharedPage(w))
				} else {
					c.Send(at, linkedArticle(w))
				}
			}
		}
		b.play(w)
	}
}

func floodAmongPollers(w *sim.World) {
	scores := func(w *sim.World) sim.Request { return sim.Request{Target: "/v1/scores", Bytes: w.Size(3000)} }
	for range w.Some(200, 300) {
		widget := w.App().OfKind("widget")
		for at := range w.Beats(sim.Onset-w.Between(0, 60), sim.Onset+300, 10, 0.05) {
			widget.Send(at, scores(w))
		}
	}
	botnet{60, 0.6, apps, scores}.play(w)
}

func sharedPage(w *sim.World) sim.Request {
	return sim.Request{Target: w.HotPage(), Referer: socialSite, Bytes: w.PageSize(w.HotPage())}
}

func linkedArticle(w *sim.World) sim.Request {
	r := anyPage(w)
	r.Referer = sim.Origin + w.HotPage()
	return r
}

func anyCall(w *sim.World) sim.Request {
	id := fmt.Sprint(w.IntN(9000))
	target := w.Pick("/v1/products/"+id, "/v1/orders/"+id, "/v1/search?q="+w.Word(), "/v1/products?page="+id, "/v1/offers/today", "/v1/config")
	return sim.Request{Target: target, Bytes: w.Size(3000)}
}

func browsers(w *sim.World) string { return w.CommonBrowser() }
func library(*sim.World) string    { return "aiohttp/3.11.11" }
func apps(*sim.World) string       { return sim.AppAgent }

func headOfPage(w *sim.World) sim.Request { return sim.Request{Method: "HEAD", Target: w.HotPage()} }

func postToForm(*sim.World) sim.Request {
	return sim.Request{Method: "POST", Target: "/contact", Referer: sim.Origin + "/contact", Bytes: 60}
}

func oneAsset(*sim.World) sim.Request {
	return sim.Request{Target: "/static/app.js", Referer: sim.Origin + "/", Bytes: 400_000}
}

func largeFile(*sim.World) sim.Request {
	return sim.Request{Target: "/downloads/catalogue.pdf", Bytes: 40_000_000}
}

func answering(status int) func(*sim.World) sim.Request {
	return func(*sim.World) sim.Request {
		return sim.Request{Target: "/reports/latest", Status: status, Bytes: 160}
	}
}

func randomPath(w *sim.World) sim.Request {
	return sim.Request{Target: "/" + w.Word() + w.Word(), Referer: "https://search.example/", Status: 404, Bytes: 153}
}

func anyPage(w *sim.World) sim.Request {
	pages := w.AllPages()
	page := pages[w.IntN(len(pages))]
	return sim.Request{Target: page, Bytes: w.PageSize(page)}
}

func randomQuery(w *sim.World) sim.Request {
	return sim.Request{Target: fmt.Sprintf("/directory?q=%s", w.Word()), Bytes: w.Size(4000)}
}
