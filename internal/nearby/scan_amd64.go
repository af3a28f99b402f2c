//go:build !purego

package nearby

import "golang.org/x/sys/cpu"

// Scan returns a mask of the packed points that are within reach of a point.
func Scan(packed []Quad, point []float64, reach float64) uint64 {
	if cpu.X86.HasAVX2 {
		return scanAVX2(packed, point, reach)
	}
	return scanPortably(packed, point, reach)
}

// scanAVX2 does the arithmetic of scanPortably, in the same order.
//
//go:noescape
func scanAVX2(packed []Quad, point []float64, reach float64) uint64
