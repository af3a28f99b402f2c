package features

// seenSet is a small Bloom filter. It takes up to one new thing in six for an old one, so no rule may rest on so few.
type seenSet struct {
	Bits  [8]uint64
	Count uint8
	// FirstAssets are other bits of the first two assets' hashes.
	FirstAssets [2]uint16
}

// add reports whether the hash is new.
func (s *seenSet) add(hash uint64) bool {
	a, b := hash>>32&511, hash>>48&511
	if s.Bits[a/64]>>(a%64)&(s.Bits[b/64]>>(b%64))&1 == 1 {
		return false
	}
	const capacity = 128
	if s.Count++; s.Count > capacity {
		*s = seenSet{Count: 1}
	}
	s.Bits[a/64] |= 1 << (a % 64)
	s.Bits[b/64] |= 1 << (b % 64)
	return true
}

// addAsset is add with a second look at the first two assets, which are what it takes to have browsed. Names that
// collide in the filter do so for every visitor, so on a site with only two, nobody would.
func (s *seenSet) addAsset(hash uint64) bool {
	isNew, fingerprint := s.add(hash), max(uint16(hash), 1)
	for i, held := range s.FirstAssets {
		switch held {
		case 0:
			s.FirstAssets[i] = fingerprint
			return true
		case fingerprint:
			return isNew
		}
	}
	return isNew
}
