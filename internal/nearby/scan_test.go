package nearby

import (
	"math/rand/v2"
	"testing"
)

func TestScanAgreesWithThePortableOneAtTheLastBit(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 0))
	for range 2000 {
		point, reach := make([]float64, 1+r.IntN(12)), 0.0
		packed := make([]Quad, (1+r.IntN(MaskBits/4))*len(point))
		for i := range packed {
			packed[i] = Quad{r.Float64(), r.Float64(), r.Float64(), r.NormFloat64() * 1e200}
		}
		tied := packed[r.IntN(len(packed)/len(point))*len(point):]
		for j := range point {
			point[j] = r.Float64()
			d := point[j] - tied[j][1]
			reach += float64(d * d)
		}
		if got, want := Scan(packed, point, reach), scanPortably(packed, point, reach); got != want || got == 0 {
			t.Fatalf("%d quads of %d dimensions: got %b, want %b", len(packed), len(point), got, want)
		}
	}
}
