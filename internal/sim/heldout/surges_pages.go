package heldout

import (
	"fmt"
	"net/netip"
	"strings"

	"github.com/levee/levee/internal/sim"
)

var pageSurges = []sim.Case{
	{Name: "code-on-screen", Site: sim.Pages, Play: codeOnScreen,
		Story: "A broadcast shows a QR code, and phones with few agents and no referer follow one redirect, many through carriers' gateways."},
	{Name: "embedded-chart", Site: sim.Pages, Play: embeddedChart,
		Story: "A newspaper embeds the site's chart, so thousands of strangers fetch one page with a query of their own and nothing else."},
	{Name: "strict-policy-reports", Site: sim.Pages, Play: strictPolicyReports,
		Story: "A new content policy makes every browser post several reports for each page, to a route that was never set up."},
	{Name: "sitemap-resubmitted", Site: sim.Pages, Play: sitemapResubmitted,
		Story: "The owner submits a new sitemap, and two search engines work through it under their own names."},
	{Name: "federated-boost", Site: sim.BarePages, Play: federatedBoost,
		Story: "Two boosts of a post make hundreds of social servers fetch it and its preview, and their readers follow."},
}

func codeOnScreen(w *sim.World) {
	gateways := make([]netip.Addr, w.Some(10, 25))
	for i := range gateways {
		gateways[i] = w.Address()
	}
	for _, at := range fading(w, w.Between(14, 22), w.Between(35, 55)) {
		phone := w.Visitor("viewer")
		for !strings.Contains(phone.Agent, "Mobile") {
			phone.Agent = w.CommonBrowser()
		}
		if w.Chance(0.3) {
			phone.Addr = gateways[w.IntN(len(gateways))]
		}
		phone.Send(at, sim.Request{Target: "/tv", Status: 302})
		if w.Chance(0.07) {
			phone.Send(at+1, sim.Request{Target: w.HotPage() + "?utm_source=tv", Status: 499})
			continue
		}
		phone.Open(at+0.3, w.HotPage()+"?utm_source=tv")
		if w.Chance(0.2) {
			phone.Fetch(at+w.Skewed(25, 2), w.Page(), sim.Origin+w.HotPage())
		}
	}
}

func embeddedChart(w *sim.World) {
	chart, size := "/embed/"+w.Word(), w.Size(30_000)
	load := func(person sim.Client, at float64, host string) {
		target := fmt.Sprintf("%s?width=%d&frame=%08x", chart, w.Some(320, 1200), w.Uint32())
		person.Send(at, sim.Request{Target: target, Referer: host, Bytes: size})
	}
	for at := range w.Arrivals(0, sim.End, 0.03) {
		load(w.Visitor("embed-reader"), at, "https://blog.example/")
	}
	for _, at := range fading(w, w.Between(7, 14), w.Between(400, 900)) {
		person := w.Visitor("embed-reader")
		load(person, at, "https://gazette.example/")
		if w.Chance(0.08) {
			load(person, at+w.Skewed(40, 2), "https://gazette.example/")
		}
		if w.Chance(0.03) {
			person.Land(at+w.Skewed(30, 2), w.HotPage(), sim.Origin+chart)
		}
	}
}

func strictPolicyReports(w *sim.World) {
	for at := range w.Arrivals(0, sim.End, w.Between(0.2, 0.5)) {
		w.Visitor("reader").Browse(at)
	}
	isPage := map[string]bool{}
	for _, page := range w.AllPages() {
		isPage[page] = true
	}
	blocked := w.Some(3, 7)
	w.Rewrite(func(at float64, hit *sim.Hit) bool {
		isBrowser := strings.HasPrefix(hit.Agent, "Mozilla/") && !strings.Contains(hit.Agent, "+http")
		if at >= sim.Onset && isBrowser && isPage[hit.Path] {
			for range blocked + w.IntN(3) {
				w.SenderOf(hit).Send(at+w.Between(0.2, 2), sim.Post(hit.Path, "/csp-report", 404, 153))
			}
		}
		return true
	})
}

func sitemapResubmitted(w *sim.World) {
	pages := w.AllPages()
	for _, name := range []string{"Findbot", "Indexly"} {
		crawler := w.Person().OfKind("crawler").As("Mozilla/5.0 (compatible; " + name + "/2.1; +https://" + strings.ToLower(name) + ".example/bot)")
		network, hosts, at := crawler.Addr.As4(), w.Some(3, 10), sim.Onset+w.Between(0, 120)
		crawler.Send(at, sim.Request{Target: "/robots.txt", Bytes: 120})
		crawler.Send(at+1, sim.Request{Target: "/sitemap.xml", Bytes: 52_000})
		gap := w.Between(1.2, 2.5)
		for _, i := range w.Perm(len(pages)) {
			at += gap * w.Between(0.6, 1.4)
			network[3] = byte(20 + w.IntN(hosts))
			crawler.Addr = netip.AddrFrom4(network)
			if w.Chance(0.35) {
				crawler.Send(at, sim.Request{Target: pages[i], Status: 304})
			} else {
				crawler.Send(at, sim.Request{Target: pages[i], Bytes: w.PageSize(pages[i])})
			}
		}
	}
}

func federatedBoost(w *sim.World) {
	page := w.HotPage()
	for _, boost := range []float64{sim.Onset, sim.Onset + w.Between(150, 350)} {
		for range w.Some(300, 700) {
			agent := fmt.Sprintf("http.rb/5.2.0 (Tootline/4.%d.%d; +https://%s.example/)", w.Some(1, 4), w.IntN(9), w.Word())
			server, at := w.Visitor("social-server").As(agent), boost+w.Between(0, 60)
			server.Send(at, sim.Request{Target: page, Bytes: w.PageSize(page)})
			server.Send(at+0.5, sim.Request{Target: "/oembed?format=json&url=" + page, Bytes: 640})
			if w.Chance(0.25) {
				server.Send(at+1, sim.Request{Target: w.Pick("/.well-known/nodeinfo", "/.well-known/webfinger?resource=acct:editor"), Status: 404, Bytes: 153})
			}
		}
		for at := range w.Arrivals(boost+20, boost+300, w.Between(0.7, 1.5)) {
			person := w.Visitor("follower")
			person.Open(at, page)
			if w.Chance(0.25) {
				person.Fetch(at+w.Skewed(60, 2), w.Page(), sim.Origin+page)
			}
		}
	}
}
