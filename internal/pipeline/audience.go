package pipeline

import (
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/internal/features"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/schemas"
)

const (
	// A site's sample has up to maxGlimpses requests from each of the last glimpseMinutes, and the open one.
	maxGlimpses, glimpseMinutes = 1024, 5
	maxGlimpseBytes             = 256
)

// Audience counts the recent requests that a decision on a route would meet.
type Audience struct {
	// From is the time of the earliest request that was looked at.
	From time.Time `json:"from,omitzero"`
	// Sampled says that the counts are estimates.
	Sampled      bool  `json:"sampled,omitempty"`
	SiteRequests int64 `json:"site_requests"`
	// Challenged would be, and came from at least Addresses senders.
	Challenged int64 `json:"challenged"`
	Addresses  int   `json:"addresses"`
	// Browsers, ClaimedCrawlers and Tools divide Challenged by what the agents claim. Only a browser can solve a puzzle.
	Browsers        int64 `json:"browsers"`
	ClaimedCrawlers int64 `json:"claimed_crawlers"`
	Tools           int64 `json:"tools"`
	// Established is the part of Challenged from established visitors, and AlreadyStopped the part that met a challenge or a ban anyway.
	Established    int64 `json:"established"`
	AlreadyStopped int64 `json:"already_stopped"`
	// The rest are on the route and would pass: established visitors', verified crawlers', and those of the allowlist and the like.
	SparedVisitors int64 `json:"spared_visitors"`
	SparedCrawlers int64 `json:"spared_crawlers"`
	SparedAllowed  int64 `json:"spared_allowed"`
}

// Add takes in the audience of other senders.
func (a *Audience) Add(other *Audience) {
	if a.From.IsZero() || !other.From.IsZero() && other.From.Before(a.From) {
		a.From = other.From
	}
	a.Sampled, a.Addresses = a.Sampled || other.Sampled, a.Addresses+other.Addresses
	a.SiteRequests, a.Challenged = a.SiteRequests+other.SiteRequests, a.Challenged+other.Challenged
	a.Browsers, a.ClaimedCrawlers, a.Tools = a.Browsers+other.Browsers, a.ClaimedCrawlers+other.ClaimedCrawlers, a.Tools+other.Tools
	a.Established, a.AlreadyStopped = a.Established+other.Established, a.AlreadyStopped+other.AlreadyStopped
	a.SparedVisitors, a.SparedCrawlers = a.SparedVisitors+other.SparedVisitors, a.SparedCrawlers+other.SparedCrawlers
	a.SparedAllowed += other.SparedAllowed
}

// AudienceQuery asks whom traits would meet on a site, or on all, in the minutes before a time.
type AudienceQuery struct {
	Site   string
	Traits schemas.Traits
	Now    time.Time
}

// glimpse is what a preview needs of one request.
type glimpse struct {
	path, method string
	sender       uint64
	// rank is n or more for one request in 2^n.
	rank                           uint8
	claim                          classify.Claim
	referred, established, stopped bool
	crawler, allowed               bool
}

// minuteSample holds the requests of a minute that have at least a rank, which rises whenever it is full.
type minuteSample struct {
	minute, first int64
	seen          uint64
	rank          uint8
	kept          []glimpse
}

// siteSample is never saved, and nothing that is decided depends on it.
type siteSample [glimpseMinutes + 1]minuteSample

// glimpse offers a request to its site's sample. On a busy site that takes one multiplication for nearly all.
func (c *counter) glimpse(o *features.Observation) {
	e := o.Event
	second := e.Time.Unix()
	m := &c.samples[o.Site][uint64(second/60)%uint64(len(siteSample{}))]
	switch {
	case second/60 < m.minute:
		return
	case second/60 > m.minute:
		clear(m.kept)
		*m = minuteSample{minute: second / 60, first: second, kept: m.kept[:0]}
	}
	m.seen++
	const golden = 0x9e3779b97f4a7c15
	rank := uint8(bits.LeadingZeros64(m.seen * golden))
	for rank >= m.rank && len(m.kept) == maxGlimpses {
		m.rank++
		m.kept = slices.DeleteFunc(m.kept, func(g glimpse) bool { return g.rank < m.rank })
	}
	if rank < m.rank {
		return
	}
	site, guard := c.hosts.names[o.Site], c.set.Exemptions.OfEvent(e)
	_, established := c.set.Visitors.Since(site, e.Sender())
	// The event's strings pin a block of the log.
	detach := func(text string) string { return strings.Clone(text[:min(len(text), maxGlimpseBytes)]) }
	m.kept = append(m.kept, glimpse{
		method: detach(e.Method), path: detach(e.Path), sender: o.Sender.ID, rank: rank, claim: o.Claim,
		referred: e.Referer != "", established: established, stopped: o.Verdict >= schemas.Challenge,
		crawler: guard == match.GuardCrawler, allowed: guard != "" || c.set.Allows(site, e.Sender(), e.Time),
	})
}

// Audience looks through the sample of recent requests.
func (c *Core) Audience(query *AudienceQuery) Audience { return c.counter.audience(query) }

// Audience looks through the sample of this share's recent requests.
func (s *Share) Audience(query *AudienceQuery) Audience { return s.audience(query) }

func (c *counter) audience(query *AudienceQuery) (all Audience) {
	senders := map[uint64]bool{}
	for site := range c.samples {
		if query.Site != schemas.AllSites && query.Site != c.hosts.names[site] {
			continue
		}
		for i := range c.samples[site] {
			if m := &c.samples[site][i]; m.seen > 0 && query.Now.Unix()/60-m.minute <= glimpseMinutes {
				part := m.audience(&query.Traits, senders)
				all.Add(&part)
			}
		}
	}
	all.Addresses = len(senders)
	return all
}

func (m *minuteSample) audience(traits *schemas.Traits, senders map[uint64]bool) Audience {
	a, weight := Audience{From: time.Unix(m.first, 0).UTC(), Sampled: m.rank > 0, SiteRequests: int64(m.seen)}, int64(1)<<m.rank
	count := func(applies bool, sum *int64) {
		if applies {
			*sum += weight
		}
	}
	for i := range m.kept {
		g := &m.kept[i]
		e := schemas.Event{Method: g.method, Path: g.path}
		if g.referred {
			e.Referer = "-"
		}
		switch request := (match.Request{Event: &e}); {
		case !request.HasTraitsAsStranger(traits):
		case g.crawler:
			a.SparedCrawlers += weight
		case g.allowed:
			a.SparedAllowed += weight
		case g.established && traits.Strangers:
			a.SparedVisitors += weight
		default:
			a.Challenged, senders[g.sender] = a.Challenged+weight, true
			count(g.claim == classify.Browser, &a.Browsers)
			count(g.claim == classify.Crawler, &a.ClaimedCrawlers)
			count(g.claim == classify.Tool, &a.Tools)
			count(g.established, &a.Established)
			count(g.stopped, &a.AlreadyStopped)
		}
	}
	a.SiteRequests = max(a.SiteRequests, a.Challenged)
	return a
}
