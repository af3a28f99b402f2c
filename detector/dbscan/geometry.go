package dbscan

import "math"

// All lengths here are squared. Every function adds its terms in the same order, and converts each product so that
// it cannot be fused with the addition. Rounding therefore never puts a box further away than a point inside it,
// and pruning is exact even for ties at eps.

// box is the smallest axis-parallel box around some points.
type box struct{ low, high []float64 }

func distance(p, q []float64) (sum float64) {
	q = q[:len(p)]
	for j, v := range p {
		d := v - q[j]
		sum += float64(d * d)
	}
	return sum
}

// gap returns the least distance between two boxes. A point p is the box from p to p.
func gap(aLow, aHigh, bLow, bHigh []float64) (sum float64) {
	aHigh, bLow, bHigh = aHigh[:len(aLow)], bLow[:len(aLow)], bHigh[:len(aLow)]
	for j, low := range aLow {
		d := positive(low-bHigh[j]) + positive(bLow[j]-aHigh[j])
		sum += float64(d * d)
	}
	return sum
}

// positive is max(v, 0) without the built-in's care for NaN, and without a branch.
func positive(v float64) float64 {
	b := int64(math.Float64bits(v))
	return math.Float64frombits(uint64(b &^ (b >> 63)))
}

// widest returns the dimension in which the box is longest.
func (b box) widest() (axis int) {
	for j := range b.low {
		if b.high[j]-b.low[j] > b.high[axis]-b.low[axis] {
			axis = j
		}
	}
	return axis
}

// fit shrinks or grows the box to the chosen points.
func (b box) fit(points [][]float64, chosen []int32) {
	low, high := b.low, b.high[:len(b.low)]
	copy(low, points[chosen[0]])
	copy(high, low)
	for _, i := range chosen[1:] {
		for j, v := range points[i][:len(low)] {
			if v < low[j] {
				low[j] = v
			}
			if v > high[j] {
				high[j] = v
			}
		}
	}
}

// farthest returns the distance from a point to the farthest corner of the box.
func (b box) farthest(p []float64) (sum float64) {
	for j, v := range p {
		d := max(v-b.low[j], b.high[j]-v)
		sum += float64(d * d)
	}
	return sum
}
