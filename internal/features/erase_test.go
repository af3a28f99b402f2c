package features

import (
	"math/rand/v2"
	"testing"

	"github.com/levee/levee/internal/measure"
)

func TestRemovingKeepsTheOthersWindows(t *testing.T) {
	const subjects = 2*chunkStates + 1
	held, dice := newTable(subjects, new(Arena)), rand.New(rand.NewPCG(1, 0))
	want := map[measure.Key]uint32{}
	for step := range uint32(4000) {
		key := measure.Key{ID: dice.Uint64N(subjects), Scope: 1}
		// The table fills and empties by turns, and so crosses the ends of its chunks.
		if emptying := step/1000%2 == 1; emptying {
			held.remove(key)
			delete(want, key)
		} else {
			held.get(key, 0).Requests, want[key] = step, step
		}
		if held.Size != len(want) || indexed(&held) != len(want) || len(held.Chunks) != (len(want)+chunkStates-1)/chunkStates {
			t.Fatalf("step %d: %d subjects in %d chunks, want %d", step, held.Size, len(held.Chunks), len(want))
		}
		for key, requests := range want {
			if s := held.find(key); s == nil || s.Key != key || s.Requests != requests {
				t.Fatalf("step %d: lost %v", step, key)
			}
		}
	}
}

func indexed(t *table) (count int) {
	for _, entry := range t.index.entries {
		if entry.hash != 0 {
			count++
		}
	}
	return count
}
