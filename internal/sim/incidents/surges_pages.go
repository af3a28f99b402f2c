package incidents

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/levee/levee/internal/sim"
)

var pageSurges = []sim.Case{
	{Name: "mailing-day", Site: sim.Pages, Play: mailingDay,
		Story: "A mailing goes out: mail filters check its links, a picture proxy fetches its pixel, and subscribers follow."},
	{Name: "exam-results", Site: sim.Pages, Play: examResults,
		Story: "Pupils, half of them at school, sign in with half-forgotten passwords and reload until their results appear."},
	{Name: "link-prefetch", Site: sim.Pages, Play: linkPrefetch,
		Story: "A new front end makes each browser prefetch the links in view, with a cache key in every query."},
	{Name: "broadcast", Dice: "live-stream", Site: sim.Pages, Play: liveStream,
		Story: "A broadcast starts, and players fetch a playlist and a segment every few seconds, some too early."},
	{Name: "moved-pages", Site: sim.Pages, Play: movedPages,
		Story: "Every page moves to a new prefix, so readers are redirected and the owner's link checker walks the site."},
	{Name: "in-app-advert", Site: sim.Pages, Play: inAppAdvert,
		Story: "An advert brings thousands of in-app browsers, each with a click id of its own, and many close it at once."},
	{Name: "classroom-sign-up", Site: sim.Pages, Play: classroomSignUp,
		Story: "Three classes on identical laptops, each behind one address, register and open the same pages on cue."},
	{Name: "offline-cache", Site: sim.Pages, Play: offlineCache,
		Story: "A release makes returning readers' service workers fetch a hundred pages and files for reading offline."},
	{Name: "photo-contest", Site: sim.Pages, Play: photoContest,
		Story: "Before a deadline, entrants upload large files in hundreds of chunks and poll for their processing."},
	{Name: "storm-warning", Site: sim.BarePages, Play: stormWarning,
		Story: "A phone alert sends a region to one page with no referer, many through a privacy relay, and they keep reloading."},
	{Name: "petition", Site: sim.BarePages, Play: petition,
		Story: "A petition spreads by chat, and ever more strangers view one page, post one form and confirm by mail."},
}

func mailingDay(w *sim.World) {
	links := []string{w.HotPage(), w.Page(), w.Page()}
	filters, proxies := neighbours(w, w.Some(15, 40)), neighbours(w, w.Some(6, 12))
	filter := w.Person().OfKind("mail-filter").As(w.CommonBrowser())
	filter.OnStop = sim.Leave
	proxy := w.Person().OfKind("picture-proxy").As("Mozilla/5.0 (Windows NT 5.1; rv:11.0) Gecko Firefox/11.0 (via MailImageProxy)")
	proxy.OnStop = sim.Leave
	for at := range w.Arrivals(onset, onset+240, w.Between(12, 20)) {
		id := w.Token()
		follow := func(c sim.Client, at float64, link int) {
			c.Send(at, sim.Request{Target: fmt.Sprintf("/mail/click/%s?link=%d", id, link), Status: 302})
		}
		if w.Chance(0.12) {
			c := behind(w, filter, filters)
			for link, page := range links {
				follow(c, at+2, link)
				c.Send(at+2.3, sim.Request{Method: "HEAD", Target: page})
			}
		}
		opened := at + w.Skewed(120, 3)
		if w.Chance(0.35) {
			behind(w, proxy, proxies).Send(opened, sim.Request{Target: "/mail/open/" + id + ".gif", Bytes: 43})
			if w.Chance(0.3) {
				c, link := w.Visitor("subscriber"), w.IntN(len(links))
				follow(c, opened+15, link)
				c.Open(opened+15.2, links[link])
			}
		}
	}
}

func examResults(w *sim.World) {
	schools, published := scattered(w, w.Some(6, 12)), onset+w.Between(150, 240)
	for range w.Some(700, 1100) {
		c, at := w.Visitor("pupil-at-home"), onset+w.Skewed(90, 2.2)
		if w.Chance(0.5) {
			c = behind(w, c.OfKind("pupil-at-school"), schools)
		}
		c.Open(at, "/login")
		for at += w.Skewed(12, 1.6); w.Chance(0.35); at += w.Skewed(9, 1.8) {
			c.Send(at, sim.Post("/login", "/login", 200, 3400+w.Int64N(20)))
		}
		c.Send(at, sim.Post("/login", "/login", 302, 0))
		for patience := max(w.Skewed(12, 2), 3); at < published; at += w.Skewed(patience, 1.6) {
			c.Send(at+0.2, sim.Request{Target: "/results", Referer: sim.Origin + "/login", Bytes: 2900})
		}
		c.Send(at+0.2, sim.Request{Target: "/results", Referer: sim.Origin + "/login", Bytes: w.Size(8000)})
	}
}

