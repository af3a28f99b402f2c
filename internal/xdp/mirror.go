package xdp

import (
	"errors"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/levee/levee/internal/xdp/internal/filter"
	"github.com/levee/levee/schemas"
)

// batchSize is the work between two looks at new decisions. It takes a few milliseconds.
const batchSize = 2048

// slot is what is known of one prefix.
type slot struct {
	prefix    netip.Prefix
	decisions []*schemas.Decision
	// inline backs decisions while there is only one, as there nearly always is.
	inline [1]*schemas.Decision
	// wanted is the expiry that the kernel should have and held the one that it has, in Unix nanoseconds. Zero is none.
	wanted, held int64
	// round is the latest reconciliation that saw or wrote the entry.
	round uint32
	// pending and waiting say that it is in the mirror's list of that name.
	pending, waiting bool
}

// tally counts slots.
type tally struct {
	wanted, held int
	// inForce are both wanted and held, and short are held for less long than wanted, or not at all.
	inForce, short int
}

func (t *tally) add(s *slot, sign int) {
	if s.wanted != 0 {
		t.wanted += sign
	}
	if s.held != 0 {
		t.held += sign
	}
	if s.wanted != 0 && s.held != 0 {
		t.inForce += sign
	}
	if s.wanted > s.held {
		t.short += sign
	}
}

// mirror keeps one of the kernel's lists equal to what the decisions ask for. Only lookUp is for other goroutines.
type mirror struct {
	list   filter.List
	kernel filter.Filter
	now    func() time.Time
	// wantedUntil gives the expiry that a prefix should have.
	wantedUntil func(prefix netip.Prefix, decisions []*schemas.Decision, now time.Time) time.Time

	// mu guards the writes to slots and to their expiries against lookUp.
	mu    sync.Mutex
	slots table[netip.Prefix, slot]
	tally
	// pending are to be looked at again, the last first, so that a new ban overtakes a million old ones.
	// Like waiting it may point to a slot that has been dropped or used again, so only the slot's own fields count.
	pending []*slot
	// waiting found the list full. Some may no longer be wanted.
	waiting []*slot
	round   uint32
	// repairs counts the entries that a reconciliation found missing, changed or unasked for.
	repairs uint64
	// entries is memory that each batch uses again.
	entries []filter.Entry
}

func (m *mirror) lookUp(prefix netip.Prefix) (wanted, held int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if s := m.slots.find(prefix); s != nil {
		return s.wanted, s.held
	}
	return 0, 0
}

// touch gives a prefix's slot, and has it looked at next.
func (m *mirror) touch(prefix netip.Prefix) *slot {
	m.mu.Lock()
	s := m.slots.ensure(prefix)
	m.mu.Unlock()
	if !s.prefix.IsValid() {
		s.prefix, s.decisions = prefix, s.inline[:0]
	}
	s.pending = false
	m.queue(s)
	return s
}

func (m *mirror) queue(s *slot) {
	if !s.pending {
		s.pending, m.pending = true, append(m.pending, s)
	}
}

// expect makes room at once, which is faster than growing.
func (m *mirror) expect(count int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.slots.reserve(count)
	m.pending = slices.Grow(m.pending, max(count-len(m.pending), 0))
}

func (m *mirror) set(s *slot, wanted, held int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.add(s, -1)
	s.wanted, s.held = wanted, held
	m.add(s, 1)
}

// writeBatch brings some pending slots up to date, and tells of each expired decision that it forgets.
// What it fails to write waits for the next reconciliation.
func (m *mirror) writeBatch(forget func(*schemas.Decision)) error {
	rest := max(len(m.pending)-batchSize, 0)
	batch, now, room := m.pending[rest:], m.now(), m.kernel.Capacity()[m.list]-m.held
	if m.pending = m.pending[:rest]; rest == 0 {
		m.pending = nil
	}
	puts, deletes := make([]*slot, 0, len(batch)), []*slot(nil)
	for _, s := range slices.Backward(batch) {
		if !s.pending {
			continue
		}
		switch m.judge(s, now, forget); {
		case s.wanted == s.held:
			m.dropIfIdle(s)
		case s.wanted == 0:
			deletes, room = append(deletes, s), room+1
		case s.held != 0:
			puts = append(puts, s)
		case room > 0:
			puts, room = append(puts, s), room-1
		case !s.waiting:
			s.waiting, m.waiting = true, append(m.waiting, s)
		}
	}
	m.admit(room)
	return errors.Join(m.delete(deletes), m.put(puts))
}

func (m *mirror) judge(s *slot, now time.Time, forget func(*schemas.Decision)) {
	s.pending = false
	s.decisions = slices.DeleteFunc(s.decisions, func(d *schemas.Decision) bool {
		ended := !d.Expires.After(now)
		if ended {
			forget(d)
		}
		return ended
	})
	var wanted int64
	if until := m.wantedUntil(s.prefix, s.decisions, now); until.After(now) {
		wanted = until.UnixNano()
	}
	m.set(s, wanted, s.held)
}

// admit makes waiting slots pending again while there is room, the latest first.
func (m *mirror) admit(room int) {
	for room > 0 && len(m.waiting) > 0 {
		s := m.waiting[len(m.waiting)-1]
		if s.waiting, m.waiting = false, m.waiting[:len(m.waiting)-1]; s.wanted > s.held {
			m.queue(s)
			room--
		}
	}
}

func (m *mirror) put(slots []*slot) error {
	if len(slots) == 0 {
		return nil
	}
	now := m.now().UnixNano()
	m.entries = m.entries[:0]
	for _, s := range slots {
		m.entries = append(m.entries, filter.Entry{Prefix: s.prefix, Left: time.Duration(s.wanted - now)})
	}
	return m.noteWritten(slots, m.kernel.Put(m.list, m.entries))
}

func (m *mirror) delete(slots []*slot) error {
	if len(slots) == 0 {
		return nil
	}
	prefixes := make([]netip.Prefix, len(slots))
	for i, s := range slots {
		prefixes[i] = s.prefix
	}
	return m.noteWritten(slots, m.kernel.Delete(m.list, prefixes))
}

func (m *mirror) noteWritten(slots []*slot, err error) error {
	if err != nil {
		return err
	}
	for _, s := range slots {
		s.round = m.round
		m.set(s, s.wanted, s.wanted)
		m.dropIfIdle(s)
	}
	return nil
}

func (m *mirror) dropIfIdle(s *slot) {
	if s.wanted == 0 && s.held == 0 && len(s.decisions) == 0 && !s.pending {
		m.mu.Lock()
		m.slots.delete(s.prefix)
		m.mu.Unlock()
	}
}
