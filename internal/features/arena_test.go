package features

import "testing"

func TestAnArenaGivesEachChunkOnceAndEmpty(t *testing.T) {
	for _, arena := range []*Arena{{}, {Ahead: true}} {
		for i := range 2*blockChunks + 1 {
			chunk := arena.take()
			if len(chunk) != chunkStates || chunk[0] != (state{}) || chunk[chunkStates-1] != (state{}) {
				t.Fatalf("ahead %v: chunk %d has %d states, or is in use", arena.Ahead, i, len(chunk))
			}
			chunk[0].Requests, chunk[chunkStates-1].Requests = 1, 1
		}
	}
}
