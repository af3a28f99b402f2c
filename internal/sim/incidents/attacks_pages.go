package incidents

import (
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/levee/levee/internal/sim"
)

var pageAttacks = []sim.Case{
	{Name: "cancelled-requests", Site: sim.Pages, Play: cancelledRequests,
		Story: "A few dozen rented servers ask for real pages and hang up at once, for a minute and a half."},
	{Name: "pingback-reflection", Site: sim.Pages, Play: pingbackReflection,
		Story: "Hundreds of blogs, each under its own true name, are made to verify a pingback from one page over and over."},
	{Name: "injection-probing", Site: sim.Pages, Play: injectionProbing,
		Story: "A tool tries SQL fragments in the parameters of real pages, which mostly answer 200."},
	{Name: "installer-drain", Dice: "download-drain", Site: sim.Pages, Play: downloadDrain,
		Story: "Hosts in three networks fetch the same installer a few times a minute, to run up their download figures."},
	{Name: "checkout-carding", Dice: "card-testing", Site: sim.Pages, Play: cardTesting,
		Story: "A script fills a basket and tries a handful of stolen cards from each proxy, nearly all declined."},
	{Name: "facet-trap", Site: sim.Pages, Play: facetTrap,
		Story: "A crawler that names itself wanders ever faster through combinations of shop filters until they time out."},
	{Name: "comment-spam", Site: sim.Pages, Play: commentSpam,
		Story: "Spammers fetch an article for its form and post a comment a second later, article after article."},
	{Name: "bought-visits", Site: sim.Pages, Play: boughtVisits,
		Story: "Whole browsers on home proxies come from one referrer and each view four pages on a fixed timer."},
	{Name: "fresh-exploit", Site: sim.Pages, Play: freshExploit,
		Story: "Ever more hosts post a newly published exploit to real pages, and then look for the shell it should have left."},
	{Name: "seat-hoarding", Site: sim.BarePages, Play: seatHoarding,
		Story: "Touts' browsers watch the seat map around the clock and hold seats that they never pay for."},
	{Name: "relay-flood", Site: sim.BarePages, Play: relayFlood,
		Story: "A flood spread over the site as readers are, by shifts of proxies that each retire within a minute."},
}

func cancelledRequests(w *sim.World) {
	agent, lasts := w.CommonBrowser(), w.Between(70, 100)
	for range w.Some(20, 35) {
		c := bot(w, "canceller", sim.Ignore).As(agent)
		for connection := range w.Beats(onset, onset+lasts, w.Between(8, 14), 0.4) {
			for range w.Some(60, 100) {
				c.Send(connection+0.3*w.Float64(), sim.Request{Target: w.Page(), Status: 499})
			}
		}
	}
}

func pingbackReflection(w *sim.World) {
	source, lasts := w.Address(), w.Between(240, 360)
	for range w.Some(400, 700) {
		agent := fmt.Sprintf("WordPress/%d.%d.%d; https://%s.example; verifying pingback from %s", w.Some(4, 6), w.IntN(9), w.IntN(6), w.Word(), source)
		c := bot(w, "reflector", sim.Ignore).As(agent)
		for at := range w.Arrivals(onset+20*w.Float64(), onset+lasts, min(w.Skewed(0.06, 2), 0.5)) {
			c.Fetch(at, w.HotPage(), "")
		}
	}
}

func injectionProbing(w *sim.World) {
	fragments := []string{"1 AND %[1]d=%[1]d", "1' AND '%[1]d'='%[1]d", "1) ORDER BY %d-- -", "1 UNION ALL SELECT NULL,%d-- -", "1' AND SLEEP(5) AND '%d'='"}
	for range w.Some(2, 4) {
		c, at := bot(w, "prober", sim.Move).As(w.Browser()), onset+w.Between(0, 120)
		c.Pool = 5
		for pause := w.Between(0.4, 1.5); at < end; {
			path, _, _ := strings.Cut(w.Page(), "?")
			parameter := w.Pick("id", "page", "sort", "lang")
			for range w.Some(60, 150) {
				probe := url.QueryEscape(fmt.Sprintf(w.Pick(fragments...), w.Some(1000, 9999)))
				r := sim.Request{Target: path + "?" + parameter + "=" + probe, Bytes: w.PageSize(path)}
				if w.Chance(0.12) {
					r.Status, r.Bytes = 500, 580
				}
				c.Send(at, r)
				at += pause * w.Between(0.8, 1.3)
			}
		}
	}
}

