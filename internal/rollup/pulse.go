package rollup

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

const (
	// BeatSeconds is the step of a [Pulse].
	BeatSeconds = 5
	// PulseLength is how far back it reaches.
	PulseLength = 80 * time.Minute

	beats = int64(PulseLength / time.Second / BeatSeconds)
	// maxEffects bounds each half of their memory, which takes about 60 bytes a subject.
	maxEffects = 1 << 17
)

// Pulse is the latest traffic as it happens, and what each subject's decisions have met. It only serves people
// who are watching: it is never saved, and nothing is decided by it. The zero value is empty and safe for concurrent use.
type Pulse struct {
	mu    sync.Mutex
	sites map[string]*sitePulse
	// The effects forget their older half when full.
	young, old map[uint64]Effect
}

type sitePulse struct {
	beats  [beats]Beat
	latest Latest
}

// Beat counts the requests of one step. Suspect and Refused do not overlap.
type Beat struct {
	Second                             int64
	Requests, Suspect, Refused, Errors int64 `json:",omitempty"`
}

// Latest has the seconds of the latest request and of the latest refusal, or 0.
type Latest struct{ Event, Refusal int64 }

// Effect counts the requests that met a subject's decisions, or those of a campaign and all its members.
type Effect struct {
	Requests, Refused int64
	// MetIn is the latest minute in which one met an enforced challenge or ban, and RefusedIn that in which one was refused for it.
	MetIn, RefusedIn int64
}

// Note adds a sheet.
func (p *Pulse) Note(sheet *Sheet, names Names) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := range sheet.Cells {
		if name := names.Site(sheet.Cells[i].Site); name != "" {
			p.site(name).note(&sheet.Cells[i])
		}
	}
	for i := range sheet.Hits {
		hit := &sheet.Hits[i]
		campaign := schemas.Subject{Kind: schemas.KindCampaign, ID: hit.Step.Campaign}
		if hit.Step.ID != "" {
			p.credit(hit.Step.Subject, hit)
		}
		if campaign.ID != "" && campaign != hit.Step.Subject {
			p.credit(campaign, hit)
		}
	}
}

func (p *Pulse) site(name string) *sitePulse {
	site := p.sites[name]
	if site == nil {
		if site = new(sitePulse); p.sites == nil {
			p.sites = map[string]*sitePulse{}
		}
		p.sites[name] = site
	}
	return site
}

func (s *sitePulse) note(cell *Cell) {
	c, number := &cell.Counts, max(cell.Second, 0)/BeatSeconds
	if s.latest.Event = max(s.latest.Event, cell.Second); c.Refused > 0 {
		s.latest.Refusal = max(s.latest.Refusal, cell.Second)
	}
	beat := &s.beats[number%beats]
	switch second := number * BeatSeconds; {
	case second < beat.Second:
		return
	case second > beat.Second:
		*beat = Beat{Second: second}
	}
	more := Beat{Requests: c.Requests, Refused: c.Refused, Errors: c.Statuses[3]}
	if cell.Suspect {
		more.Suspect = c.Requests - c.Refused
	}
	beat.Add(more)
}

// Add adds the counts of another beat.
func (b *Beat) Add(more Beat) {
	add(&b.Requests, more.Requests)
	add(&b.Suspect, more.Suspect)
	add(&b.Refused, more.Refused)
	add(&b.Errors, more.Errors)
}

func effectKey(s schemas.Subject) uint64 {
	return xxh3.HashStringSeed(s.ID, measure.Mix(hashAddr(s.Prefix.Addr()), xxh3.HashStringSeed(string(s.Kind), uint64(s.Prefix.Bits()))))
}

func (p *Pulse) credit(subject schemas.Subject, hit *Hit) {
	key := effectKey(subject)
	effect, known := p.young[key]
	if !known {
		if effect = p.old[key]; p.young == nil || len(p.young) >= maxEffects {
			p.young, p.old = map[uint64]Effect{}, p.young
		}
	}
	add(&effect.Requests, hit.Counts.Requests)
	add(&effect.Refused, hit.Counts.Refused)
	if hit.Step.Action >= schemas.Challenge && !hit.Step.Observed {
		if effect.MetIn = max(effect.MetIn, hit.Minute); hit.Counts.Refused > 0 {
			effect.RefusedIn = max(effect.RefusedIn, hit.Minute)
		}
	}
	p.young[key] = effect
}

// Effect gives what a subject's or a campaign's decisions have met, on all sites.
func (p *Pulse) Effect(subject schemas.Subject) Effect {
	key := effectKey(subject)
	p.mu.Lock()
	defer p.mu.Unlock()
	if effect, known := p.young[key]; known {
		return effect
	}
	return p.old[key]
}

// Beats gives the steps of a span that had traffic on a site, or for "" on any, oldest first.
func (p *Pulse) Beats(site string, since, until time.Time) (list []Beat, latest Latest) {
	p.mu.Lock()
	defer p.mu.Unlock()
	sums := map[int64]Beat{}
	for name, s := range p.sites {
		if site != "" && site != name {
			continue
		}
		latest = Latest{max(latest.Event, s.latest.Event), max(latest.Refusal, s.latest.Refusal)}
		for _, beat := range &s.beats {
			if beat.Requests > 0 && beat.Second >= since.Unix() && beat.Second < until.Unix() {
				beat.Add(sums[beat.Second])
				sums[beat.Second] = beat
			}
		}
	}
	return slices.SortedFunc(maps.Values(sums), func(a, b Beat) int { return cmp.Compare(a.Second, b.Second) }), latest
}

// Unwritten copies the traffic and vectors of a site's open pages, or for "" of all sites'.
func (b *Book) Unwritten(site string) (pages []Page) {
	for _, page := range b.Open {
		if site == "" || site == page.Site {
			pages = append(pages, Page{
				Site: page.Site, Minute: page.Minute,
				Traffic: slices.Clone(page.Traffic), Ordinary: slices.Clone(page.Ordinary), Findings: slices.Clone(page.Findings),
			})
		}
	}
	return pages
}
