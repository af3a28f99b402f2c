package detector

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/internal/rollout"
)

const (
	// Drift is measured on the latest driftClients, and not on fewer than minDriftClients, where chance would outweigh it.
	driftClients, minDriftClients = 256, 50
	// clientsPerBin keeps a small training set from having bins that chance alone would empty.
	clientsPerBin, maxBins = 25, 10
	driftEverySeconds      = 10
)

// spread is how a training set's values fall into bins. Fields are exported for gob.
type spread struct {
	// Edges are the greatest value of each bin but the last, and Shares has one entry more.
	Edges, Shares []float64
}

// spreadOf cuts at quantiles. Where many values are the same, fewer bins remain.
func spreadOf[T float32 | float64](sorted []T) spread {
	var s spread
	bins := min(max(len(sorted)/clientsPerBin, 2), maxBins)
	if sorted[0] > 0 {
		// Most features are often 0, and one that all training clients have may vanish.
		s.Edges = append(s.Edges, float64(sorted[0])/2)
	}
	for bin := 1; bin < bins; bin++ {
		s.Edges = append(s.Edges, float64(quantile(sorted, float64(bin)/float64(bins))))
	}
	s.Edges = slices.Compact(s.Edges)
	rest := sorted
	for _, edge := range s.Edges {
		count := sort.Search(len(rest), func(i int) bool { return float64(rest[i]) > edge })
		s.Shares, rest = append(s.Shares, float64(count)/float64(len(sorted))), rest[count:]
	}
	s.Shares = append(s.Shares, float64(len(rest))/float64(len(sorted)))
	return s
}

func (s *spread) sharesOf(count int, value func(int) float64) []float64 {
	shares := make([]float64, len(s.Edges)+1)
	for i := range count {
		bin, _ := slices.BinarySearch(s.Edges, value(i))
		shares[bin] += 1 / float64(count)
	}
	return shares
}

// stability is the population stability index of some values. An empty bin counts as 1 in 1,000, which keeps it finite.
func (s *spread) stability(count int, value func(int) float64) (index float64) {
	const least = 0.001
	for bin, seen := range s.sharesOf(count, value) {
		seen, expected := max(seen, least), max(s.Shares[bin], least)
		index += (seen - expected) * math.Log(seen/expected)
	}
	return round(index, 3)
}

// driftMemo spares the forest's scoring at each look.
type driftMemo struct {
	version int
	period  int64
	drift   *rollout.Drift
}

// Drift sets the site's latest ordinary clients against the serving model's training set, or gives nil with too few.
// The result must not be changed.
func (j *Judge) Drift(tick int64) *rollout.Drift {
	if memo := &j.drift; memo.version != j.model.version || memo.period != tick/driftEverySeconds {
		*memo = driftMemo{j.model.version, tick / driftEverySeconds, j.model.driftOf(j.Training.latest(tick))}
	}
	return j.drift.drift
}

// latest gives the examples out of quarantine that came last.
func (t *trainingSet) latest(now int64) (examples []*Example) {
	for i := range t.Examples {
		if held := &t.Examples[i]; held.isRipe(now) {
			examples = append(examples, &held.Example)
		}
	}
	slices.SortStableFunc(examples, func(a, b *Example) int { return cmp.Compare(b.Second, a.Second) })
	return examples[:min(len(examples), driftClients)]
}

func (m *Model) driftOf(recent []*Example) *rollout.Drift {
	if len(m.spreads) != int(measure.NumFeatures)+1 || len(recent) < minDriftClients {
		return nil
	}
	drift := &rollout.Drift{Clients: len(recent)}
	drift.Score = m.spreads[measure.NumFeatures].stability(len(recent), func(i int) float64 { return m.score(&recent[i].Vector) })
	for feature := range measure.NumFeatures {
		index := m.spreads[feature].stability(len(recent), func(i int) float64 { return float64(recent[i].Vector[feature]) })
		drift.Features = append(drift.Features, rollout.FeatureDrift{Feature: feature.String(), Index: index})
	}
	slices.SortStableFunc(drift.Features, func(a, b rollout.FeatureDrift) int { return cmp.Compare(b.Index, a.Index) })
	return drift
}
