package features

import (
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

const (
	// chunkStates keeps growth from copying, and pointers to states valid.
	chunkStates = 64
	// evictionCandidates is how many neighbours are compared to find one to evict.
	evictionCandidates = 6
	// ghostsPerState is how many evicted subjects are remembered, at two bytes each, for each one held.
	ghostsPerState = 24
)

// table holds at most limit subjects. When it is full, the least valuable of a few makes room, so a flood of
// addresses seen once only displaces its own kind. Eviction loses a subject's windows, but one that comes back
// is recognised and then outlasts the flood.
type table struct {
	Chunks [][]state
	Size   int
	Hand   int
	Ghosts []uint16

	limit   int
	index   index
	arena   *Arena
	evicted uint64
}

func newTable(limit int, arena *Arena) table {
	return table{limit: max(limit, evictionCandidates), index: newIndex(), arena: arena}
}

func (t *table) at(slot int) *state { return &t.Chunks[uint(slot)/chunkStates][uint(slot)%chunkStates] }

func (t *table) find(key measure.Key) *state {
	s, _ := t.locate(key)
	return s
}

func (t *table) locate(key measure.Key) (s *state, slot int) {
	x := &t.index
	for hash, at := x.home(key); x.entries[at].hash != 0; at = x.next(at) {
		if entry := x.entries[at]; entry.hash == hash {
			if s = t.at(int(entry.slot)); s.Key == key {
				return s, int(entry.slot)
			}
		}
	}
	return nil, 0
}

// get finds a subject or makes room for it. The pointer is valid until the next call.
func (t *table) get(key measure.Key, now int64) *state {
	if s := t.find(key); s != nil {
		return s
	}
	slot := t.Size
	if t.Size < t.limit {
		if t.Size%chunkStates == 0 {
			t.Chunks = append(t.Chunks, t.arena.take())
		}
		t.Size++
	} else {
		slot = t.evict(now)
	}
	t.index.add(key, slot, t.Size)
	s := t.at(slot)
	*s = state{}
	s.Key = key
	if t.Ghosts != nil {
		ghost, fingerprint := t.ghost(key)
		s.Returned = *ghost == fingerprint
	}
	return s
}

func (t *table) evict(now int64) (slot int) {
	var least float32
	for i := range evictionCandidates {
		t.Hand = (t.Hand + 1) % t.Size
		if worth := t.at(t.Hand).worth(now); i == 0 || worth < least {
			slot, least = t.Hand, worth
		}
	}
	key := t.at(slot).Key
	t.index.remove(key, slot)
	t.evicted++
	if t.Ghosts == nil {
		t.Ghosts = make([]uint16, t.limit*ghostsPerState)
	}
	ghost, fingerprint := t.ghost(key)
	*ghost = fingerprint
	return slot
}

func (t *table) ghost(key measure.Key) (slot *uint16, fingerprint uint16) {
	hash := measure.Mix(key.ID, ^key.Scope)
	return &t.Ghosts[(hash>>16)%uint64(len(t.Ghosts))], max(uint16(hash), 1)
}

// worth ranks subjects for eviction: evidence of abuse first, then history, then the number of recent requests.
func (s *state) worth(now int64) float32 {
	evidence := s.Count(measure.Misses, measure.Hours) + s.Count(measure.BlindPosts, measure.Hours) +
		s.Count(measure.DeniedWrites, measure.Hours) + s.Count(measure.Stalls, measure.Hours)
	const enough, perEvidence, ofRecord, ofReturning = 8, 4, 32, 4
	worth := min(s.Count(measure.Requests, measure.Hours), enough) + perEvidence*min(evidence, enough)
	if s.Record.Level > schemas.Allow || s.PardonedUntil != 0 {
		worth += ofRecord
	}
	if s.Returned {
		worth += ofReturning
	}
	// This falls with age much as the window would, without an exponential for each candidate.
	return worth / (1 + float32(max(now-s.Second, s.Second-now))/float32(measure.Quarter.Seconds()))
}
