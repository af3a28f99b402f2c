package features

import (
	"math/rand/v2"

	"github.com/levee/levee/internal/measure"
)

// index finds a subject's slot in a table. It is no Go map because it need not hold the keys, which the states have,
// and so takes a quarter of the cache. Its seed keeps senders from piling up, and like a map's bears on no result.
type index struct {
	seed uint64
	// entries are probed in a row, and never more than half are used.
	entries []indexEntry
}

type indexEntry struct {
	// hash is never 0 in an entry that is used.
	hash, slot uint32
}

func newIndex() index { return index{seed: rand.Uint64(), entries: make([]indexEntry, 8)} }

func (x *index) hash(key measure.Key) uint32 {
	return uint32(measure.Mix(measure.Mix(key.ID^x.seed, key.Scope), x.seed)) | 1<<31
}

func (x *index) mask() uint32 { return uint32(len(x.entries) - 1) }

// home gives a key's hash, and the place where the search for it begins.
func (x *index) home(key measure.Key) (hash, at uint32) {
	hash = x.hash(key)
	return hash, hash & x.mask()
}

func (x *index) next(at uint32) uint32 { return (at + 1) & x.mask() }

// position gives the place of the entry for a key that is held in the slot.
func (x *index) position(key measure.Key, slot int) uint32 {
	want := indexEntry{x.hash(key), uint32(slot)}
	at := want.hash & x.mask()
	for x.entries[at] != want {
		at = x.next(at)
	}
	return at
}

// add takes a key that is not held, and the number of keys with it.
func (x *index) add(key measure.Key, slot, count int) {
	if old := x.entries; 2*count > len(old) {
		x.entries = make([]indexEntry, 2*len(old))
		for _, entry := range old {
			if entry.hash != 0 {
				x.place(entry)
			}
		}
	}
	x.place(indexEntry{x.hash(key), uint32(slot)})
}

func (x *index) place(entry indexEntry) {
	at := entry.hash & x.mask()
	for x.entries[at].hash != 0 {
		at = x.next(at)
	}
	x.entries[at] = entry
}

func (x *index) move(key measure.Key, from, to int) {
	x.entries[x.position(key, from)].slot = uint32(to)
}

// remove closes the gap with the entries that had to pass it, since a search ends at the first free one.
func (x *index) remove(key measure.Key, slot int) {
	gap, mask := x.position(key, slot), x.mask()
	for at := x.next(gap); x.entries[at].hash != 0; at = x.next(at) {
		if fromHome := (at - x.entries[at].hash) & mask; fromHome >= (at-gap)&mask {
			x.entries[gap], gap = x.entries[at], at
		}
	}
	x.entries[gap] = indexEntry{}
}
