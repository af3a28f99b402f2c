package attacks

import (
	"fmt"
	"slices"

	"github.com/levee/levee/internal/sim"
)

var scraping = []sim.Case{
	{Name: "relay-scraper", Site: sim.Pages, Play: relayScraper,
		Story: "Scripted browsers copy the site with its assets, and take a new IPv6 network every few dozen pages."},
	{Name: "page-watchers", Site: sim.Pages, Play: pageWatchers,
		Story: "From the start, headless browsers that solve every puzzle go round a handful of pages at a reader's pace."},
	{Name: "false-crawler", Site: sim.Pages, Play: falseCrawler,
		Story: "Rented servers under Googlebot's name page ever faster through the search's results."},
	{Name: "crawl-in-a-crowd", Site: sim.BarePages, Play: crawlInACrowd,
		Story: "While an article goes viral, a growing crawl uses each address once or twice and forges its referers."},
	{Name: "profile-harvest", Site: sim.API, Play: profileHarvest,
		Story: "Signed-in apps with a history share out the customers' ids and copy every profile, with hardly an error."},
}

// Trace: each visit is long and quick, begins as another ends, and takes up the sorted list of pages where that one stopped.
func relayScraper(w *sim.World) {
	pages := w.AllPages()
	slices.Sort(pages)
	lanes, reading := w.Some(6, 10), w.Between(2.5, 4.5)
	for lane := range lanes {
		next := lane * len(pages) / lanes
		for at := sim.Onset + w.Between(0, 20); at < w.Until; {
			b, referer := newBrowser(w, impostor(w, "scraper", sim.Move)), "https://search.example/"
			b.Addr = w.Address6()
			for range w.Some(15, 35) {
				page := pages[next%len(pages)]
				b.view(at, page, referer)
				at, next, referer = at+pause(w, reading), next+1, sim.Origin+page
			}
		}
	}
}

// Trace: dozens of visitors go round the same few pages in the same order, and none ever leaves.
func pageWatchers(w *sim.World) {
	pages := w.AllPages()
	w.Shuffle(len(pages), func(i, j int) { pages[i], pages[j] = pages[j], pages[i] })
	watched := pages[:min(w.Some(4, 6), len(pages))]
	reading := w.Between(14, 24)
	for range w.Some(50, 80) {
		b, referer := newBrowser(w, impostor(w, "watcher", sim.Solve)), ""
		for at, turn := w.Between(30, 240), 0; at < w.Until; at, turn = at+pause(w, reading), turn+1 {
			page := watched[turn%len(watched)]
			b.view(at, page, referer)
			referer = sim.Origin + page
		}
	}
}

// Trace: the addresses are not Google's, and they ask for deep pages of results that nobody else reaches.
func falseCrawler(w *sim.World) {
	searchers(w)
	servers := make([]sim.Client, w.Some(30, 60))
	for i := range servers {
		servers[i] = w.Bot().OfKind("false-crawler").As("Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)")
		servers[i].OnStop = sim.BackOff
		servers[i].OfKind(cover).Send(sim.Onset+w.Between(0, 20), sim.Request{Target: "/robots.txt", Bytes: 120})
	}
	query, page := w.Word(), 0
	for at := range ramp(w, sim.Onset+20, w.Until, w.Between(8, 14)) {
		if page++; w.Chance(0.02) {
			query, page = w.Word(), 1
		}
		servers[w.IntN(len(servers))].Send(at, sim.Request{Target: fmt.Sprintf("/search?q=%s&page=%d", query, page), Bytes: w.Size(14_000)})
	}
}

// Trace: strangers arrive with a referer from the site that they never fetched, and ask for all pages evenly.
func crawlInACrowd(w *sim.World) {
	crowd(w, sim.Onset-30, w.Between(4, 7))
	pages := w.AllPages()
	for at := range ramp(w, sim.Onset, w.Until, w.Between(14, 22)) {
		bot := impostor(w, "crawler-proxy", sim.Leave)
		for range w.Some(1, 2) {
			page := pages[w.IntN(len(pages))]
			bot.Fetch(at, page, sim.Origin+w.Page())
			at += pause(w, 10)
		}
	}
}

// Trace: each app's ids rise one by one and never stop coming, where people look up a few that lie far apart.
func profileHarvest(w *sim.World) {
	profile := func(id int) sim.Request {
		if w.Chance(0.02) {
			return sim.Request{Target: fmt.Sprintf("/v1/users/%d", id), Status: 404, Bytes: 30}
		}
		return sim.Request{Target: fmt.Sprintf("/v1/users/%d", id), Bytes: w.Size(1100)}
	}
	for start := range w.Arrivals(0, w.Until, 0.12) {
		app, end := w.App(), start+w.Skewed(150, 2)
		app.UseApp(start, min(end, w.Until))
		for at := range w.Arrivals(start+10, end, min(w.Skewed(0.025, 2), 0.2)) {
			app.Send(at, profile(w.IntN(900_000)))
		}
	}
	first, reading := w.Some(100_000, 500_000), w.Between(3, 5)
	for share := range w.Some(20, 35) {
		bot, id := falseApp(w, "harvester", sim.BackOff), first+share*1000
		bot.OfKind(cover).UseApp(w.Between(sim.Onset-300, sim.Onset-130), w.Until)
		for at := sim.Onset + w.Between(0, 60); at < w.Until; at += pause(w, reading) {
			id++
			bot.Send(at, profile(id))
		}
	}
}