func downloadDrain(w *sim.World) {
	const file = "/downloads/setup-4.2.exe"
	size := int64(w.Between(60e6, 200e6))
	for at := range w.Arrivals(-200, end, 0.05) {
		c, page := w.Visitor("downloader"), w.Page()
		c.Open(at, page)
		r := sim.Request{Target: file, Referer: sim.Origin + page, Bytes: size}
		if at += w.Skewed(40, 2); w.Chance(0.15) {
			r.Bytes = w.Int64N(size)
			c.Send(at, r)
			at, r.Status, r.Bytes = at+w.Skewed(30, 2), 206, size-r.Bytes
		}
		c.Send(at, r)
	}
	for range 3 {
		agent := w.Browser()
		for _, addr := range neighbours(w, w.Some(8, 20)) {
			c := bot(w, "drainer", sim.Ignore).As(agent)
			c.Addr = addr
			for at := range w.Beats(onset, end, w.Between(15, 35), 0.3) {
				c.Send(at, sim.Request{Target: file, Referer: sim.Origin + file, Bytes: size})
			}
		}
	}
}

func cardTesting(w *sim.World) {
	for at := range w.Arrivals(-300, end, 0.07) {
		c, page := w.Visitor("shopper"), w.Page()
		c.Open(at, page)
		at += w.Skewed(30, 2)
		c.Send(at, sim.Post(page, "/cart", 302, 0))
		c.Land(at+0.3, "/checkout", sim.Origin+page)
		for at += w.Skewed(60, 1.7); w.Chance(0.12); at += w.Skewed(35, 1.7) {
			c.Send(at, sim.Post("/checkout", "/checkout/pay", 402, 140))
		}
		c.Send(at, sim.Post("/checkout", "/checkout/pay", 200, 310))
		c.Fetch(at+1, "/checkout/thanks", sim.Origin+"/checkout")
	}
	cheapest := w.Page()
	for at := range w.Arrivals(onset, end, w.Between(0.2, 0.5)) {
		c := bot(w, "carder", sim.Leave)
		c.Send(at, sim.Post(cheapest, "/cart", 302, 0))
		c.Fetch(at+0.8, "/checkout", sim.Origin+cheapest)
		for range w.Some(4, 9) {
			if at += w.Between(3, 7); w.Chance(0.04) {
				c.Send(at, sim.Post("/checkout", "/checkout/pay", 200, 310))
			} else {
				c.Send(at, sim.Post("/checkout", "/checkout/pay", 402, 140))
			}
		}
	}
}

func facetTrap(w *sim.World) {
	filters := func(n int) string {
		var parts []string
		for _, facet := range w.Perm(7)[:n] {
			parts = append(parts, fmt.Sprintf("%s=%d", []string{"colour", "size", "brand", "price", "fit", "sort", "rating"}[facet], w.IntN(12)))
		}
		return "/shop?" + strings.Join(parts, "&")
	}
	for at := range w.Arrivals(-200, end, 0.1) {
		c, from := w.Visitor("shopper"), "/shop"
		c.Open(at, from)
		for clicks := range w.Some(1, 5) {
			at += w.Skewed(12, 2)
			page := filters(min(clicks+1, 3))
			c.Fetch(at, page, sim.Origin+from)
			from = page
		}
	}
	hosts := slices.Concat(neighbours(w, w.Some(20, 40)), neighbours(w, w.Some(20, 40)), scattered(w, w.Some(40, 90)))
	c, peak := bot(w, "greedy-crawler", sim.Ignore).As("corpus-agent/1.1 (+https://corpus.example/crawler)"), w.Between(12, 25)
	for at := range w.Arrivals(onset, end, peak) {
		load := min((at-onset)/400, 1)
		if !w.Chance(load) {
			continue
		}
		r := sim.Request{Target: filters(w.Some(3, 7)), Bytes: w.Size(18_000)}
		if w.Chance((load - 0.7) / 2) {
			r.Status, r.Bytes = 504, 167
		}
		behind(w, c, hosts).Send(at, r)
	}
}

