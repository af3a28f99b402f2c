package xdp

import (
	"hash/maphash"
	"iter"
	"math/bits"
)

const chunkRows = 512

// table is a map whose values never move and lie in the order of their arrival. Loading a million bans is bound by
// cache misses: here an insertion has one, in an index of 16 MiB, and a walk has none. The zero value is empty.
type table[K comparable, V any] struct {
	seed maphash.Seed
	// index is probed linearly. A cell is 0, or a key's hash above its row's number plus one.
	index  []uint64
	chunks []*[chunkRows]row[K, V]
	// rows have been handed out, and free have come back.
	rows uint32
	free []uint32
}

type row[K comparable, V any] struct {
	key   K
	value V
	used  bool
}

func (t *table[K, V]) len() int { return int(t.rows) - len(t.free) }

func (t *table[K, V]) row(number uint32) *row[K, V] {
	return &t.chunks[number/chunkRows][number%chunkRows]
}

// probe gives the place of a key's cell, or of the empty one where it belongs.
func (t *table[K, V]) probe(key K) (place, hash uint64) {
	hash, mask := maphash.Comparable(t.seed, key)>>32, uint64(len(t.index)-1)
	for place = hash & mask; ; place = (place + 1) & mask {
		if cell := t.index[place]; cell == 0 || cell>>32 == hash && t.row(uint32(cell)-1).key == key {
			return place, hash
		}
	}
}

// find gives nil for a key that is absent.
func (t *table[K, V]) find(key K) *V {
	if t.rows == 0 {
		return nil
	}
	if place, _ := t.probe(key); t.index[place] != 0 {
		return &t.row(uint32(t.index[place]) - 1).value
	}
	return nil
}

// ensure gives a key's value, which is zero if it is new.
func (t *table[K, V]) ensure(key K) *V {
	t.reserve(t.len() + 1)
	place, hash := t.probe(key)
	if cell := t.index[place]; cell != 0 {
		return &t.row(uint32(cell) - 1).value
	}
	number := t.rows
	if last := len(t.free) - 1; last >= 0 {
		number, t.free = t.free[last], t.free[:last]
	} else if t.rows++; number%chunkRows == 0 {
		t.chunks = append(t.chunks, new([chunkRows]row[K, V]))
	}
	r := t.row(number)
	t.index[place], r.key, r.used = hash<<32|uint64(number+1), key, true
	return &r.value
}

// reserve keeps the index at most two thirds full with so many keys.
func (t *table[K, V]) reserve(count int) {
	if count*3 < len(t.index)*2 {
		return
	}
	if t.index == nil {
		t.seed = maphash.MakeSeed()
	}
	old := t.index
	t.index = make([]uint64, 1<<bits.Len(uint(count*3/2+8)))
	mask := uint64(len(t.index) - 1)
	for _, cell := range old {
		if cell != 0 {
			place := cell >> 32 & mask
			for t.index[place] != 0 {
				place = (place + 1) & mask
			}
			t.index[place] = cell
		}
	}
}

// delete zeroes a key's value, whose memory a later key may get.
func (t *table[K, V]) delete(key K) {
	if t.rows == 0 {
		return
	}
	gap, _ := t.probe(key)
	if t.index[gap] == 0 {
		return
	}
	number, mask := uint32(t.index[gap])-1, uint64(len(t.index)-1)
	*t.row(number), t.free = row[K, V]{}, append(t.free, number)
	// Later cells move up unless that would put them before their own place.
	for next := (gap + 1) & mask; t.index[next] != 0; next = (next + 1) & mask {
		if home := t.index[next] >> 32; (next-home)&mask >= (next-gap)&mask {
			t.index[gap], gap = t.index[next], next
		}
	}
	t.index[gap] = 0
}

// values allows changes to the table meanwhile, as ranging over a map does.
func (t *table[K, V]) values() iter.Seq[*V] {
	return func(yield func(*V) bool) {
		for number := uint32(0); number < t.rows; number++ {
			if r := t.row(number); r.used && !yield(&r.value) {
				return
			}
		}
	}
}
