// Package scan reads the values that log lines are made of: numbers, times, addresses and escaped text.
// It allocates only for exponents, and by the chunk to undo escapes.
package scan

import (
	"cmp"
	"math"
	"strconv"
	"strings"
	"time"
)

// IsDigit reports whether c is an ASCII digit.
func IsDigit(c byte) bool { return c-'0' <= 9 }

// Digits reads the decimal digits that s begins with, and returns their value and count.
// The count is 0 if there are none, or if they overflow.
func Digits(s string) (value int64, n int) {
	var v uint64
	for ; n < len(s) && IsDigit(s[n]); n++ {
		v = v*10 + uint64(s[n]-'0')
	}
	if n > 19 || v > math.MaxInt64 {
		return 0, 0
	}
	return int64(v), n
}

// Count reads a whole number that is not negative. JSON writers may spell it 200.0 or 1e3.
func Count(s string) (int64, bool) {
	if v, n := Digits(s); n == len(s) {
		return v, n > 0
	}
	return Scaled(s, 1)
}

// Scaled reads a decimal that is not negative and multiplies it by unit, a power of ten up to 1e9.
// It keeps digits that a float64 would lose.
func Scaled(s string, unit int64) (int64, bool) {
	whole, n := Digits(s)
	if n == 0 || n > 9 && whole >= math.MaxInt64/unit {
		return 0, false
	}
	v := whole * unit
	if n < len(s) && s[n] == '.' {
		var fraction int64
		scale := int64(1)
		for n++; n < len(s) && IsDigit(s[n]); n++ {
			if scale < unit {
				fraction, scale = fraction*10+int64(s[n]-'0'), scale*10
			}
		}
		v += fraction * (unit / scale)
	}
	if n == len(s) {
		return v, true
	}
	if s[n] != 'e' && s[n] != 'E' {
		return 0, false
	}
	exponent, err := strconv.Atoi(s[n+1:])
	if err != nil || exponent < -maxExponent || exponent > maxExponent {
		return 0, false
	}
	return Scaled(movePoint(s[:n], exponent), unit)
}

// maxExponent is beyond any count, time or duration.
const maxExponent = 40

// movePoint multiplies a decimal by a power of ten.
func movePoint(decimal string, places int) string {
	whole, fraction, _ := strings.Cut(decimal, ".")
	digits := strings.Repeat("0", max(-places, 0)) + whole + fraction + strings.Repeat("0", max(places, 0))
	point := len(whole) + max(places, 0)
	return cmp.Or(strings.TrimLeft(digits[:point], "0"), "0") + "." + digits[point:]
}

// Duration reads a number of units, a value with its own unit such as "23ms", or nginx's list of
// attempts such as "1.001, 0.502", which it adds up.
func Duration(s string, unit time.Duration) (time.Duration, bool) {
	if v, ok := Scaled(s, int64(unit)); ok {
		return time.Duration(v), true
	}
	if strings.HasSuffix(s, "s") {
		d, err := time.ParseDuration(s)
		return max(d, 0), err == nil && d >= 0
	}
	var sum time.Duration
	found := false
	for part := range strings.SplitSeq(s, " ") {
		if v, ok := Scaled(strings.TrimSuffix(part, ","), int64(unit)); ok && sum+time.Duration(v) >= sum {
			sum, found = sum+time.Duration(v), true
		}
	}
	return sum, found
}
