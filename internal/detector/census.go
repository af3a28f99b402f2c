package detector

// census counts a group's members by some hash, without the allocations of a map.
type census struct {
	hashes [2 * maxMembers]uint64
	counts [2 * maxMembers]uint16
}

// add counts one of at most maxMembers members, and gives the count of its hash so far.
func (c *census) add(hash uint64) int {
	slot := spreadHash(hash) % uint(len(c.hashes))
	for c.counts[slot] != 0 && c.hashes[slot] != hash {
		slot = (slot + 1) % uint(len(c.hashes))
	}
	c.hashes[slot] = hash
	c.counts[slot]++
	return int(c.counts[slot])
}

func spreadHash(hash uint64) uint {
	const golden = 0x9e3779b97f4a7c15
	return uint(hash * golden >> 40)
}
