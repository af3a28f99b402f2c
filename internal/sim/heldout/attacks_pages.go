package heldout

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/levee/levee/internal/sim"
)

var pageAttacks = []sim.Case{
	{Name: "rented-booter", Site: sim.Pages, Play: rentedBooter,
		Story: "Open proxies of very unequal speed flood the home page twice, and the site begins to fail for everyone."},
	{Name: "stepped-load-tool", Site: sim.Pages, Play: steppedLoadTool,
		Story: "Someone points a load tester at a few searches, and doubles its pace at intervals."},
	{Name: "secrets-sweep", Site: sim.Pages, Play: secretsSweep,
		Story: "Rented servers come one after another, and each tries part of the same list of secret files."},
	{Name: "sticky-price-check", Site: sim.Pages, Play: stickyPriceCheck,
		Story: "A rival reads each product and its stock in order, through proxies that change every minute or so."},
	{Name: "archive-by-browser", Site: sim.Pages, Play: archiveByBrowser,
		Story: "Scripted browsers with working caches page through the archive without rest, and open everything it lists."},
	{Name: "soft-miss-discovery", Site: sim.BarePages, Play: softMissDiscovery,
		Story: "Two hosts guess at folders on a site that answers every unknown path with the same page and a 200."},
	{Name: "prefix-hopping-copy", Site: sim.BarePages, Play: prefixHoppingCopy,
		Story: "A crawler copies each page in several views, from a new /64 of one /48 every few requests."},
}

func rentedBooter(w *sim.World) {
	length := w.Between(90, 130)
	starts := []float64{sim.Onset, sim.Onset + length + w.Between(80, 200)}
	agents := []string{w.Browser(), w.Browser(), w.Browser(), w.CommonBrowser(), w.CommonBrowser()}
	for range w.Some(60, 90) {
		proxy, rate := w.Bot(), min(w.Skewed(0.6, 2.5), 5)
		for _, start := range starts {
			for at := range w.Arrivals(start+w.Between(0, 8), start+length, rate) {
				proxy.As(w.Pick(agents...)).Send(at, sim.Request{
					Target: "/", Bytes: w.PageSize("/"),
					Referer: w.Pick("https://search.example/", "https://social.example/", "https://video.example/", ""),
				})
			}
		}
	}
	failing := w.Between(0.25, 0.5)
	w.Rewrite(func(at float64, hit *sim.Hit) bool {
		overloaded := slices.ContainsFunc(starts, func(start float64) bool { return at > start+25 && at < start+length })
		isFile := strings.HasPrefix(hit.Path, "/static/") || strings.HasPrefix(hit.Path, "/media/")
		if overloaded && !isFile && w.Chance(failing) {
			hit.Status, hit.ResponseBytes = 502, 157
		}
		return true
	})
}

func steppedLoadTool(w *sim.World) {
	tool := w.Bot().As(w.Pick("Apache-HttpClient/4.5.14 (Java/17.0.9)", "k6/0.54.0 (https://k6.example/)", "hey/0.0.1"))
	terms, size := []string{"a", "e", "the", w.Word()}, w.Size(70_000)
	rate, step := w.Between(1, 2), w.Between(60, 90)
	for stage := range 6 {
		from := sim.Onset + float64(stage)*step
		for at := range w.Beats(from, from+step, 1/rate, 0.3) {
			r := sim.Request{Target: "/search?q=" + w.Pick(terms...), Bytes: size}
			if rate > 20 && w.Chance(0.3) {
				r.Status, r.Bytes = 504, 167
			}
			tool.Send(at, r)
		}
		rate *= 2
	}
}

func secretsSweep(w *sim.World) {
	var list []string
	for _, folder := range []string{"", "/app", "/api", "/backend", "/admin", "/dev"} {
		for _, file := range []string{".env", ".env.production", ".git/config", ".aws/credentials", "config.json", "phpinfo.php", "docker-compose.yml", "backup.sql"} {
			list = append(list, folder+"/"+file)
		}
	}
	for range w.Some(14, 24) {
		host, at, gap := w.Bot(), w.Between(sim.Onset, sim.End-60), w.Skewed(0.6, 3)
		host = host.As(w.Pick(host.Agent, host.Agent, "python-httpx/0.27.2", "Go-http-client/1.1", ""))
		host.Send(at, sim.Request{Target: "/", Bytes: w.PageSize("/")})
		for _, path := range list[:w.Some(8, len(list))] {
			at += gap * w.Between(0.6, 1.4)
			r := sim.Request{Target: path, Status: 404, Bytes: 153}
			if strings.Contains(path, "/.") {
				r.Status = 403
			}
			host.Send(at, r)
		}
	}
}

