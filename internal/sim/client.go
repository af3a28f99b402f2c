package sim

import (
	"cmp"
	"math"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/schemas"
)

// Origin is the site's own URL, as referers give it.
const Origin = "https://www.example.com"

// Reaction is what a client does when a gate stops it. Solve may be joined to one other, which then answers
// all that is no puzzle: Solve|Move.
type Reaction uint8

// The reactions. They matter only where the loop is closed.
const (
	// Ignore carries on as planned.
	Ignore Reaction = 1 << iota
	// BackOff waits, and tries the request again a few times.
	BackOff
	// Solve answers the puzzle, and shows its pass from then on.
	Solve
	// Move carries on from a new address.
	Move
	// Leave sends nothing more.
	Leave
)

// Client is one sender. A copy is the same client, also with another address or agent.
type Client struct {
	world *World
	id    int
	// unlabelled is a real log's visitor of whom the truth is not known.
	unlabelled bool
	recorded   netip.Addr

	Addr  netip.Addr
	Agent string
	// User is who has signed in. A rich log vouches for it, and a combined log has it as a claim.
	User string
	// Device and Fingerprint show only in a rich log. An empty Fingerprint is the one that fits Agent.
	Device, Fingerprint string

	Abusive bool
	// Kind names its group, such as "feed-reader". Harm is measured for each kind.
	Kind string
	// OnStop, if zero, is Ignore for an abuser, Solve for an honest browser and BackOff for an honest program.
	OnStop Reaction
	// Pool is how many more addresses it has to Move to. Zero is no bound.
	Pool int
}

// Person gives an honest browser at a new address.
func (w *World) Person() Client {
	w.clients++
	return Client{world: w, id: w.clients, Addr: w.Address(), Agent: w.Browser()}
}

// Visitor gives an honest browser with a common agent. A fifth are on IPv6, as in the backgrounds.
func (w *World) Visitor(kind string) Client {
	c := w.Person().As(w.CommonBrowser()).OfKind(kind)
	if w.Chance(0.2) {
		c.Addr = w.Address6()
	}
	return c
}

// Bot gives an abuser at a new address that claims to be a browser.
func (w *World) Bot() Client {
	bot := w.Person()
	bot.Abusive = true
	return bot
}

