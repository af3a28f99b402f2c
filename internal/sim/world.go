// Package sim invents labelled traffic for tests and benchmarks. It sends nothing, and its addresses are reserved ones.
package sim

import (
	"cmp"
	"fmt"
	"iter"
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

// Hit is one request and the truth about its sender.
type Hit struct {
	schemas.Event
	Abusive bool
}

// World collects the traffic of one site.
type World struct {
	*rand.Rand
	// Start is the time of second zero.
	Start time.Time

	hits  []Hit
	used  map[netip.Addr]bool
	pages []string
}

// New makes an empty world.
func New(seed uint64) *World {
	w := &World{Rand: rand.New(rand.NewPCG(seed, 0)), Start: time.Date(2026, 5, 4, 10, 0, 0, 0, time.UTC), used: map[netip.Addr]bool{}}
	w.pages = []string{"/", "/pricing", "/about"}
	for range 60 {
		w.pages = append(w.pages, fmt.Sprintf("/articles/%s-%s-%s-%s", w.Word(), w.Word(), w.Word(), w.Word()))
	}
	return w
}

// Hits gives the traffic in order of time.
func (w *World) Hits() []Hit {
	slices.SortStableFunc(w.hits, func(a, b Hit) int { return a.Time.Compare(b.Time) })
	return w.hits
}

// Client is one sender.
type Client struct {
	world   *World
	Addr    netip.Addr
	Agent   string
	User    string
	Abusive bool
}

// Person gives an honest browser at a new address.
func (w *World) Person() Client { return Client{world: w, Addr: w.Address(), Agent: w.Browser()} }

// Bot gives an abuser at a new address that claims to be a browser.
func (w *World) Bot() Client {
	bot := w.Person()
	bot.Abusive = true
	return bot
}

// From gives the client at another address.
func (c Client) From(address string) Client {
	c.Addr = netip.MustParseAddr(address).Unmap()
	return c
}

// As gives the client under another agent.
func (c Client) As(agent string) Client {
	c.Agent = agent
	return c
}

// Request is what a client asks for and gets. The zero values mean GET and 200.
type Request struct {
	Method, Target, Referer string
	Status                  int
	Bytes                   int64
}

// Send adds a request, stamped to the second as most logs are, and gives its event for further changes.
// The pointer is valid until the next request.
func (c Client) Send(at float64, r Request) *schemas.Event {
	path, query, _ := strings.Cut(r.Target, "?")
	w := c.world
	w.hits = append(w.hits, Hit{Abusive: c.Abusive, Event: schemas.Event{
		Time: w.Start.Add(time.Duration(math.Floor(at)) * time.Second), Client: c.Addr, User: c.User, Agent: c.Agent,
		Method: cmp.Or(r.Method, "GET"), Path: path, Query: query, Referer: r.Referer, Status: cmp.Or(r.Status, 200), ResponseBytes: r.Bytes,
	}})
	return &w.hits[len(w.hits)-1].Event
}

// Origin is the site's own URL, as referers give it.
const Origin = "https://www.example.com"

// Open loads a page and, as a browser with an empty cache would, its assets.
func (c Client) Open(at float64, page string) {
	c.Send(at, Request{Target: page, Bytes: c.world.Size(24_000)})
	for _, asset := range []string{"/static/site.css", "/static/app.js", "/static/logo.svg", "/static/font.woff2"} {
		c.Send(at+0.1+c.world.Float64(), Request{Target: asset, Referer: Origin + page, Bytes: 9000})
	}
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

// Browser gives one of a few hundred agents.
func (w *World) Browser() string {
	system := []string{"Windows NT 10.0; Win64; x64", "Macintosh; Intel Mac OS X 10_15_7", "X11; Linux x86_64", "Linux; Android 10; K"}[w.IntN(4)]
	version := 100 + w.IntN(45)
	if w.IntN(4) == 0 {
		return fmt.Sprintf("Mozilla/5.0 (%s; rv:%d.0) Gecko/20100101 Firefox/%d.0", system, version, version)
	}
	return fmt.Sprintf("Mozilla/5.0 (%s) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/%d.0.0.0 Safari/537.36", system, version)
}

// Word gives a pronounceable name.
func (w *World) Word() string {
	word := make([]byte, 4+w.IntN(5))
	for i := range word {
		letters := [...]string{"bdfghklmnprstvz", "aeiou"}[i%2]
		word[i] = letters[w.IntN(len(letters))]
	}
	return string(word)
}

// Page gives one of the site's pages, the first few most often.
func (w *World) Page() string {
	return w.pages[int(math.Pow(w.Float64(), 2.5)*float64(len(w.pages)))]
}

// HotPage is the site's most read article.
func (w *World) HotPage() string { return w.pages[3] }

// Size varies a typical size.
func (w *World) Size(typical float64) int64 { return int64(typical * math.Exp(0.3*w.NormFloat64())) }

// Arrivals yields random times at a mean rate.
func (w *World) Arrivals(from, to, perSecond float64) iter.Seq[float64] {
	return func(yield func(float64) bool) {
		for at := from + w.ExpFloat64()/perSecond; at < to && yield(at); {
			at += w.ExpFloat64() / perSecond
		}
	}
}

// Beats yields the times of a timer with a random phase, each beat off by up to a share of the period.
func (w *World) Beats(from, to, period, jitter float64) iter.Seq[float64] {
	return func(yield func(float64) bool) {
		for at := from + period*w.Float64(); at < to && yield(at); {
			at += period * (1 + jitter*(2*w.Float64()-1))
		}
	}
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
