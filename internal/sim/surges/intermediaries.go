package surges

import "github.com/levee/levee/internal/sim"

var intermediaries = []sim.Case{
	{Name: "newsletter-scanners", Site: sim.Pages, Play: newsletterScanners,
		Story: "Mail filters that name a browser check each link of a newsletter for each recipient, and then the readers come."},
	{Name: "prefetch-and-relay", Site: sim.Pages, Play: prefetchAndRelay,
		Story: "An article tops the search results, so a prefetch proxy fetches it for people who may never click, and others come through a privacy relay."},
}

func newsletterScanners(w *sim.World) {
	links := []string{w.HotPage()}
	for range w.Some(3, 7) {
		links = append(links, w.Page())
	}
	reader, filters := audience(w, "subscriber"), []func(float64, string){mailFilter(w, links), mailFilter(w, links)}
	proxy, proxyAddress := w.Person().OfKind("image-proxy").As("Mozilla/5.0 (Windows NT 5.1; rv:11.0) Gecko Firefox/11.0 (via MailImageProxy)"), pool(w, 1, 30)
	proxy.OnStop = sim.Ignore
	for delivered := range w.Arrivals(sim.Onset, sim.Onset+w.Between(150, 300), w.Between(15, 30)) {
		recipient := w.Token()
		query := "?utm_source=newsletter&utm_medium=email&rid=" + recipient
		if w.Chance(0.08) {
			filters[w.IntN(len(filters))](delivered, query)
		}
		if !w.Chance(0.3) {
			continue
		}
		opened := delivered + w.Skewed(120, 3)
		proxy.Addr = proxyAddress()
		proxy.Send(opened, sim.Request{Target: "/mail/open/" + recipient + ".gif", Bytes: 43})
		if w.Chance(0.35) {
			reader().Open(opened+w.Skewed(20, 2), links[w.IntN(1+w.IntN(len(links)))]+query)
		}
	}
}

// mailFilter is one vendor's scanners. They run no scripts, so a puzzle makes them call the link unverified.
func mailFilter(w *sim.World, links []string) func(at float64, query string) {
	address, agent, method := pool(w, w.Some(2, 5), 60), w.Browser(), w.Pick("GET", "GET", "HEAD")
	return func(at float64, query string) {
		c := w.Person().As(agent).OfKind("mail-filter")
		c.Addr, c.OnStop = address(), sim.Ignore
		for _, link := range links {
			r := sim.Request{Method: method, Target: link + query}
			if method == "GET" {
				r.Bytes = w.PageSize(link)
			}
			at += w.Skewed(0.4, 2)
			c.Send(at, r)
		}
	}
}

func prefetchAndRelay(w *sim.World) {
	const (
		search = "https://search.example/"
		chrome = "Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/144.0.0.0 Mobile Safari/537.36"
		safari = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_6 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.6 Mobile/15E148 Safari/604.1"
	)
	searcher, proxy, relay := audience(w, "searcher"), pool(w, w.Some(3, 8), 200), pool(w, w.Some(3, 6), 40)
	page, clicks := w.HotPage(), w.Between(0.15, 0.35)
	for at := range w.Arrivals(sim.Onset, sim.End, w.Between(2, 5)) {
		ahead := w.Person().As(chrome).OfKind("prefetch")
		ahead.Addr, ahead.OnStop = proxy(), sim.Leave
		ahead.Fetch(at, page, search)
		if w.Chance(clicks) { // The page is there already, so only its assets come from the reader's own address.
			c := searcher().As(chrome)
			at += w.Skewed(5, 2)
			c.LoadAssets(at, page)
			readOn(w, at, page, func() sim.Client { return c })
		}
	}
	for at := range w.Arrivals(sim.Onset, sim.End, w.Between(0.5, 1.2)) {
		c := w.Person().As(safari).OfKind("relay-user")
		c.Addr = relay()
		c.Land(at, page, search)
		readOn(w, at, page, func() sim.Client {
			if w.Chance(0.5) { // A new connection may leave the relay anywhere.
				c.Addr = relay()
			}
			return c
		})
	}
}

func readOn(w *sim.World, at float64, from string, browser func() sim.Client) {
	for w.Chance(0.4) {
		page := w.Page()
		at += w.Skewed(40, 2)
		browser().Send(at, sim.Get(from, page, 200, w.PageSize(page)))
		from = page
	}
}
