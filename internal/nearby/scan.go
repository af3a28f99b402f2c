// Package nearby finds the points within reach of another, for the package dbscan and for its own [Tracker].
//
// Lengths are squared. Terms are added in the order of the dimensions and never fused, as dbscan's are, so the two agree on ties.
package nearby

// Quad is one coordinate of four points.
type Quad [4]float64

// MaskBits is the most points that one scan takes.
const MaskBits = 64

// scanPortably runs four sums at once, because each alone would wait on its own additions.
func scanPortably(packed []Quad, point []float64, reach float64) (mask uint64) {
	for m := 0; len(packed) > 0; m += 4 {
		quads := packed[:len(point)]
		var s0, s1, s2, s3 float64
		for j, v := range point {
			q := &quads[j]
			d0, d1, d2, d3 := q[0]-v, q[1]-v, q[2]-v, q[3]-v
			s0, s1, s2, s3 = s0+float64(d0*d0), s1+float64(d1*d1), s2+float64(d2*d2), s3+float64(d3*d3)
		}
		mask |= (Bit(s0 <= reach) | Bit(s1 <= reach)<<1 | Bit(s2 <= reach)<<2 | Bit(s3 <= reach)<<3) << m
		packed = packed[len(point):]
	}
	return mask
}

// Bit is 1 for true.
func Bit(b bool) uint64 {
	if b {
		return 1
	}
	return 0
}
