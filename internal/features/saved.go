package features

import (
	"sync"

	"github.com/levee/levee/internal/flat"
	"github.com/levee/levee/internal/loosegob"
	"github.com/levee/levee/internal/measure"
)

var states, ghosts = flat.New[state](), flat.New[uint16]()

// savedShard is followed by each table's ghosts and chunks, in sparse form. One by one, they stay in the cache.
type savedShard struct {
	// Layout is that of the tables' states, and empty if they have none.
	Layout    string
	Tables    [3]savedTable
	Queue     settleQueue
	Summaries []measure.Summary
}

type savedTable struct{ Chunks, Hand int }

func (sh *Shard) tables() [3]*table { return [...]*table{&sh.senders, &sh.networks, &sh.identities} }

// Save writes the shard's state.
func (sh *Shard) Save(to *loosegob.Encoder) error {
	saved := savedShard{Queue: sh.queue, Summaries: sh.summaries.bySite}
	if held, _ := sh.Size(); held == 0 {
		return to.Encode(&saved)
	}
	saved.Layout = states.Layout()
	for i, t := range sh.tables() {
		saved.Tables[i] = savedTable{len(t.Chunks), t.Hand}
	}
	err := to.Encode(&saved)
	memory := sparseMemory.Get().(*[]byte)
	defer sparseMemory.Put(memory)
	write := func(data []byte) {
		if *memory = flat.AppendSparse((*memory)[:0], data); err == nil {
			err = to.Encode(memory)
		}
	}
	for _, t := range sh.tables() {
		write(ghosts.Bytes(t.Ghosts))
		for i, chunk := range t.Chunks {
			write(states.Bytes(chunk[:min(chunkStates, t.Size-i*chunkStates)]))
		}
	}
	return err
}

var sparseMemory = sync.Pool{New: func() any { return new([]byte) }}

// Load reads what Save wrote into a new shard.
func (sh *Shard) Load(from *loosegob.Decoder) error {
	var saved savedShard
	if err := from.Decode(&saved); err != nil {
		return err
	}
	sh.queue = saved.Queue
	sh.summaries.restore(saved.Summaries)
	if saved.Layout == "" {
		return nil
	}
	fill, err := states.Reader(saved.Layout)
	var sparse, data []byte
	read := func() (_ []byte, err error) {
		if err = from.Decode(&sparse); err == nil {
			data, err = flat.AppendExpanded(data[:0], sparse)
		}
		return data, err
	}
	for i, t := range sh.tables() {
		if err == nil {
			err = t.restore(saved.Tables[i], read, fill)
		}
	}
	return err
}

// restore drops what a lower limit has no room for.
func (t *table) restore(saved savedTable, read func() ([]byte, error), fill func([]byte, []state) (int, error)) error {
	data, err := read()
	if err != nil {
		return err
	}
	if t.Hand = saved.Hand; len(data) > 1 {
		t.Ghosts = make([]uint16, len(data)/2)
		copy(ghosts.Bytes(t.Ghosts), data)
	}
	for range saved.Chunks {
		if data, err = read(); err != nil {
			return err
		}
		if t.Size == t.limit || t.Size%chunkStates != 0 || len(data) == 0 {
			continue
		}
		chunk := t.arena.take()
		count, err := fill(data, chunk)
		if err != nil {
			return err
		}
		t.Chunks, t.Size = append(t.Chunks, chunk), min(t.Size+count, t.limit)
	}
	for slot := range t.Size {
		// A later release may have counted more.
		t.at(slot).Touched &= 1<<measure.NumCounters - 1
		t.index.add(t.at(slot).Key, slot, slot+1)
	}
	return nil
}
