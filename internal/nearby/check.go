package nearby

import (
	"errors"
	"fmt"
	"math"
)

const (
	maxPoints     = 1 << 24
	maxDimensions = 1024
	// MinEps is the least above 0. Outside these bounds the square of eps would underflow or overflow.
	MinEps, maxEps = 1e-150, 1e150
)

// Check says why points cannot be clustered on these terms.
func Check(points [][]float64, eps float64, minPoints int) error {
	switch {
	case math.IsNaN(eps) || eps > maxEps || (eps < MinEps && eps != 0):
		return fmt.Errorf("eps is %v, want 0 or %v to %v", eps, MinEps, maxEps)
	case minPoints < 1:
		return fmt.Errorf("minPoints is %d, want at least 1", minPoints)
	case len(points) > maxPoints:
		return fmt.Errorf("%d points, want at most %d", len(points), maxPoints)
	case len(points) == 0:
		return nil
	case len(points[0]) == 0:
		return errors.New("point 0 has no dimensions")
	case len(points[0]) > maxDimensions:
		return fmt.Errorf("%d dimensions, want at most %d", len(points[0]), maxDimensions)
	}
	for i, p := range points {
		if len(p) != len(points[0]) {
			return fmt.Errorf("point %d has %d dimensions, but point 0 has %d", i, len(p), len(points[0]))
		}
		for j, v := range p {
			if math.IsNaN(v - v) { // also true of the infinities
				return fmt.Errorf("point %d, dimension %d is %v, want a finite number", i, j, v)
			}
		}
	}
	return nil
}
