// Package reputation scores devices by what they have done, in bounded memory.
//
// A [Book] answers from memory, takes the time as an argument, and is safe for concurrent use. It knows devices by keyed hashes.
package reputation

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/levee/levee/enforcer/internal/marks"
)

const (
	// Capacity is how many devices a book holds. A newcomer displaces the lowest score among ways of them.
	Capacity = 1 << 18
	ways     = 8
	locks    = 64
	// Memory is how long a reputation lasts without a deed.
	Memory = 30 * 24 * time.Hour
)

type entry struct {
	id uint64
	record
	// shared is the record as the store last had it, and news has a bit for each deed since.
	shared record
	news   uint8
	queued bool
	// checked is when the store was last asked, and 0 before its first answer.
	checked minute
}

// Book holds the scores.
type Book struct {
	locks   [locks]sync.Mutex
	entries []entry
	// since is when scoring began, here or at any gate.
	since atomic.Uint32

	// The rest is for a book that is shared.
	queue chan question
	// strangers has the addresses that brought a device which the store did not know.
	strangers *marks.Table
	// sinceKept belongs to [Book.Sync].
	sinceKept minute
}

// New makes an empty book. One that is shared needs calls to [Book.Sync].
func New(now time.Time, shared bool) *Book {
	b := &Book{entries: make([]entry, Capacity)}
	b.since.Store(uint32(minuteOf(now)))
	if shared {
		b.queue, b.strangers = make(chan question, maxQueued), new(marks.Table)
	}
	return b
}

// Since is when scoring began.
func (b *Book) Since() time.Time { return minute(b.since.Load()).start() }

// Standing is what is known of a device.
type Standing struct {
	Score int
	// Offended says that it has been blamed for something, and Rewarded that a challenge has counted within the hour.
	Offended, Rewarded bool
	// CanGain says that a good request would count now.
	CanGain bool
	// Pending says that the store may know better, and has not answered yet.
	Pending bool
}

// Visit is a device's request. The device and the address are keyed hashes.
type Visit struct {
	Device, Address uint64
	At              time.Time
}

func (b *Book) lock(id uint64) (*sync.Mutex, []entry) {
	set := id % (Capacity / ways)
	mu := &b.locks[set%locks]
	mu.Lock()
	return mu, b.entries[set*ways:][:ways]
}

func find(set []entry, id uint64) *entry {
	for i := range set {
		if set[i].id == id {
			return &set[i]
		}
	}
	return nil
}

func (e *entry) lapsed(now minute) bool { return e.latest() != 0 && now > e.latest()+minutes(Memory) }

// worth is what would be lost with an entry.
func (e *entry) worth(now minute) float32 {
	if e.id == 0 || e.lapsed(now) {
		return -1
	}
	return e.score
}

func enter(set []entry, id uint64, now minute) *entry {
	e := find(set, id)
	if e != nil && !e.lapsed(now) {
		return e
	}
	if e == nil {
		e = &set[0]
		for i := range set {
			if set[i].worth(now) < e.worth(now) {
				e = &set[i]
			}
		}
	}
	*e = entry{id: id}
	return e
}

// Look gives a device's standing, and has the store asked about it once a minute.
func (b *Book) Look(v Visit) Standing {
	mu, set := b.lock(v.Device)
	defer mu.Unlock()
	now := minuteOf(v.At)
	e := enter(set, v.Device, now)
	if e.checked != now {
		b.ask(e, v.Address)
	}
	return Standing{
		Score: int(e.score), Offended: e.blamed != 0, Rewarded: now < e.passed+minutesPerHour, CanGain: e.canGain(now),
		Pending: b.queue != nil && e.checked == 0 && !b.strangers.Within(v.Address, now.start(), time.Minute),
	}
}

// Score changes nothing, and reports whether the device is in memory.
func (b *Book) Score(device uint64, now time.Time) (score int, known bool) {
	mu, set := b.lock(device)
	defer mu.Unlock()
	if e := find(set, device); e != nil && !e.lapsed(minuteOf(now)) {
		return int(e.score), true
	}
	return 0, false
}

// Note counts a deed, and gives the score before and after it.
func (b *Book) Note(s *Settings, v Visit, deed Deed) (before, after int) {
	mu, set := b.lock(v.Device)
	defer mu.Unlock()
	now := minuteOf(v.At)
	e := enter(set, v.Device, now)
	if before = int(e.score); e.apply(s, deed, now) {
		e.news |= 1 << deed
		b.ask(e, v.Address)
	}
	return before, int(e.score)
}

// Forget drops a device from memory.
func (b *Book) Forget(device uint64) {
	mu, set := b.lock(device)
	defer mu.Unlock()
	if e := find(set, device); e != nil {
		*e = entry{}
	}
}

// Count gives how many devices have a score, and how many of those are established.
func (b *Book) Count(s *Settings, now time.Time) (scored, established int) {
	at := minuteOf(now)
	for id := range uint64(Capacity / ways) {
		mu, set := b.lock(id)
		for i := range set {
			if worth := set[i].worth(at); worth > 0 {
				if scored++; int(worth) >= s.Threshold {
					established++
				}
			}
		}
		mu.Unlock()
	}
	return scored, established
}
