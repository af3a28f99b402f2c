package sim

import (
	"fmt"
	"net/netip"
	"strings"
)

// inventPages gives the site some 400 pages, with shared assets and pictures of their own.
func (w *World) inventPages() {
	for range 340 {
		w.pages = append(w.pages, w.Pick(
			fmt.Sprintf("/articles/%s-%s-%s", w.Word(), w.Word(), w.Word()),
			fmt.Sprintf("/articles/%s-%s-%s-%s", w.Word(), w.Word(), w.Word(), w.Word()),
			fmt.Sprintf("/products/%d", 1000+w.IntN(9000)), "/tags/"+w.Word()))
	}
	w.layouts = map[string]layout{}
	for _, page := range w.pages {
		assets := append([]Request(nil), w.plain.assets...)
		for range min(int(w.Skewed(2, 2.5)), 30) {
			picture := Request{Target: "/media/" + w.Word() + w.Pick(".jpg", ".jpg", ".png", ".webp"), Bytes: int64(w.Skewed(40_000, 3))}
			if w.Chance(0.02) {
				picture.Status, picture.Bytes = 404, 153
			}
			assets = append(assets, picture)
		}
		w.layouts[page] = layout{assets: assets}
	}
}

// CommonBrowser gives an agent as a real audience has them: most people share a dozen, and the rest are Browser's.
func (w *World) CommonBrowser() string {
	const chrome = "Mozilla/5.0 (%s) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/%d.0.0.0 %sSafari/537.36"
	behind := int(w.ExpFloat64())
	switch draw := w.Float64(); {
	case draw < 0.28:
		return fmt.Sprintf(chrome, "Windows NT 10.0; Win64; x64", 144-behind, "")
	case draw < 0.52:
		return fmt.Sprintf(chrome, "Linux; Android 10; K", 144-behind, "Mobile ")
	case draw < 0.60:
		return fmt.Sprintf(chrome, "Macintosh; Intel Mac OS X 10_15_7", 144-behind, "")
	case draw < 0.80:
		minor := max(6-behind, 0)
		return fmt.Sprintf("Mozilla/5.0 (iPhone; CPU iPhone OS 18_%d like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.%d Mobile/15E148 Safari/604.1", minor, minor)
	}
	return w.Browser()
}

// audience hands out people as networks place them: a fifth on IPv6, and an eighth behind a few shared addresses.
func (w *World) audience(kind string) func() Client {
	gateways := make([]netip.Addr, 8)
	for i := range gateways {
		gateways[i] = w.Address()
	}
	return func() Client {
		person := w.Person().As(w.CommonBrowser()).OfKind(kind)
		if draw := w.Float64(); draw < 0.2 {
			person.Addr = w.Address6()
		} else if draw < 0.32 {
			person.Addr = gateways[w.IntN(1+w.IntN(len(gateways)))]
		}
		return person
	}
}

func pagesSite(w *World) {
	reader := w.audience("reader")
	for at := range w.Arrivals(-600, w.Until, 0.55) {
		reader().Browse(at)
	}
	for at := range w.Arrivals(-600, w.Until, 0.004) {
		reader().OfKind("editor").edit(at)
	}
	for range 4 {
		tab, page := reader().OfKind("open-tab"), w.Page()
		for at := range w.Beats(0, w.Until, 60, 0.02) {
			tab.Send(at, Request{Target: "/api/notifications", Referer: Origin + page, Bytes: 27})
		}
	}
	pagesRobots(w)
}

// visit is one browser's way through the site.
type visit struct {
	Client
	// cached holds the assets that need no request. A warm browser has the shared ones from an earlier day.
	cached                   map[string]bool
	warm, private, checksAll bool
}

// Browse pays an ordinary visit to a site with pages, as the background's readers do, and gives the time of its end.
func (c Client) Browse(at float64) float64 {
	w := c.world
	v := visit{Client: c, cached: map[string]bool{}, warm: w.Chance(0.3), private: w.Chance(0.04), checksAll: w.Chance(0.06)}
	page := w.Page()
	if w.Chance(0.03) {
		c.Send(at, Request{Target: w.Pick("/old/"+w.Word(), page+"x", page+")."), Status: 404, Bytes: 153})
		at, page = at+w.Skewed(6, 2), "/"
	}
	target := page
	if w.Chance(0.1) {
		target += w.Pick("?utm_source=newsletter&utm_medium=email", fmt.Sprintf("?clid=%016x", w.Uint64()))
	}
	v.view(at, target, w.Pick("", "", "https://search.example/", "https://search.example/", "https://social.example/"))
	if !v.warm && w.Chance(0.5) {
		v.get(at+1, Request{Target: "/static/favicon.ico", Referer: Origin + page, Bytes: 1150})
	}
	for range min(int(w.Skewed(0.9, 3.2)), 80) {
		at += min(w.Skewed(22, 3), 600)
		at, page = v.step(at, page)
	}
	return at
}

