//go:build !amd64 || purego

package dbscan

// mayTouch is false only if the box is beyond reach of a point.
func (b *box) mayTouch(point []float64, reach float64) bool {
	return gap(point, point, b.low, b.high) <= reach
}
