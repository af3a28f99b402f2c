package jsonscan

import "github.com/zeebo/xxh3"

// place is a hash of the key before a key, and of those around it. A collision costs only time.
type place uint8

// inside is the place of the first key in the value of the key before this place.
func (p place) inside() place { return ^p }

// recentKeys holds the two latest keys at each place. A log repeats its keys in much the same order, so comparing
// with these spares most searches, also after a key that only some lines have. A nil table holds nothing.
type recentKeys [256][2]recentKey

// recentKey is a key as written, from the brace or comma before it through its colon, and what it was found to be.
type recentKey struct {
	parent, child *node
	text          [46]byte
	length        uint8
	next          place
}

// find gives the recent key of parent that the text begins with, or nil.
func (r *recentKeys) find(here place, parent *node, text string) *recentKey {
	if r == nil {
		return nil
	}
	for i := range r[here] {
		if k := &r[here][i]; k.parent == parent && k.begins(text) {
			return k
		}
	}
	return nil
}

func (k *recentKey) begins(text string) bool {
	n := int(k.length)
	return n > 0 && n <= len(text) && text[:n] == string(k.text[:n])
}

// add remembers a key of the object that began at a place, and gives the place after the key.
func (r *recentKeys) add(object, here place, parent, child *node, text string) place {
	k := recentKey{parent: parent, child: child, next: place(xxh3.HashStringSeed(text, uint64(object)))}
	if r != nil && len(text) <= len(k.text) {
		k.length = uint8(copy(k.text[:], text))
		r[here][0], r[here][1] = k, r[here][0]
	}
	return k.next
}
