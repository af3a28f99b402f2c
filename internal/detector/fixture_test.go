package detector

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/levee/levee/detector/iforest"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/compat/fixture"
	"github.com/levee/levee/internal/measure"
)

func clientsAndAnOddOne() (vectors []measure.Vector, odd measure.Vector) {
	for i := range 64 {
		vectors = append(vectors, measure.Vector{measure.RequestsPerMinute: float32(1 + i%9), measure.AssetShare: float32(i%7) / 8})
	}
	return vectors, measure.Vector{measure.RequestsPerMinute: 5000, measure.Denials: 300}
}

func TestModelFixture(t *testing.T) {
	vectors, odd := clientsAndAnOddOne()
	describe := func(m *Model) any {
		return []any{math.Round(m.score(&odd) * 1e6), math.Round(m.score(&vectors[3]) * 1e6), m.threshold, m.usualScore, m.typical, m.common, m.high, m.clients}
	}
	// A model has no use for a feature's name, only for its place.
	var places strings.Builder
	for f := range measure.NumFeatures {
		fmt.Fprintf(&places, ".feature %d %s %t\n", f, f, f.IsShare())
	}
	fixture.Check(t, fixture.Sample{
		Name: "model", Formats: []compat.Format{compat.Checkpoint}, Shape: fixture.Types(savedFit{}) + places.String(),
		Write: func() ([]byte, any) {
			var m Model
			fixture.Must(t, m.fit(vectors, 1))
			data, err := m.Forest()
			fixture.Must(t, err)
			return data, describe(&m)
		},
		Read: func(data []byte) any {
			var m Model
			fixture.Must(t, m.SetForest(data))
			return describe(&m)
		},
	})
}

func TestAForestOfAnotherReleaseServes(t *testing.T) {
	vectors, odd := clientsAndAnOddOne()
	for _, features := range []int{len(odd) - 1, len(odd) + 1} {
		var rows [][]float32
		for i := range vectors {
			scaled := vectors[i].Scaled()
			rows = append(rows, append(scaled[:], float32(100+i%5))[:features])
		}
		forest, err := iforest.Train(rows, iforest.Options{Seed: 1, Novelty: true})
		fixture.Must(t, err)
		other := Model{fitted: fitted{forest: forest, threshold: minAnomaly, centre: rows[2]}}
		data, err := other.Forest()
		var m Model
		fixture.Must(t, errors.Join(err, m.SetForest(data)))
		if got, want := m.score(&vectors[2]), forest.Score(rows[2]); got != want || m.score(&odd) <= got || m.weights(&odd)[measure.RequestsPerMinute] == 0 {
			t.Errorf("with %d features: a usual client scores %v, want %v; an odd one %v", features, got, want, m.score(&odd))
		}
	}
}
