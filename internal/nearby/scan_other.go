//go:build !amd64 || purego

package nearby

// Scan returns a mask of the packed points that are within reach of a point.
func Scan(packed []Quad, point []float64, reach float64) uint64 {
	return scanPortably(packed, point, reach)
}
