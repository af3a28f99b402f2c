// Package marks remembers when keys were last marked, in fixed memory and without a lock.
package marks

import (
	"sync/atomic"
	"time"
)

// Table keeps times to the second. Its keys are hashes, and overwrite each other. The zero value is ready.
type Table struct{ slots [1 << 14]atomic.Uint64 }

// Set marks a key.
func (m *Table) Set(key uint64, now time.Time) {
	m.slots[key%uint64(len(m.slots))].Store(key>>32<<32 | uint64(uint32(now.Unix())))
}

// Within reports whether a key was marked at most so long ago.
func (m *Table) Within(key uint64, now time.Time, span time.Duration) bool {
	mark := m.slots[key%uint64(len(m.slots))].Load()
	return mark>>32 == key>>32 && time.Duration(int32(uint32(now.Unix())-uint32(mark))).Abs()*time.Second <= span
}
