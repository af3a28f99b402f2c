package features

import (
	"slices"

	"github.com/levee/levee/internal/measure"
)

// Erase leaves no trace of a sender, user or device. Unlike after a pardon, its next event is that of a stranger.
// Evidence on its network goes too, since it may have supplied that.
func (sh *Shard) Erase(key measure.Key) {
	sh.senders.remove(key)
	sh.identities.remove(key)
	if s := sh.networks.find(key.Network()); s != nil {
		s.forget(0)
	}
	for i := range sh.queue.Entries {
		// Other senders find their entries by position.
		if entry := &sh.queue.Entries[i]; entry.Key == key {
			*entry = settling{Number: entry.Number, Due: entry.Due}
		}
	}
	EraseFrom(&sh.summaries.bySite[key.Site()], key)
}

// EraseFrom takes a sender out of a summary.
func EraseFrom(summary *measure.Summary, key measure.Key) {
	summary.Profiles = slices.DeleteFunc(summary.Profiles, func(p measure.Profile) bool { return p.Key == key })
	summary.Visitors = slices.DeleteFunc(summary.Visitors, func(v measure.Visitor) bool { return v.Key == key })
}

// remove moves the last subject into the free slot, since a table has no holes.
func (t *table) remove(key measure.Key) {
	if t.Ghosts != nil {
		if ghost, fingerprint := t.ghost(key); *ghost == fingerprint {
			*ghost = 0
		}
	}
	s, slot := t.locate(key)
	if s == nil {
		return
	}
	t.index.remove(key, slot)
	t.Size--
	last := t.at(t.Size)
	if last != s {
		t.index.move(last.Key, t.Size, slot)
		*s = *last
	}
	if *last = (state{}); t.Size%chunkStates == 0 {
		t.arena.giveBack(t.Chunks[len(t.Chunks)-1])
		t.Chunks = t.Chunks[:len(t.Chunks)-1]
	}
}