// afterViews calls then for each page that the background's readers get from the onset on.
func afterViews(w *sim.World, then func(c sim.Client, at float64, page string)) {
	pages := w.AllPages()
	w.Rewrite(func(at float64, hit *sim.Hit) bool {
		if at >= onset && hit.OnStop == sim.Solve && hit.Method == http.MethodGet && hit.Status == 200 && slices.Contains(pages, hit.Path) {
			then(w.SenderOf(hit), at, hit.Path)
		}
		return true
	})
}

func linkPrefetch(w *sim.World) {
	links := w.Some(12, 24)
	afterViews(w, func(c sim.Client, at float64, page string) {
		key := w.Token()[:5]
		for link := range w.Some(links/2, links*3/2) {
			if link%8 == 7 { // The reader scrolls on.
				at += w.Skewed(4, 2)
			}
			c.Send(at+1+0.4*w.Float64(), sim.Request{Target: w.Page() + "?_rsc=" + key, Referer: sim.Origin + page, Bytes: w.Size(3000)})
		}
	})
}

func liveStream(w *sim.World) {
	period := float64(w.Some(4, 6))
	for range w.Some(120, 180) {
		c, start, quality := w.Visitor("viewer"), onset+w.Skewed(50, 2.5), w.Some(1, 3)
		c.Open(start, "/live")
		for at := range w.Beats(start+2, min(start+w.Skewed(400, 2), end), period, 0.03) {
			if w.Chance(0.03) {
				quality = w.Some(1, 3)
			}
			c.Send(at, sim.Request{Target: fmt.Sprintf("/live/%d/index.m3u8", quality), Referer: sim.Origin + "/live", Bytes: 610})
			segment := fmt.Sprintf("/live/%d/%d.m4s", quality, int(at/period))
			if w.Chance(0.05) {
				c.Send(at+0.1, sim.Request{Target: segment, Referer: sim.Origin + "/live", Status: 404, Bytes: 153})
				at++
			}
			c.Send(at+0.2, sim.Request{Target: segment, Referer: sim.Origin + "/live", Bytes: w.Size(6e5 * float64(quality))})
		}
	}
}

func movedPages(w *sim.World) {
	pages := w.AllPages()
	w.Rewrite(func(at float64, hit *sim.Hit) bool {
		if at >= onset && hit.Method == http.MethodGet && hit.Status == 200 && slices.Contains(pages, hit.Path) {
			w.SenderOf(hit).Send(at+0.1, sim.Request{Target: "/en" + hit.Path, Referer: hit.Referer, Bytes: hit.ResponseBytes})
			hit.Status, hit.ResponseBytes = 301, 162
		}
		return true
	})
	checker, at, pause := w.Person().OfKind("link-checker").As("LinkCheck/10.4 (+https://linkcheck.example/)"), onset+w.Between(30, 90), w.Between(1, 2)
	checker.Send(at, sim.Request{Target: "/robots.txt", Bytes: 120})
	checker.Send(at+1, sim.Request{Target: "/sitemap.xml", Bytes: 52_000})
	for _, page := range pages[:min(len(pages), 150)] {
		at += pause * w.Between(0.9, 1.2)
		checker.Send(at+1, sim.Request{Method: "HEAD", Target: page, Status: 301})
		checker.Send(at+1.2, sim.Request{Method: "HEAD", Target: "/en" + page})
	}
}

func inAppAdvert(w *sim.World) {
	const inApp = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_%d like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Mobile/15E148 Snapfeed/412.0"
	carriers, assets := scattered(w, 40), w.Assets(w.HotPage())
	for at := range w.Arrivals(onset, end, min(w.Between(4, 8), 60/float64(len(assets)+1))) {
		c := w.Visitor("advert-visitor").As(fmt.Sprintf(inApp, 6-min(int(w.ExpFloat64()), 3)))
		if w.Chance(0.3) {
			c = behind(w, c, carriers)
		}
		target := w.HotPage() + "?utm_medium=paid&sfclid=" + w.Token() + w.Token()
		switch draw := w.Float64(); {
		case draw < 0.12:
			c.Send(at, sim.Request{Target: target, Status: 499})
		case draw < 0.4: // Closed before it was drawn, or loaded ahead and never shown.
			c.Fetch(at, target, "")
		default:
			c.Land(at, target, w.Pick("", "https://snapfeed.example/"))
			if w.Chance(0.08) {
				c.Fetch(at+w.Skewed(25, 2), w.Page(), sim.Origin+target)
			}
		}
	}
}

func classroomSignUp(w *sim.World) {
	for range 3 {
		gateway, agent, cue := w.Address(), w.CommonBrowser(), onset+w.Between(0, 120)
		lesson := []string{w.Page(), w.Page(), w.Page(), w.Page(), w.Page()}
		for range w.Some(25, 70) {
			c, at := w.Visitor("student").As(agent), cue+w.Skewed(12, 1.8)
			c.Addr = gateway
			c.Open(at, "/register")
			for at += w.Skewed(35, 1.4); w.Chance(0.35); at += w.Skewed(14, 1.5) {
				c.Send(at, sim.Post("/register", "/register", 422, 4100))
			}
			c.Send(at, sim.Post("/register", "/register", 302, 0))
			c.Fetch(at+0.2, "/account", sim.Origin+"/register")
			for step, page := range lesson {
				c.Fetch(max(at+5, cue+130+70*float64(step)+w.Skewed(6, 2)), page, sim.Origin+"/account")
			}
		}
	}
}

