package detector

import (
	"cmp"
	"slices"

	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// Weighing is how one vector stands to a site's clients.
type Weighing struct {
	// Anomaly is its score, Threshold the score from which that counts, and Usual the clients' median.
	Anomaly, Threshold, Usual float64
	// Weights are the features' shares of the score.
	Weights [measure.NumFeatures]float64
	// Typical and High are the median and the 99th percentile of so many Clients.
	Typical, High measure.Vector
	Clients       int
}

// Weigh reports false without a forest.
func (m *Model) Weigh(vector *measure.Vector) (Weighing, bool) {
	if m.forest == nil {
		return Weighing{}, false
	}
	w := Weighing{Anomaly: m.score(vector), Threshold: m.threshold, Usual: m.usualScore, Typical: m.typical, High: m.high, Clients: m.clients}
	w.Weights = m.weights(vector)
	return w, true
}

// Describe gives a subject's anomaly score, or 0 without a forest, and its features that are not zero.
func (m *Model) Describe(s *measure.Subject) (anomaly float64, features []schemas.Reason) {
	vector := s.Vector()
	weighing, _ := m.Weigh(&vector)
	for feature := range measure.NumFeatures {
		if vector[feature] != 0 {
			features = append(features, m.reason(feature, &vector, weighing.Weights[feature]))
		}
	}
	return round(weighing.Anomaly, 2), features
}

func (m *Model) reason(feature measure.Feature, vector *measure.Vector, weight float64) schemas.Reason {
	return schemas.Reason{
		Feature: feature.String(), Seen: round(float64(vector[feature]), 2), Normal: round(float64(m.typical[feature]), 2), Weight: round(weight, 2),
	}
}

// attribute names the features that isolate a vector, the weightiest first, and the harmful one in any case.
func (m *Model) attribute(vector *measure.Vector, harmful measure.Feature) []schemas.Reason {
	weights := m.weights(vector)
	features := make([]measure.Feature, measure.NumFeatures)
	for f := range features {
		features[f] = measure.Feature(f)
	}
	slices.SortStableFunc(features, func(a, b measure.Feature) int { return cmp.Compare(weights[b], weights[a]) })
	if features = features[:maxReasons]; !slices.Contains(features, harmful) {
		features[maxReasons-1] = harmful
	}
	reasons := make([]schemas.Reason, len(features))
	for i, feature := range features {
		reasons[i] = m.reason(feature, vector, weights[feature])
	}
	return reasons
}