// SenderOf gives the client that sent a hit.
func (w *World) SenderOf(hit *Hit) Client {
	return Client{
		world: w, id: hit.Who, unlabelled: hit.Unlabelled, recorded: hit.Recorded,
		Addr: hit.Client, Agent: hit.Agent, User: hit.User, Device: hit.Device, Fingerprint: hit.TLSFingerprint,
		Abusive: hit.Abusive, Kind: hit.Kind, OnStop: hit.OnStop, Pool: hit.Pool,
	}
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

// OfKind gives the client as one of a group.
func (c Client) OfKind(kind string) Client {
	c.Kind = kind
	return c
}

// Request is what a client asks for and gets. The zero values mean GET and 200.
type Request struct {
	Method, Target, Referer string
	Status                  int
	Bytes                   int64

	// Message is the type of a signalling message, which has no method. Like Sent and Took, it shows only in a rich log.
	Message string
	// Sent is the size of the request, and Took the seconds until its answer. Zero gives an ordinary figure.
	Sent int64
	Took float64
}

// Get is a request that one of the site's own pages led to.
func Get(from, target string, status int, bytes int64) Request {
	return Request{Target: target, Referer: Origin + from, Status: status, Bytes: bytes}
}

// Post submits a form that one of the site's own pages holds.
func Post(from, target string, status int, bytes int64) Request {
	return Request{Method: "POST", Target: target, Referer: Origin + from, Status: status, Bytes: bytes}
}

// Send adds a request and gives its event for further changes. The pointer is valid until the next request.
func (c Client) Send(at float64, r Request) *schemas.Event {
	w := c.world
	path, query, _ := strings.Cut(r.Target, "?")
	since := time.Duration(math.Floor(at)) * time.Second
	if w.exact {
		since = time.Duration(math.Floor(at*1000)) * time.Millisecond
	}
	e := schemas.Event{
		Time: w.Start.Add(since), Client: c.Addr, User: c.User, Agent: c.Agent, MessageType: r.Message,
		Method: r.Method, Path: path, Query: query, Referer: r.Referer, Status: cmp.Or(r.Status, 200), ResponseBytes: r.Bytes,
	}
	if r.Message == "" {
		e.Method = cmp.Or(r.Method, "GET")
	}
	if w.rich {
		c.enrich(&e, r)
	}
	kind := "honest"
	if c.Abusive {
		kind = "abuser"
	} else if c.unlabelled {
		kind = ""
	}
	if len(w.hits) == cap(w.hits) {
		w.hits = slices.Grow(w.hits, len(w.hits)) // Left to append, growing by quarters is most of a world's cost.
	}
	w.hits = append(w.hits, Hit{
		Event: e, Abusive: c.Abusive, Unlabelled: c.unlabelled, Recorded: c.recorded,
		Who: c.id, Kind: cmp.Or(c.Kind, kind), OnStop: c.reaction(), Pool: c.Pool,
	})
	return &w.hits[len(w.hits)-1].Event
}

// enrich gives honest clients and abusers the same ordinary figures, so that no default tells them apart.
func (c Client) enrich(e *schemas.Event, r Request) {
	w := c.world
	sent, took := 600.0, 0.04
	if r.Message != "" {
		sent, took = 180, 0.003
	}
	e.Device, e.Authenticated = c.Device, c.User != "" || c.Device != ""
	e.TLSFingerprint = cmp.Or(c.Fingerprint, FingerprintOf(c.Agent))
	e.RequestBytes = cmp.Or(r.Sent, w.Size(sent))
	e.Duration, e.HasDuration = time.Duration(1000*cmp.Or(r.Took, w.Skewed(took, 2)))*time.Millisecond, true
}

func (c Client) reaction() Reaction {
	switch {
	case c.OnStop != 0:
		return c.OnStop
	case c.Abusive:
		return Ignore
	case strings.HasPrefix(c.Agent, "Mozilla/") && !strings.Contains(c.Agent, "+http"):
		return Solve
	}
	return BackOff
}

// FingerprintOf gives the TLS fingerprint of the program that an agent names.
func FingerprintOf(agent string) string {
	for _, known := range [...]struct{ mark, fingerprint string }{
		{"Firefox/", "t13d1717h2_5b57614c22b0_3cbfd9057e0d"},
		{"Chrome/", "t13d1516h2_8daaf6152771_d8a2da3f94cd"},
		{"Safari/", "t13d2014h2_a09f3c656075_7f0f34a4126d"},
		{"CFNetwork/", "t13d2013h2_a09f3c656075_7f0f34a4126d"},
		{"okhttp/", "t13d1513h2_8daaf6152771_eca864cca44a"},
	} {
		if strings.Contains(agent, known.mark) {
			return known.fingerprint
		}
	}
	return "t13d3112h1_e8f1e7e78f70_b26ce05bbdd6"
}

// Open loads a page and, as a browser with an empty cache would, its assets.
func (c Client) Open(at float64, page string) { c.Land(at, page, "") }

// Land opens a page by way of a link.
func (c Client) Land(at float64, page, referer string) {
	c.Fetch(at, page, referer)
	c.LoadAssets(at, page)
}

// Fetch asks for a page alone, as a script or a browser with a warm cache does.
func (c Client) Fetch(at float64, page, referer string) {
	c.Send(at, Request{Target: page, Referer: referer, Bytes: c.world.PageSize(page)})
}

// LoadAssets fetches the assets of a page that has just come.
func (c Client) LoadAssets(at float64, page string) {
	for _, asset := range c.world.Assets(page) {
		c.Send(at+0.1+c.world.Float64(), asset)
	}
}
