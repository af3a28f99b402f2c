package detector

import "github.com/levee/levee/internal/measure"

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
	scaled := vector.Scaled()
	m.forest.Attribute(scaled[:], w.Weights[:])
	return w, true
}