func stickyPriceCheck(w *sim.World) {
	stock := func(c sim.Client, at float64, id int) {
		page := fmt.Sprintf("/products/%d", id)
		c.Send(at, sim.Request{Target: fmt.Sprintf("/api/stock/%d", id), Referer: sim.Origin + page, Bytes: w.Size(260)})
	}
	regulars(w, 0.1, func(person sim.Client, at float64) {
		for range w.Some(1, 4) {
			id := w.Some(1000, 9999)
			person.Fetch(at, fmt.Sprintf("/products/%d", id), sim.Origin+"/")
			stock(person, at+0.5, id)
			at += w.Skewed(25, 2)
		}
	})
	for worker := range w.Some(8, 14) {
		bot, id, lease := disguised(w), 1000+600*worker, 0.0
		for at := range w.Beats(sim.Onset, sim.End, w.Between(2.5, 4.5), 0.5) {
			if at > lease {
				bot.Addr, bot.Agent, lease = w.Address(), w.CommonBrowser(), at+w.Between(40, 100)
			}
			id += w.Some(1, 2)
			bot.Fetch(at, fmt.Sprintf("/products/%d", id), sim.Origin+"/")
			stock(bot, at+0.3, id)
		}
	}
}

func archiveByBrowser(w *sim.World) {
	listing := func(number int) string { return fmt.Sprintf("/archive?page=%d", number) }
	regulars(w, 0.05, func(person sim.Client, at float64) {
		for number := range w.Some(1, 3) {
			person.Fetch(at, listing(number+1), sim.Origin+"/")
			at += w.Skewed(15, 2)
		}
		person.Fetch(at, w.Page(), sim.Origin+listing(1))
	})
	pages, agent, workers := w.AllPages(), w.CommonBrowser(), w.Some(4, 7)
	w.Shuffle(len(pages), func(i, j int) { pages[i], pages[j] = pages[j], pages[i] })
	for worker := range workers {
		bot, read := w.Bot().As(agent), worker*len(pages)/workers/10*10
		start := sim.Onset + w.Between(0, 30)
		bot.Open(start, "/")
		for at := range w.Beats(start+3, sim.End, w.Between(5, 8), 0.45) {
			from, page := listing(read/10+1), pages[read%len(pages)]
			if read%10 == 0 {
				bot.Fetch(at-1.5, from, sim.Origin+"/")
			}
			bot.Fetch(at, page, sim.Origin+from)
			for _, asset := range w.Assets(page) {
				if !strings.HasPrefix(asset.Target, "/static/") {
					bot.Send(at+w.Between(0.1, 1), asset)
				}
			}
			read++
		}
	}
}

func softMissDiscovery(w *sim.World) {
	shell := w.Size(5200)
	w.Rewrite(func(_ float64, hit *sim.Hit) bool {
		if hit.Status == 404 {
			hit.Status, hit.ResponseBytes = 200, shell
		}
		return true
	})
	for range 2 {
		host, start := disguised(w), sim.Onset+w.Between(0, 120)
		for at := range w.Beats(start, start+w.Between(250, 450), w.Between(0.4, 1.5), 0.3) {
			name := w.Pick("/", "/", "/admin/", "/internal/") + w.Word()
			for i, ending := range []string{"", "/", ".bak"} {
				host.Send(at+0.1*float64(i), sim.Request{Target: name + ending, Bytes: shell})
			}
		}
	}
}

func prefixHoppingCopy(w *sim.World) {
	views := []string{"", "?print=1", "?lang=de", "?lang=fr", "?lang=es", "?view=comments", "?view=history"}
	regulars(w, 0.06, func(person sim.Client, at float64) {
		page := w.Page()
		person.Fetch(at, page, sim.Origin+"/")
		person.Fetch(at+w.Skewed(10, 2), page+w.Pick(views[1:]...), sim.Origin+page)
	})
	bot, pages, prefix := w.Bot(), w.AllPages(), w.Address6().As16()
	slices.Sort(pages)
	done, left := 0, 0
	for at := range w.Arrivals(sim.Onset, sim.End, w.Between(2.5, 4.5)) {
		if left == 0 {
			prefix[6], prefix[7], prefix[15] = byte(w.IntN(256)), byte(w.IntN(256)), byte(w.IntN(256))
			bot.Addr, bot.Agent, left = netip.AddrFrom16(prefix), w.CommonBrowser(), w.Some(2, 6)
		}
		page := pages[done/len(views)%len(pages)]
		bot.Send(at, sim.Request{Target: page + views[done%len(views)], Bytes: w.PageSize(page)})
		done, left = done+1, left-1
	}
}
