// Package sim invents labelled traffic for tests and benchmarks. It sends nothing, and its addresses are reserved ones.
package sim

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/schemas"
)

// A world runs calmly until Onset, when its scenario begins, and stops at End. Times are seconds from its start.
const (
	Onset = 900
	End   = 1500
)

// Epoch is second zero of a world, unless its Start is changed.
var Epoch = time.Date(2026, 5, 4, 10, 0, 0, 0, time.UTC)

// Hit is one request and the truth about its sender.
type Hit struct {
	schemas.Event
	Abusive bool
	// Unlabelled marks a real log's visitor of whom the truth is not known.
	Unlabelled bool
	// Recorded is the address that such a log's visitor, labelled or not, had there.
	Recorded netip.Addr
	// Who numbers the client, whatever address or agent it used. Kind, OnStop and Pool are that client's.
	Who    int
	Kind   string
	OnStop Reaction
	Pool   int
}

// World collects the traffic of one site.
type World struct {
	*rand.Rand
	// Start is the time of second zero.
	Start time.Time
	// Until is the second at which the background ends: End, unless the case asks for longer.
	Until float64

	hits    []Hit
	used    map[netip.Addr]bool
	clients int
	pages   []string
	// layouts has what is known of each page. Other pages have the plain layout.
	layouts map[string]layout
	plain   layout
	// exact keeps milliseconds, and rich fills in the fields that only levee's own event has.
	exact, rich bool
}

// layout is a page's size, if that is fixed, and what a browser with an empty cache then fetches.
type layout struct {
	bytes  int64
	assets []Request
}

// New makes an empty world.
func New(seed uint64) *World {
	w := &World{Rand: rand.New(rand.NewPCG(seed, 0)), Start: Epoch, Until: End, used: map[netip.Addr]bool{}}
	for _, name := range []string{"site.css", "app.js", "logo.svg", "font.woff2"} {
		w.plain.assets = append(w.plain.assets, Request{Target: "/static/" + name, Bytes: 9000})
	}
	w.pages = []string{"/", "/pricing", "/about"}
	for range 60 {
		w.pages = append(w.pages, fmt.Sprintf("/articles/%s-%s-%s-%s", w.Word(), w.Word(), w.Word(), w.Word()))
	}
	return w
}

// Hits gives the traffic in order of time.
func (w *World) Hits() []Hit {
	// Hits are large, so their places are sorted and each hit is moved once.
	type place struct {
		at   time.Duration
		from int
	}
	order := make([]place, len(w.hits))
	for i := range w.hits {
		order[i] = place{w.hits[i].Time.Sub(w.Start), i}
	}
	slices.SortFunc(order, func(a, b place) int { return cmp.Or(cmp.Compare(a.at, b.at), a.from-b.from) })
	for first := range order {
		if order[first].from == first {
			continue
		}
		held, to := w.hits[first], first
		for from := order[to].from; from != first; from = order[to].from {
			w.hits[to], order[to].from, to = w.hits[from], to, from
		}
		w.hits[to], order[to].from = held, to
	}
	return w.hits
}

// Rewrite lets a case change the traffic so far, as an outage does, and drops the hits for which change returns false.
// Requests that change sends are added afterwards.
func (w *World) Rewrite(change func(at float64, hit *Hit) (keep bool)) {
	before := w.hits
	w.hits = nil
	kept := before[:0]
	for i := range before {
		if change(before[i].Time.Sub(w.Start).Seconds(), &before[i]) {
			kept = append(kept, before[i])
		}
	}
	w.hits = append(kept, w.hits...)
}

// Address gives an unused address in 240.0.0.0/4.
func (w *World) Address() netip.Addr {
	for {
		addr := netip.AddrFrom4([4]byte{byte(240 + w.IntN(15)), byte(w.IntN(256)), byte(w.IntN(256)), byte(1 + w.IntN(254))})
		if !w.used[addr] {
			w.used[addr] = true
			return addr
		}
	}
}

// Address6 gives an address in an unused /64 of 2001:db8::/32.
func (w *World) Address6() netip.Addr {
	for {
		bytes := [16]byte{0x20, 0x01, 0x0d, 0xb8}
		binary.BigEndian.PutUint32(bytes[4:], w.Uint32())
		if network := netip.AddrFrom16(bytes); !w.used[network] {
			w.used[network] = true
			binary.BigEndian.PutUint64(bytes[8:], w.Uint64())
			return netip.AddrFrom16(bytes)
		}
	}
}

// Browser gives one of a few hundred agents.
func (w *World) Browser() string {
	system := []string{"Windows NT 10.0; Win64; x64", "Macintosh; Intel Mac OS X 10_15_7", "X11; Linux x86_64", "Linux; Android 10; K"}[w.IntN(4)]
	version := 100 + w.IntN(45)
	if w.IntN(4) == 0 {
		return fmt.Sprintf("Mozilla/5.0 (%s; rv:%d.0) Gecko/20100101 Firefox/%d.0", system, version, version)
	}
	return fmt.Sprintf("Mozilla/5.0 (%s) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/%d.0.0.0 Safari/537.36", system, version)
}

// Page gives one of the site's pages, the first few most often.
func (w *World) Page() string {
	return w.pages[int(math.Pow(w.Float64(), 2.5)*float64(len(w.pages)))]
}

// HotPage is the site's most read article.
func (w *World) HotPage() string { return w.pages[hotPage] }

const hotPage = 3

// AllPages lists the site's pages, the most read first.
func (w *World) AllPages() []string { return slices.Clone(w.pages) }

// PageSize gives the size of one answer for a page.
func (w *World) PageSize(page string) int64 {
	if bytes := w.layouts[page].bytes; bytes > 0 {
		return bytes
	}
	return w.Size(24_000)
}

// Assets gives the requests that a browser with an empty cache makes once it has a page.
func (w *World) Assets(page string) []Request {
	path, _, _ := strings.Cut(page, "?")
	known, ok := w.layouts[page]
	if !ok {
		if known, ok = w.layouts[path]; !ok {
			known = w.plain
		}
	}
	assets := slices.Clone(known.assets)
	for i := range assets {
		assets[i].Referer = Origin + page
	}
	return assets
}

// Line writes an event in nginx's combined format. It escapes nothing.
func Line(e *schemas.Event) string {
	request := ""
	if e.Method != "" {
		request = e.Method + " " + strings.TrimSuffix(e.Path+"?"+e.Query, "?") + " HTTP/1.1"
	}
	return fmt.Sprintf(`%s - %s [%s] "%s" %d %d "%s" "%s"`, e.Client, cmp.Or(e.User, "-"), e.Time.Format("02/Jan/2006:15:04:05 -0700"),
		request, e.Status, e.ResponseBytes, cmp.Or(e.Referer, "-"), cmp.Or(e.Agent, "-"))
}
