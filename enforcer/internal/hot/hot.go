// Package hot finds the rate above which a key stands out from its peers.
//
// Everything takes the time as an argument, is safe for concurrent use, and has a fixed size.
package hot

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"
)

const (
	sampleSize = 1024
	// A sponsor, such as an address, may bring maxSponsored keys into a period's sample. Otherwise one client could
	// make up ids until the quartiles were its own.
	sponsorSlots, maxSponsored = 8192, 4
	// leastSpread stands in for the IQR, as a share of the median, where the peers are all alike.
	leastSpread = 1.0 / 3
	// rechecks is how often in a period the threshold may be raised.
	rechecks = 200
)

// Settings have no zero values.
type Settings struct {
	Period time.Duration
	// Factor multiplies the IQR. Floor is the least threshold.
	Factor, Floor float64
	MinPeers      int
}

// Peers counts the requests of an even sample of keys. The zero value is ready.
type Peers struct {
	mu sync.Mutex
	// sample is made on first use.
	sample           *sample
	began, rechecked time.Time
	// threshold is 0 if the last period had too few peers.
	threshold float64
	seen      int
}

// sample gives each slot to the key of the lowest rank. Such a key has held it since its first request, so its count is whole.
type sample struct {
	salt      uint64
	slots     [sampleSize]peer
	sponsored [sponsorSlots]uint8
}

type peer struct{ rank, count uint32 }

// Count notes a request, and gives the requests in a period above which a key is hot, or 0 if none can be.
// The key and the sponsor are keyed hashes.
func (p *Peers) Count(s *Settings, now time.Time, key, sponsor uint64) (threshold float64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sample == nil {
		p.sample, p.began = new(sample), now
	}
	if age := now.Sub(p.began).Abs(); age >= s.Period {
		if p.threshold, p.seen = p.sample.fence(s); age >= 2*s.Period {
			p.threshold, p.seen = 0, 0
		}
		*p.sample, p.began = sample{salt: p.sample.salt + 1}, now
	}
	p.sample.count(key, sponsor)
	return p.threshold
}

// Recheck raises the threshold to that of the period under way, so that no key is hot when all grow busy at once.
// It reports whether it did.
func (p *Peers) Recheck(s *Settings, now time.Time) (threshold float64, raised bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.threshold > 0 && now.Sub(p.rechecked).Abs() >= s.Period/rechecks {
		running, _ := p.sample.fence(s)
		p.rechecked, p.threshold, raised = now, max(p.threshold, running), running > p.threshold
	}
	return p.threshold, raised
}

// State gives the threshold, and how many peers the last period's sample had.
func (p *Peers) State(s *Settings, now time.Time) (threshold float64, peers int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now.Sub(p.began) >= 2*s.Period {
		return 0, 0
	}
	return p.threshold, p.seen
}

func (s *sample) count(key, sponsor uint64) {
	// The salt gives each period another sample.
	mixed := (key ^ s.salt*0x9e3779b97f4a7c15) * 0xd6e8feb86659fd93
	slot, rank, sponsored := &s.slots[mixed>>32%sampleSize], uint32(mixed>>42^mixed), &s.sponsored[sponsor%sponsorSlots]
	switch {
	case slot.count > 0 && slot.rank == rank:
		slot.count++
	case (slot.count == 0 || rank < slot.rank) && *sponsored < maxSponsored:
		*slot = peer{rank, 1}
		*sponsored++
	}
}

func (s *sample) fence(settings *Settings) (threshold float64, peers int) {
	sorted := s.slots
	held := slices.DeleteFunc(sorted[:], func(p peer) bool { return p.count == 0 })
	if len(held) < settings.MinPeers {
		return 0, len(held)
	}
	slices.SortFunc(held, func(a, b peer) int { return cmp.Compare(a.count, b.count) })
	quartile := func(n int) float64 { return float64(held[len(held)*n/4].count) }
	spread := max(quartile(3)-quartile(1), leastSpread*quartile(2))
	return math.Ceil(max(quartile(2)+settings.Factor*spread, settings.Floor)), len(held)
}