func (v *visit) step(at float64, from string) (float64, string) {
	w, page := v.world, v.world.Page()
	switch draw := w.Float64(); {
	case draw < 0.08:
		page = "/search?q=" + w.Word()
		v.get(at, Request{Target: page, Referer: Origin + from, Bytes: w.Size(14_000), Took: w.Skewed(0.2, 2)})
	case draw < 0.12:
		return v.signIn(at, from), "/account"
	case draw < 0.14:
		v.get(at, Request{Method: "POST", Target: w.Pick("/comments", "/cart"), Referer: Origin + from, Status: 302})
		page = from
		v.view(at+0.3, page, Origin+from)
	case draw < 0.16:
		v.get(at, Request{Target: "/old/" + w.Word(), Referer: Origin + from, Status: 404, Bytes: 153})
		page = from
	case draw < 0.19:
		for range 2 + w.IntN(6) { // Several links at once, in tabs.
			at += 0.5 + w.Float64()
			v.view(at, w.Page(), Origin+from)
		}
		page = from
	case draw < 0.24:
		page = from
		v.view(at, page, "")
	default:
		v.view(at, page, Origin+from)
	}
	return at, page
}

func (v *visit) signIn(at float64, from string) float64 {
	w := v.world
	v.get(at, Request{Target: "/login", Referer: Origin + from, Bytes: 3300})
	for at += w.Skewed(8, 2); w.Chance(0.25); at += w.Skewed(8, 2) {
		v.get(at, Request{Method: "POST", Target: "/login", Referer: Origin + "/login", Bytes: 3400 + w.Int64N(20)})
	}
	v.get(at, Request{Method: "POST", Target: "/login", Referer: Origin + "/login", Status: 302})
	if w.rich && v.User == "" {
		v.User = w.userName()
	}
	v.get(at+0.2, Request{Target: "/account", Referer: Origin + "/login", Bytes: w.Size(9000)})
	return at + 0.2
}

func (v *visit) view(at float64, page, referer string) {
	w := v.world
	v.get(at, Request{Target: page, Referer: referer, Bytes: w.PageSize(page)})
	for _, asset := range w.Assets(page) {
		delay := 0.1 + w.Float64()
		shared := !strings.HasPrefix(asset.Target, "/media/")
		if v.cached[asset.Target] || v.warm && shared {
			if !v.checksAll {
				continue
			}
			asset.Status, asset.Bytes = 304, 0
		} else if !shared && w.Chance(0.4) {
			delay += w.Skewed(5, 2) // A picture that loads when it is scrolled to.
		}
		v.cached[asset.Target] = asset.Status != 404
		v.get(at+delay, asset)
	}
}

func (v *visit) get(at float64, r Request) {
	if v.private {
		r.Referer = ""
	}
	v.Send(at, r)
}

// edit is a member of staff who writes for a while, with a draft that saves itself.
func (c Client) edit(at float64) {
	w := c.world
	v := visit{Client: c, cached: map[string]bool{}, warm: true}
	at = v.signIn(at, "/")
	draft := fmt.Sprintf("/admin/posts/%d", w.IntN(900))
	v.view(at+5, draft, Origin+"/account")
	for save := range w.Beats(at+10, at+w.Skewed(400, 2), 15, 0.05) {
		v.get(save, Request{Method: "POST", Target: "/admin/autosave", Referer: Origin + draft, Bytes: 48})
	}
}

func pagesRobots(w *World) {
	for range 14 {
		reader := w.Person().OfKind("feed-reader").As(w.Pick("Feedling/2.1 (+https://feeds.example/about)", "NewsNook/6.1", "Tidings RSS/24.3"))
		for at := range w.Beats(0, w.Until, max(w.Skewed(600, 2), 60), 0.1) {
			if w.Chance(0.7) {
				reader.Send(at, Request{Target: "/feed", Status: 304})
			} else {
				reader.Send(at, Request{Target: "/feed", Bytes: 40_000})
			}
		}
	}
	for at := range w.Arrivals(0, w.Until, 0.008) {
		page := w.Page()
		for range min(1+int(w.Skewed(1, 3)), 25) {
			server := w.Person().OfKind("preview").As("Previewer/4.3 (+https://" + w.Word() + ".example/)")
			server.Fetch(at+30*w.Float64(), page, "")
		}
	}
	for _, name := range []string{"Findbot", "Indexly", "Archivist"} {
		crawler := w.Person().OfKind("crawler").As("Mozilla/5.0 (compatible; " + name + "/2.1; +https://" + strings.ToLower(name) + ".example/bot)")
		network, hosts := crawler.Addr.As4(), 1+w.IntN(5)
		crawler.Send(60*w.Float64(), Request{Target: "/robots.txt", Bytes: 120})
		for at := range w.Beats(60, w.Until, 12+30*w.Float64(), 0.7) {
			network[3] = byte(10 + w.IntN(hosts))
			crawler.Addr = netip.AddrFrom4(network)
			if page := w.pages[w.IntN(len(w.pages))]; w.Chance(0.93) {
				crawler.Fetch(at, page, "")
			} else {
				crawler.Send(at, Request{Target: "/old/" + w.Word(), Status: 404, Bytes: 153})
			}
		}
	}
	monitors(w, "/")
}

// monitors probe the health check from one place, and a real route from several.
func monitors(w *World, route string) {
	probe := w.Person().OfKind("monitor").As("Blackbox Exporter/0.25.0")
	for at := range w.Beats(0, w.Until, 15, 0) {
		probe.Send(at, Request{Target: "/healthz", Bytes: 2})
	}
	for range 3 {
		station := w.Person().OfKind("monitor").As("Mozilla/5.0 (compatible; Upwatch/2.0; +https://upwatch.example/)")
		for at := range w.Beats(0, w.Until, 60, 0.01) {
			station.Send(at, Request{Method: "HEAD", Target: route})
		}
	}
}

func (w *World) userName() string { return fmt.Sprintf("%s%d", w.Word(), w.IntN(1000)) }
