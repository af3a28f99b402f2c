package iforest

import (
	"math"
	"slices"
	"testing"
)

// cleanRows has features that are constant at 0 and at 1000, one that is rarely set, and 25 that vary.
func cleanRows(seed uint64) [][]float32 {
	rows := gaussian(seed, 1000, 28)
	for _, row := range rows {
		row[0], row[1], row[2] = 0, 1000, 0
	}
	rows[7][2] = 1
	return rows
}

func TestNoveltyLeavesRowsInRangeAlone(t *testing.T) {
	rows := cleanRows(1)
	plain, novel := train(t, rows, Options{}), train(t, rows, Options{Novelty: true})
	if !slices.Equal(scoreAll(plain, rows), scoreAll(novel, rows)) {
		t.Error("the scores differ")
	}
	if !slices.Equal(attribute(t, plain, rows[7]), attribute(t, novel, rows[7])) {
		t.Error("the weights differ")
	}
}

func TestFarRowsOutscoreAllTrainingRows(t *testing.T) {
	for seed := range uint64(5) {
		rows := cleanRows(seed)
		f := train(t, rows, Options{Seed: seed, Novelty: true})
		edge := slices.Max(scoreAll(f, rows))
		for feature, value := range []float32{0.1, 900, 4, 20, -20, math.MaxFloat32, float32(math.Inf(-1))} {
			row := slices.Clone(rows[0])
			row[feature] = value
			if score := f.Score(row); score < edge+0.1 || score > 1 {
				t.Errorf("seed %d, feature %d: scores %v, and the edge %v", seed, feature, score, edge)
			}
			if share := attribute(t, f, row)[feature]; share < 0.8 {
				t.Errorf("seed %d, feature %d: its share is %v", seed, feature, share)
			}
		}
	}
}

func TestNoveltyGrowsSmoothlyWithDistance(t *testing.T) {
	rows := cleanRows(1)
	f := train(t, rows, Options{Novelty: true})
	row := rows[0]
	previous := f.Score(row)
	for row[0] = 1e-7; row[0] < 100; row[0] *= 2 {
		score := f.Score(row)
		if score <= previous || score > previous+0.1 {
			t.Fatalf("at %v the score goes from %v to %v", row[0], previous, score)
		}
		previous = score
	}
}

func TestNovelFeaturesShareByDistance(t *testing.T) {
	rows := cleanRows(1)
	f := train(t, rows, Options{Novelty: true})
	row := rows[0]
	row[5], row[6] = 1000, 20
	weights := attribute(t, f, row)
	if !slices.Equal(heaviest(weights, 2), []int{5, 6}) || weights[5] <= weights[6] {
		t.Errorf("got %v, want feature 5 and then 6", weights)
	}
}
