package surges

import (
	"fmt"

	"github.com/levee/levee/internal/sim"
)

var mishaps = []sim.Case{
	{Name: "broken-deploy", Site: sim.Pages, Play: brokenDeploy,
		Story: "For a few minutes pages name scripts and styles that do not exist, and people reload to mend the look."},
	{Name: "site-migration", Site: sim.Pages, Play: siteMigration,
		Story: "A site moves without redirects, so searchers, crawlers and the owner's link checker each ask for different pages that are gone."},
}

func brokenDeploy(w *sim.World) {
	mended := sim.Onset + w.Between(180, 360)
	bundles := make([]string, w.Some(6, 14))
	for i := range bundles {
		bundles[i] = fmt.Sprintf("/static/%s.%s%s", w.Word(), w.Token()[:8], w.Pick(".js", ".js", ".css"))
	}
	view := func(c sim.Client, at float64, page string) {
		if at >= mended {
			c.Open(at, page)
			return
		}
		c.Fetch(at, page, "")
		for _, bundle := range bundles {
			c.Send(at+w.Between(0.1, 0.6), sim.Get(page, bundle, 404, 153))
		}
	}
	visitor := audience(w, "visitor")
	for at := range w.Arrivals(sim.Onset, mended, w.Between(0.8, 1.6)) {
		c, page := visitor(), w.Page()
		if w.Chance(0.3) {
			c.Kind = "regular"
			c.Open(w.Between(300, sim.Onset-5), w.Page())
		}
		for range 1 + min(int(w.Skewed(1.5, 2.2)), 12) {
			view(c, at, page)
			if at >= mended {
				break
			}
			if at += w.Skewed(6, 2); w.Chance(0.25) {
				page = w.Page()
			}
		}
	}
	developer := w.Person().OfKind("developer")
	for at := range w.Beats(sim.Onset+20, mended+20, 10, 0.8) {
		view(developer, at, "/")
	}
}

func siteMigration(w *sim.World) {
	gone := make([]string, w.Some(1500, 4000))
	for i := range gone {
		gone[i] = w.Pick(fmt.Sprintf("/%d/%02d/%s-%s.html", w.Some(2012, 2025), w.Some(1, 12), w.Word(), w.Word()),
			"/wiki/"+w.Word(), "/category/"+w.Word()+"/"+w.Word(), "/"+w.Word()+".php")
	}
	old := func() string { return gone[w.IntN(1+w.IntN(len(gone)))] }
	searcher := audience(w, "searcher")
	for at := range w.Arrivals(sim.Onset, sim.End, w.Between(1, 2.5)) {
		c, referer := searcher(), w.Pick("https://search.example/", "https://search.example/", "https://forum.example/", "")
		// The server's own error page has no assets. People go back and try the next result.
		for again := true; again; again = w.Chance(0.35) {
			c.Send(at, sim.Request{Target: old(), Referer: referer, Status: 404, Bytes: 153})
			at += w.Skewed(7, 2)
		}
		if w.Chance(0.35) {
			c.Open(at, "/")
			c.Send(at+w.Skewed(10, 2), sim.Get("/", "/search?q="+w.Word(), 200, w.Size(14_000)))
		}
	}
	for range w.Some(3, 6) {
		c, at := w.Person().OfKind("restored-tabs"), w.Between(sim.Onset, sim.End-60)
		for range w.Some(3, 8) {
			c.Send(at+2*w.Float64(), sim.Request{Target: old(), Status: 404, Bytes: 153})
		}
		c.Open(at+w.Skewed(20, 1.5), "/")
	}
	crawler, host := w.Person().OfKind("recrawler").As("Mozilla/5.0 (compatible; Seekbot/3.0; +https://seekbot.example/bot)"), pool(w, 1, 12)
	crawler.Addr = host()
	crawler.Send(sim.Onset, sim.Request{Target: "/robots.txt", Bytes: 120})
	for at := range w.Beats(sim.Onset+1, sim.End, w.Between(2, 5), 0.5) {
		if crawler.Addr = host(); w.Chance(0.6) {
			crawler.Send(at, sim.Request{Target: old(), Status: 404, Bytes: 153})
		} else {
			page := w.Page()
			crawler.Fetch(at, page, "")
		}
	}
	checker, at := w.Person().OfKind("link-checker").As("LinkChecker/10.5 (+https://linkchecker.example/)"), float64(sim.Onset+120)
	pages := w.AllPages()
	for _, page := range pages[:min(len(pages), 400)] {
		at += w.Between(0.4, 1.2)
		checker.Send(at, sim.Get("/", page, 200, w.PageSize(page)))
		if w.Chance(0.3) {
			checker.Send(at+0.3, sim.Get(page, old(), 404, 153))
		}
	}
}