func offlineCache(w *sim.World) {
	pages, revision := w.AllPages(), w.Token()[:8]
	var manifest []sim.Request
	for _, page := range pages[:min(len(pages), w.Some(40, 70))] {
		manifest = append(manifest, sim.Request{Target: page + "?__rev=" + revision, Bytes: w.PageSize(page)})
	}
	for range w.Some(30, 50) {
		manifest = append(manifest, sim.Request{Target: "/static/chunk-" + w.Token()[:8] + ".js", Bytes: w.Size(20_000)})
	}
	installed := map[sim.Client]bool{}
	afterViews(w, func(c sim.Client, at float64, _ string) {
		if installed[c] {
			return
		}
		if installed[c] = true; !w.Chance(0.35) {
			return
		}
		c.Send(at+2, sim.Request{Target: "/sw.js", Bytes: 14_000})
		roundTrip := w.Skewed(0.12, 1.8)
		for i, r := range manifest {
			r.Referer = sim.Origin + "/sw.js"
			c.Send(at+2.5+roundTrip*float64(i), r)
		}
	})
}

func photoContest(w *sim.World) {
	enter := func(at float64) {
		c, chunkTakes := w.Visitor("entrant"), max(w.Skewed(0.6, 2), 0.1)
		c.Open(at, "/contest")
		at += w.Skewed(25, 2)
		for range w.Some(1, 5) {
			upload := "/uploads/" + w.Token()
			c.Send(at, sim.Post("/contest", "/uploads", 201, 0))
			for range w.Some(15, 70) {
				if at += chunkTakes * w.Between(0.8, 1.3); w.Chance(0.015) {
					c.Send(at, sim.Request{Method: "PATCH", Target: upload, Referer: sim.Origin + "/contest", Status: 409, Bytes: 30})
					c.Send(at+0.1, sim.Request{Method: "HEAD", Target: upload, Referer: sim.Origin + "/contest"})
				}
				c.Send(at+0.2, sim.Request{Method: "PATCH", Target: upload, Referer: sim.Origin + "/contest", Status: 204})
			}
			for poll := range w.Beats(at, at+w.Skewed(12, 1.6), 2, 0.02) {
				c.Send(poll, sim.Request{Target: upload + "/state", Referer: sim.Origin + "/contest", Bytes: 42})
			}
		}
		c.Send(at+w.Skewed(30, 1.6), sim.Post("/contest", "/contest", 302, 0))
	}
	for at := range w.Arrivals(0, onset, 0.004) {
		enter(at)
	}
	for at := range w.Arrivals(onset, end-100, w.Between(0.12, 0.25)) {
		enter(at)
	}
}

func stormWarning(w *sim.World) {
	const safari = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_6 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.6 Mobile/15E148 Safari/604.1"
	relays := slices.Concat(neighbours(w, w.Some(15, 30)), neighbours(w, w.Some(15, 30)))
	for range w.Some(3500, 6000) {
		c, at := w.Visitor("resident"), onset+w.Skewed(60, 2.5)
		if w.Chance(0.2) {
			c = behind(w, c.As(safari).OfKind("relayed-resident"), relays)
		}
		for range 1 + min(int(w.Skewed(1, 3)), 25) {
			c.Fetch(at, w.HotPage(), "")
			at += w.Skewed(40, 2.2)
		}
		if w.Chance(0.15) {
			c.Fetch(at, w.Page(), sim.Origin+w.HotPage())
		}
	}
}

func petition(w *sim.World) {
	const page = "/petitions/2093"
	peak := w.Between(8, 16)
	for at := range w.Arrivals(0, end, peak) {
		if !w.Chance(max((at-onset)/300, 0.004)) {
			continue
		}
		c := w.Visitor("signer")
		if c.Fetch(at, page, w.Pick("", "", "", "https://social.example/")); w.Chance(0.3) {
			continue
		}
		for at += w.Skewed(35, 1.7); w.Chance(0.08); at += w.Skewed(12, 1.6) {
			c.Send(at, sim.Post(page, page+"/signatures", 422, 5200))
		}
		c.Send(at, sim.Post(page, page+"/signatures", 302, 0))
		c.Send(at+0.2, sim.Request{Target: page + "/check-your-mail", Referer: sim.Origin + page, Bytes: 4100})
		if w.Chance(0.75) {
			c.Send(at+w.Skewed(45, 2), sim.Request{Target: "/signatures/" + w.Token() + "/confirm", Bytes: w.Size(5000)})
		}
	}
}
