package jsonscan

import "strings"

// Keys is a tree of the dotted paths to look for. Case is ignored, and "a.b" finds both a nested key and
// a key with a dot in it. Once built it is only read, so it can be shared.
type Keys struct {
	root  node
	slots int
}

type node struct {
	name string
	slot int // counted from 1; 0 if only the node's children are wanted
	// children is a hash table with linear probing, at most a quarter full. A Go map cannot ignore case.
	children []*node
	count    int
}

// Add registers a path and returns its slot, the same for the same path.
func (k *Keys) Add(path string) int {
	n := &k.root
	for name := range strings.SplitSeq(path, ".") {
		child := n.child(name)
		if child == nil {
			child = &node{name: name}
			n.insert(child)
		}
		n = child
	}
	if n.slot == 0 {
		k.slots++
		n.slot = k.slots
	}
	return n.slot
}

// Slot returns the slot of a path, or 0.
func (k *Keys) Slot(path string) int {
	if n := k.root.find(path); n != nil {
		return n.slot
	}
	return 0
}

// Slots is a length that every slot is an index of.
func (k *Keys) Slots() int { return k.slots + 1 }

func (n *node) insert(child *node) {
	if n.count++; n.count*4 > len(n.children) {
		old := n.children
		n.children = make([]*node, max(8, 2*len(old)))
		for _, c := range old {
			if c != nil {
				n.place(c)
			}
		}
	}
	n.place(child)
}

func (n *node) place(child *node) {
	i := hash(child.name)
	for n.children[i&(len(n.children)-1)] != nil {
		i++
	}
	n.children[i&(len(n.children)-1)] = child
}

func (n *node) child(name string) *node {
	if n.count == 0 {
		return nil
	}
	for i := hash(name); ; i++ {
		c := n.children[i&(len(n.children)-1)]
		if c == nil || len(c.name) == len(name) && (c.name == name || strings.EqualFold(c.name, name)) {
			return c
		}
	}
}

// find also follows the dots in a key.
func (n *node) find(key string) *node {
	for n != nil {
		if c := n.child(key); c != nil {
			return c
		}
		first, rest, dotted := strings.Cut(key, ".")
		if !dotted {
			break
		}
		n, key = n.child(first), rest
	}
	return nil
}

func hash(s string) int {
	if s == "" {
		return 0
	}
	sample := uint32(s[0]) | uint32(s[len(s)/2])<<8 | uint32(s[len(s)-1])<<16 | 0x202020 | uint32(len(s))<<24
	return int(uint64(sample) * 0x9e3779b97f4a7c15 >> 48)
}
