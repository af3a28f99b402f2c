package detector

import (
	"math"
	"slices"

	"github.com/levee/levee/detector/iforest"
	"github.com/levee/levee/internal/measure"
)

const (
	// minAnomaly is the least score that counts as anomalous, however uniform a site's clients are.
	minAnomaly = 0.55
	// anomalyQuantile is the share of a site's own clients that must score lower than an anomaly.
	anomalyQuantile = 0.95
)

// Model is what a site's judge has learned, as its screens use it. Until the site has enough clients it has no
// forest, and only direct evidence and campaigns count.
type Model struct {
	Habits measure.Habits
	fitted
}

// fitted is the result of one training.
type fitted struct {
	forest *iforest.Forest
	// threshold is the score from which a subject is anomalous, and usualScore the median.
	threshold, usualScore float64
	// typical, common and high are each feature's median, 95th and 99th percentile over the site's clients.
	typical, common, high measure.Vector
	clients               int
	// spreads are those of each feature, and then of the score.
	spreads   []spread
	version   int
	trainedAt int64
	// centre is typical as the forest sees it.
	centre []float32
}

// Clients is the number of clients that the forest was trained on, or 0 without one.
func (m *Model) Clients() int { return m.clients }

func (m *Model) score(vector *measure.Vector) float64 {
	scaled := vector.Scaled()
	return m.forest.Score(m.row(&scaled))
}

// row fits a vector to a forest of another release, which has fewer features or more. It is typical in those that it lacks.
func (m *Model) row(scaled *measure.Vector) []float32 {
	if len(m.centre) <= len(scaled) {
		return scaled[:len(m.centre)]
	}
	return append(scaled[:], m.centre[len(scaled):]...)
}

// weights gives each feature's share of a vector's score.
func (m *Model) weights(vector *measure.Vector) [measure.NumFeatures]float64 {
	scaled, weights := vector.Scaled(), make([]float64, max(len(m.centre), len(vector)))
	m.forest.Attribute(m.row(&scaled), weights)
	return [measure.NumFeatures]float64(weights)
}

// standsOut reports whether the harmful feature is itself unusual here. Without this, a client that is odd
// in some harmless way would be held to thresholds that the site's other clients exceed as well.
func (m *Model) standsOut(feature measure.Feature, vector *measure.Vector) bool {
	return vector[feature] > m.common[feature]
}

// fit trains a forest on the vectors and calibrates it on them.
func (m *fitted) fit(vectors []measure.Vector, seed uint64) error {
	scaled := make([]measure.Vector, len(vectors))
	rows := make([][]float32, len(vectors))
	for i := range vectors {
		scaled[i] = vectors[i].Scaled()
		rows[i] = scaled[i][:]
	}
	forest, err := iforest.Train(rows, iforest.Options{Seed: seed, Novelty: true})
	if err != nil {
		return err
	}
	scores := make([]float64, len(rows))
	forest.ScoreAll(rows, scores)
	slices.Sort(scores)
	m.forest, m.clients = forest, len(vectors)
	m.usualScore, m.threshold = quantile(scores, 0.5), max(quantile(scores, anomalyQuantile), minAnomaly)

	column, spare := make([]float32, len(vectors)), make([]float32, len(vectors))
	for feature := range measure.NumFeatures {
		for i := range vectors {
			column[i] = vectors[i][feature]
		}
		sortColumn(column, spare)
		m.typical[feature], m.common[feature], m.high[feature] = quantile(column, 0.5), quantile(column, 0.95), quantile(column, 0.99)
		m.spreads = append(m.spreads, spreadOf(column))
	}
	centre := m.typical.Scaled()
	m.spreads, m.centre = append(m.spreads, spreadOf(scores)), centre[:]
	return nil
}

// sortColumn sorts values that are not negative, whose bits then have the same order. It sorts by one byte at a time,
// which on a training set is several times as fast as comparing. The spare is as long as the values.
func sortColumn(values, spare []float32) {
	// Most features are 0 for most clients.
	count := 0
	for _, v := range values {
		spare[count] = v
		count += int(min(math.Float32bits(v), 1))
	}
	clear(values)
	sorted := values[len(values)-count:]
	from, to := spare[:count], sorted
	for shift := 0; shift < 32; shift += 8 {
		var starts [257]int32
		for _, v := range from {
			starts[math.Float32bits(v)>>shift&0xff+1]++
		}
		for digit := range 256 {
			starts[digit+1] += starts[digit]
		}
		for _, v := range from {
			start := &starts[math.Float32bits(v)>>shift&0xff]
			to[*start] = v
			*start++
		}
		from, to = to, from
	}
	copy(sorted, from)
}

func quantile[T any](sorted []T, q float64) T { return sorted[int(q*float64(len(sorted)-1)+0.5)] }

// softRate is the rate that a limit allows: far above what the site's visitors do, however quiet they are.
func (m *Model) softRate() float64 {
	const prior, least, headroom = 300, 120, 4
	if m.forest == nil {
		return prior
	}
	return math.Ceil(float64(max(least, headroom*m.high[measure.DynamicPerMinute])))
}
