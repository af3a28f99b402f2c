package xdp

import (
	"slices"
	"time"

	"github.com/levee/levee/internal/xdp/internal/filter"
)

// maxDrift is how far an expiry in the kernel may be off, as after a step of the wall clock, before it is written again.
const maxDrift = time.Second

// reconcile learns what the kernel really holds, and makes pending whatever differs or has expired.
// It calls pause after each batch, so that new decisions need not wait for the end.
func (m *mirror) reconcile(pause func()) error {
	m.round++
	m.waiting = slices.DeleteFunc(m.waiting, func(s *slot) bool {
		s.waiting = s.wanted > s.held
		return !s.waiting
	})
	began := time.Now()
	err := m.kernel.Scan(m.list, func(entries []filter.Entry) {
		// The kernel may have read these as early as the scan began.
		now, lateBy := m.now().UnixNano(), time.Since(began)
		for _, entry := range entries {
			m.compare(entry, now, lateBy)
		}
		pause()
	})
	if err != nil {
		return err
	}
	count, now := 0, m.now().UnixNano()
	for s := range m.slots.values() {
		if s.round != m.round {
			m.noteRepair(s.held > now+int64(maxDrift))
			m.set(s, s.wanted, 0)
			m.queue(s)
		}
		if count++; count%batchSize == 0 {
			pause()
		}
	}
	return nil
}

func (m *mirror) compare(entry filter.Entry, now int64, lateBy time.Duration) {
	s, found := m.slots.find(entry.Prefix), max(now+int64(entry.Left), 1)
	if s == nil {
		s = m.touch(entry.Prefix)
	} else if s.round == m.round {
		return
	}
	s.round = m.round
	if drift := time.Duration(found - s.held); s.held == 0 || drift < -maxDrift || drift > maxDrift+lateBy {
		m.noteRepair(found > now || s.held > now)
		m.set(s, s.wanted, found)
	}
	// A decision can end unnoticed behind a longer one, or behind the config's allowlist.
	if hides := len(s.decisions) > 1 || m.list == filter.Allowed; s.held != s.wanted || s.held <= now || hides {
		m.queue(s)
	}
}

// noteRepair leaves out the first round, which only learns what an earlier process left.
func (m *mirror) noteRepair(matters bool) {
	if matters && m.round > 1 {
		m.repairs++
	}
}
