package iforest

// interval is the range of one feature in the training rows.
type interval struct{ low, high float32 }

// constantWidth stands in for the width of a constant feature, as a share of its magnitude. With no width at all, a
// rounding error would be as novel as anything can be.
const constantWidth = 0.01

func (r interval) excludes(v float32) bool { return v < r.low || v > r.high }

// survival returns the probability that a value outside the range is not cut off from the training rows at once.
func (r interval) survival(v float32) float64 {
	low, high := float64(r.low), float64(r.high)
	width := high - low
	if width == 0 {
		width = float64(constantWidth * max(low, -low, 1))
	}
	return width / (width + max(low-float64(v), float64(v)-high))
}

// survival returns the probability that no feature isolates the row before the first cut.
func (f *Forest) survival(row []float32) float64 {
	p := 1.0
	for j, r := range f.ranges {
		if r.excludes(row[j]) {
			p *= r.survival(row[j])
		}
	}
	return p
}