func commentSpam(w *sim.World) {
	for at := range w.Arrivals(-300, end, 0.03) {
		c, page := w.Visitor("commenter"), w.Page()
		c.Open(at, page)
		at += w.Skewed(120, 2)
		c.Send(at, sim.Post(page, "/comments", 302, 0))
		c.Fetch(at+0.3, page, sim.Origin+page)
	}
	pages := w.AllPages()
	for range w.Some(15, 30) {
		c := bot(w, "spammer", sim.Move)
		c.Pool = 10
		for at := range w.Arrivals(onset+100*w.Float64(), end, w.Between(0.02, 0.07)) {
			page, poster := w.Pick(pages...), c.As(w.Browser())
			poster.Fetch(at, page, sim.Origin+page)
			poster.Send(at+w.Between(0.6, 1.8), sim.Post(page, "/comments", 302, 0))
		}
	}
}

func boughtVisits(w *sim.World) {
	agents, dwell := []string{w.CommonBrowser(), w.CommonBrowser(), w.CommonBrowser()}, w.Between(12, 25)
	pages := w.AllPages()
	for at := range w.Beats(onset, end, w.Between(0.8, 1.5), 0.2) {
		c, referer := bot(w, "paid-visitor", sim.Solve).As(w.Pick(agents...)), "https://daily-picks.example/"
		for range 4 {
			page := w.Pick(pages...)
			c.Land(at, page, referer) // Its cache is off, so that every impression counts.
			at, referer = at+dwell+w.Float64(), sim.Origin+page
		}
	}
}

func freshExploit(w *sim.World) {
	for range w.Some(120, 220) {
		c, at := bot(w, "exploiter", sim.Ignore), end-(end-onset)*w.Float64()*w.Between(0.5, 1)
		if w.Chance(0.45) {
			c.Agent = w.Pick("Go-http-client/1.1", "python-requests/2.31.0", "Python/3.11 aiohttp/3.9.1", "Mozilla/5.0")
		}
		for range w.Some(3, 12) {
			at += w.Skewed(0.7, 2)
			switch draw := w.Float64(); {
			case draw < 0.45:
				postBare(c, at, "/", 500, 96)
			case draw < 0.75:
				postBare(c, at, w.Page(), 500, 96)
			default:
				postBare(c, at, w.Pick("/_next", "/api", "/app", "/_next/server", "/api/route"), 404, 153)
			}
		}
		if w.Chance(0.5) {
			c.Send(at+2, sim.Request{Target: "/" + w.Word() + ".js?cmd=id", Status: 404, Bytes: 153})
		}
	}
}

func seatHoarding(w *sim.World) {
	const show = "/shows/417"
	seats := func(c sim.Client, at float64) {
		c.Send(at, sim.Request{Target: show + "/seats", Referer: sim.Origin + show, Bytes: w.Size(7000)})
	}
	for at := range w.Arrivals(-300, end, 0.2) {
		c := w.Visitor("fan")
		c.Fetch(at, show, w.Pick("", "https://search.example/"))
		for range w.Some(1, 6) {
			seats(c, at+1)
			at += w.Skewed(15, 2)
		}
		if w.Chance(0.5) {
			c.Send(at, sim.Post(show, show+"/hold", 201, 220))
			if w.Chance(0.75) {
				c.Send(at+w.Skewed(80, 1.6), sim.Post("/checkout", "/checkout/pay", 200, 310))
			}
		}
	}
	for range w.Some(40, 80) {
		c, start := bot(w, "tout", sim.Solve|sim.Move), onset+45*w.Float64()
		c.Pool = 3
		c.Fetch(start, show, "")
		for at := range w.Beats(start, end, w.Between(4, 8), 0.35) {
			if seats(c, at); w.Chance(0.12) {
				c.Send(at+0.2, sim.Post(show, show+"/hold", []int{201, 409}[w.IntN(2)], 220))
			}
		}
	}
}

func relayFlood(w *sim.World) {
	shift, rate := w.Between(30, 55), w.Between(0.6, 1)
	for start := float64(onset); start < end; start += shift {
		for range w.Some(30, 45) {
			c, from := bot(w, "shift-worker", sim.Ignore), "https://search.example/"
			for at := range w.Arrivals(start, start+shift, rate) {
				page := w.Page()
				c.Fetch(at, page, from)
				from = sim.Origin + page
			}
		}
	}
}
