package features

import (
	"slices"

	"github.com/levee/levee/internal/prefetch"
)

// blockChunks is about 12 MB. A site that needs fewer chunks gets them one by one, and stays small.
const blockChunks = 128

// Arena is the memory of the shards that one goroutine runs. It comes in blocks, which can lie on huge pages:
// on small ones, every third new subject costs a page fault. The zero value is ready to use.
type Arena struct {
	// Ahead has another goroutine make each block before it is needed, since the kernel takes milliseconds to clear one.
	Ahead bool

	// free are chunks of zeroed states, the next one last.
	free [][]state
	made int
	// next gives the block that is being made ahead.
	next chan []state
}

func (a *Arena) take() []state {
	if len(a.free) == 0 {
		a.free = slices.AppendSeq(a.free, slices.Chunk(a.grow(), chunkStates))
		slices.Reverse(a.free)
	}
	chunk := a.free[len(a.free)-1]
	a.free = a.free[:len(a.free)-1]
	return chunk
}

func (a *Arena) grow() (block []state) {
	switch {
	case a.next != nil:
		block = <-a.next
	case a.made < blockChunks:
		block = make([]state, chunkStates)
	default:
		block = newBlock()
	}
	if a.made += len(block) / chunkStates; a.Ahead && a.made >= blockChunks {
		a.next = make(chan []state, 1)
		go func(next chan<- []state) { next <- touched(newBlock()) }(a.next)
	}
	return block
}

func newBlock() []state { return prefetch.Table[state](blockChunks * chunkStates) }

// touched writes to each page, which the kernel only provides then.
func touched(block []state) []state {
	for i := range block {
		block[i].First = 0
	}
	return block
}

func (a *Arena) giveBack(chunk []state) { a.free = append(a.free, chunk) }
