package detector

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestSortColumnAgreesWithSort(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	for size := 1; size < 300; size += 7 {
		values := make([]float32, size)
		for i := range values {
			values[i] = float32(r.IntN(1+size%3)) * float32(r.ExpFloat64()*1e3)
		}
		want := slices.Sorted(slices.Values(values))
		if sortColumn(values, make([]float32, size)); !slices.Equal(values, want) {
			t.Fatalf("got %v, want %v", values, want)
		}
	}
}
