package hot

import (
	"sync/atomic"
	"time"
)

// Marks remembers when keys were last found hot, to the second. Keys overwrite each other. The zero value is ready.
type Marks struct{ slots [4096]atomic.Uint64 }

// Set marks a key.
func (m *Marks) Set(key uint64, now time.Time) {
	m.slots[key%uint64(len(m.slots))].Store(key>>32<<32 | uint64(uint32(now.Unix())))
}

// Within reports whether a key was marked at most so long ago.
func (m *Marks) Within(key uint64, now time.Time, span time.Duration) bool {
	mark := m.slots[key%uint64(len(m.slots))].Load()
	return mark>>32 == key>>32 && time.Duration(int32(uint32(now.Unix())-uint32(mark))).Abs()*time.Second <= span
}
