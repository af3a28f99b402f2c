package scan

import "math/bits"

const (
	lowBits  = 0x0101010101010101
	highBits = 0x8080808080808080
)

// Load gives the first eight bytes of s, the first lowest. It compiles to one instruction.
func Load(s string) uint64 {
	_ = s[7]
	return uint64(s[0]) | uint64(s[1])<<8 | uint64(s[2])<<16 | uint64(s[3])<<24 |
		uint64(s[4])<<32 | uint64(s[5])<<40 | uint64(s[6])<<48 | uint64(s[7])<<56
}

// Matches is 0 if c is not among eight loaded bytes. Otherwise [First] tells where it is.
func Matches(word uint64, c byte) uint64 {
	word ^= uint64(c) * lowBits
	return (word - lowBits) &^ word & highBits
}

// First gives the index of the first of some matches.
func First(matches uint64) int { return bits.TrailingZeros64(matches) / 8 }

// isASCII has no branch that depends on the text, which makes it twice as fast on a line as utf8.ValidString.
func isASCII(s string) bool {
	const stride = 32
	if len(s) < stride {
		var all byte
		for i := range len(s) {
			all |= s[i]
		}
		return all < 0x80
	}
	last := s[len(s)-stride:]
	all := Load(last) | Load(last[8:16]) | Load(last[16:24]) | Load(last[24:32])
	for ; len(s) > stride; s = s[stride:] {
		all |= Load(s) | Load(s[8:16]) | Load(s[16:24]) | Load(s[24:32])
	}
	return all&highBits == 0
}
