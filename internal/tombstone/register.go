package tombstone

import (
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/levee/levee/internal/wake"
	"github.com/levee/levee/schemas"
)

// Register holds the stones that one process knows of. It is safe for concurrent use, and a nil one covers nothing.
type Register struct {
	hashes   func(schemas.Subject) []schemas.Digest
	lifetime time.Duration
	// Changed gets a signal after each change.
	Changed chan struct{}

	writing sync.Mutex
	stones  atomic.Pointer[Stones]
	// latest is the second of the latest stone. Anything after it is passed without hashing.
	latest atomic.Int64
}

// NewRegister makes an empty register, given the hashes of a subject under every key and how long a new stone is kept.
func NewRegister(hashes func(schemas.Subject) []schemas.Digest, lifetime time.Duration) *Register {
	r := &Register{hashes: hashes, lifetime: lifetime, Changed: make(chan struct{}, 1)}
	r.stones.Store(&Stones{})
	r.latest.Store(math.MinInt64)
	return r
}

// Stones gives all that are held. They must not be changed.
func (r *Register) Stones() Stones {
	if r == nil {
		return nil
	}
	return *r.stones.Load()
}

// Cut gives the stones that would forget a subject up to a time.
func (r *Register) Cut(subject schemas.Subject, at time.Time) Stones {
	stones := Stones{}
	for _, hash := range r.hashes(subject) {
		stones.Add(hash, Stone{At: at.UTC(), Until: at.UTC().Add(r.lifetime).Truncate(time.Second)})
	}
	return stones
}

// Forget adds a subject's stones.
func (r *Register) Forget(subject schemas.Subject, at time.Time) {
	if r != nil {
		r.Add(r.Cut(subject, at))
	}
}

// Add takes in stones from elsewhere.
func (r *Register) Add(stones Stones) {
	r.writing.Lock()
	defer r.writing.Unlock()
	if held := r.Stones(); len(stones.Beyond(held)) > 0 {
		r.replace(held.With(stones))
	}
}

// Expire drops the stones whose time is up.
func (r *Register) Expire(now time.Time) {
	r.writing.Lock()
	defer r.writing.Unlock()
	if kept := r.Stones().Kept(now); len(kept) < len(r.Stones()) {
		r.replace(kept)
	}
}

func (r *Register) replace(stones Stones) {
	latest := int64(math.MinInt64)
	for _, stone := range stones {
		latest = max(latest, stone.At.Unix())
	}
	r.stones.Store(&stones)
	r.latest.Store(latest)
	wake.Nudge(r.Changed)
}

// Covers reports whether what a subject did at a time is forgotten.
func (r *Register) Covers(subject schemas.Subject, at time.Time) bool {
	return r != nil && at.Unix() <= r.latest.Load() && r.Stones().Cover(at, r.hashes(subject)...)
}

// CoversEvent reports whether an event is forgotten as its sender's, its user's or its device's.
func (r *Register) CoversEvent(e *schemas.Event) bool {
	if r == nil || e.Time.Unix() > r.latest.Load() {
		return false
	}
	return r.Covers(e.Sender(), e.Time) ||
		e.User != "" && r.Covers(schemas.Subject{Kind: schemas.KindUser, ID: e.User}, e.Time) ||
		e.Device != "" && r.Covers(schemas.Subject{Kind: schemas.KindDevice, ID: e.Device}, e.Time)
}
