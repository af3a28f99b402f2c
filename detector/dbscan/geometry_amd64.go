//go:build !purego

package dbscan

import "golang.org/x/sys/cpu"

// mayTouch is false only if the box is beyond reach of a point.
func (b *box) mayTouch(point []float64, reach float64) bool {
	if whole := len(point) &^ 3; cpu.X86.HasAVX2 && whole > 0 {
		// These terms are added in another order than a distance's, so the margin allows for rounding.
		const margin = 1 + 1e-9
		low, high, rest := b.low[:len(point)], b.high[:len(point)], point[whole:]
		return gapAVX2(point[:whole], &low[0], &high[0])+gap(rest, rest, low[whole:], high[whole:]) <= reach*margin
	}
	return gap(point, point, b.low, b.high) <= reach
}

// gapAVX2 is gap for a point whose dimensions are a positive multiple of four.
//
//go:noescape
func gapAVX2(point []float64, low, high *float64) float64
