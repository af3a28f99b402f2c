package detector

import (
	"math"
	"strings"

	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/internal/nearby"
)

const (
	// maxMembers bounds a pool, and with it the cost of clustering. A larger campaign is known by its latest members.
	maxMembers = nearby.TrackerSlots
	// maxAdmissions bounds the senders that join a pool in one tick.
	maxAdmissions = 256
	// vacant stands in for the latest second of a member that was removed.
	vacant = math.MinInt64
)

// pool holds the latest profiles of a site's senders that may be adding to one kind of harm.
// Fields are exported for gob.
type pool struct {
	Members []member
	// Next is the slot that the next sender takes once the pool is full.
	Next int
	// Fresh counts the profiles worth a look that came since the pool was last clustered.
	Fresh int
	// Admitted counts the senders that joined during Tick.
	Tick     int64
	Admitted int

	slots map[measure.Key]int
	// lasts holds each member's latest second, so that finding the active ones reads little memory.
	lasts []int64
	// tracker only saves work, and is made when first needed.
	tracker *nearby.Tracker
}

func (p *pool) reindex() {
	p.slots, p.lasts = map[measure.Key]int{}, make([]int64, len(p.Members))
	for slot := range p.Members {
		p.lasts[slot] = vacant
		if m := &p.Members[slot]; !m.Removed {
			p.slots[m.Key], p.lasts[slot] = slot, m.Last
		}
	}
}

func (p *pool) admit(profile *measure.Profile, tick int64, worthLook bool, texts *textCache) {
	if tick != p.Tick {
		p.Tick, p.Admitted = tick, 0
	}
	if worthLook {
		p.Fresh++
	}
	slot, held := p.slots[profile.Key]
	if !held {
		if p.Admitted++; p.Admitted > maxAdmissions || p.isWatching(tick) {
			return
		}
		slot = p.vacate()
		p.slots[profile.Key] = slot
	}
	m := &p.Members[slot]
	if held && m.isWatched() {
		// It stays with those it came with, whose case it speaks to.
		m.Acts, m.Run, m.Last, m.Reported, p.lasts[slot] = profile.Acts, profile.Run, profile.Last, false, profile.Last
		return
	}
	m.Cleared = false
	m.Profile, m.Reported, p.lasts[slot] = *profile, false, profile.Last
	m.Subject.ID = strings.Clone(m.Subject.ID)
	if texts.detachSample(&m.Act); profile.Entry == profile.Act {
		m.Entry = m.Act
	} else {
		texts.detachSample(&m.Entry)
	}
}

// isWatching reports whether the member that would have to make room has not had its time to show that it reads.
func (p *pool) isWatching(tick int64) bool {
	if len(p.Members) < maxMembers {
		return false
	}
	next := &p.Members[p.Next]
	return next.isWatched() && within(tick, next.First, 2*watchSeconds)
}

// vacate gives a slot for a new member, whose profile is yet to be filled in.
func (p *pool) vacate() int {
	if len(p.Members) < maxMembers {
		p.Members, p.lasts = append(p.Members, member{}), append(p.lasts, vacant)
		return len(p.Members) - 1
	}
	slot := p.Next
	p.Next = (slot + 1) % maxMembers
	if old := &p.Members[slot]; !old.Removed {
		delete(p.slots, old.Key)
	}
	p.Members[slot].Campaign, p.Members[slot].Removed = "", false
	return slot
}

func (p *pool) clear(key measure.Key) {
	if slot, held := p.slots[key]; held {
		p.Members[slot].Cleared = true
	}
}

// acquit drops a sender.
func (p *pool) acquit(key measure.Key) {
	if slot, held := p.slots[key]; held {
		p.Members[slot], p.lasts[slot] = member{Removed: true}, vacant
		delete(p.slots, key)
	}
}

func (p *pool) removeIf(remove func(*member) bool) {
	for slot := range p.Members {
		if m := &p.Members[slot]; !m.Removed && remove(m) {
			p.acquit(m.Key)
		}
	}
}
