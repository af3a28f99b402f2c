package iforest

import (
	"cmp"
	"math"
	"slices"
	"testing"
)

// attribute returns a row's weights, having checked that they are shares.
func attribute(t testing.TB, f *Forest, row []float32) []float64 {
	t.Helper()
	weights := slices.Repeat([]float64{-1}, f.Features())
	f.Attribute(row, weights)
	sum := 0.0
	for _, w := range weights {
		sum += w
	}
	if slices.Min(weights) < 0 || (sum != 0 && !(math.Abs(sum-1) < 1e-9)) {
		t.Fatalf("weights %v sum to %v", weights, sum)
	}
	return weights
}

// heaviest returns the n features of most weight, in ascending order of feature.
func heaviest(weights []float64, n int) []int {
	features := make([]int, len(weights))
	for j := range features {
		features[j] = j
	}
	slices.SortFunc(features, func(a, b int) int { return cmp.Compare(weights[b], weights[a]) })
	return slices.Sorted(slices.Values(features[:n]))
}

func TestAttributeNamesThePlantedFeatures(t *testing.T) {
	for seed := range uint64(20) {
		f := train(t, gaussian(seed, 1000, 28), Options{Seed: seed})
		for _, planted := range [][]int{{int(seed)}, {3, 17}, {0, 9, 27}} {
			row := gaussian(seed+100, 1, 28)[0]
			for j := range row {
				row[j] = max(-1, min(row[j], 1)) // or the row would have odd features of its own
			}
			for _, j := range planted {
				row[j] = float32(5 - j%2*10)
			}
			if got := heaviest(attribute(t, f, row), len(planted)); !slices.Equal(got, planted) {
				t.Errorf("seed %d: got %v, want %v", seed, got, planted)
			}
		}
	}
}

func TestNothingIsAttributedWithoutCuts(t *testing.T) {
	f := train(t, [][]float32{{1, 2}, {1, 2}}, Options{})
	if got := attribute(t, f, []float32{5, 5}); !slices.Equal(got, []float64{0, 0}) {
		t.Errorf("got %v, want zeros", got)
	}
}
