package iforest

import (
	"math"
	"math/bits"
)

// Score returns how unusual a row is, from 0 to 1. A row that holds a NaN, or whose length is not [Forest.Features],
// scores NaN. Score does not allocate.
func (f *Forest) Score(row []float32) float64 {
	if !f.accepts(row) {
		return math.NaN()
	}
	var total uint64
	trees := f.trees
	if f.isCompact() {
		var keys rowKeys
		keys.fill(row)
		for ; len(trees) >= 4; trees = trees[4:] {
			total += walkFourTrees((*[4]tree)(trees), f.depth, &keys)
		}
	}
	for i := range trees {
		t, at := &trees[i], uint64(1)
		for range f.depth {
			at = descend(at, t.threshold[at], key(row[t.feature[at]]))
		}
		total += uint64(t.path[at-1<<f.depth])
	}
	return f.score(total, row)
}

// ScoreAll sets scores[i] to exactly what [Forest.Score] gives for rows[i], in less time. It does not allocate, and
// panics if scores is shorter than rows.
func (f *Forest) ScoreAll(rows [][]float32, scores []float64) {
	if len(scores) < len(rows) {
		panic("iforest: scores is shorter than rows")
	}
	if whole := len(rows) - len(rows)%lanes; whole > 0 && f.isCompact() {
		f.scoreBlocks(rows[:whole], scores)
		rows, scores = rows[whole:], scores[whole:]
	}
	for i, row := range rows {
		scores[i] = f.Score(row)
	}
}

const (
	// lanes is how many rows walk a tree together. Each step waits for two loads, and the other lanes fill the wait.
	lanes = 8
	// blockRows is how many rows use a tree while it is in the first-level cache.
	blockRows = 8 * lanes
)

// rowKeys is a row as keys. It is one cache line longer than needed, so that rows fall into different cache sets.
type rowKeys [compact + 16]uint32

func (k *rowKeys) fill(row []float32) {
	for j, v := range row {
		k[uint8(j)] = key(v)
	}
}

// scoreBlocks scores a multiple of lanes rows.
func (f *Forest) scoreBlocks(rows [][]float32, scores []float64) {
	var keys [blockRows]rowKeys
	for len(rows) > 0 {
		block := rows[:min(len(rows), blockRows)]
		for i, row := range block {
			keys[i].fill(row)
		}
		var totals [blockRows]uint64
		for t := range f.trees {
			for i := 0; i < len(block); i += lanes {
				walkEightRows(&f.trees[t], f.depth, (*[lanes]rowKeys)(keys[i:]), (*[lanes]uint64)(totals[i:]))
			}
		}
		for i, row := range block {
			scores[i] = math.NaN()
			if f.accepts(row) {
				scores[i] = f.score(totals[i], row)
			}
		}
		rows, scores = rows[len(block):], scores[len(block):]
	}
}

// walkEightRows adds each row's path length in one tree to its total.
func walkEightRows(t *tree, depth int, keys *[lanes]rowKeys, totals *[lanes]uint64) {
	threshold, feature := (*[compact]uint32)(t.threshold), (*[compact]uint16)(t.feature)
	step := func(at uint64, row *rowKeys) uint64 {
		return descend(at, threshold[uint8(at)], row[uint8(feature[uint8(at)])])
	}
	var a, b, c, d, e, f, g, h uint64 = 1, 1, 1, 1, 1, 1, 1, 1
	for range depth {
		a, b, c, d = step(a, &keys[0]), step(b, &keys[1]), step(c, &keys[2]), step(d, &keys[3])
		e, f, g, h = step(e, &keys[4]), step(f, &keys[5]), step(g, &keys[6]), step(h, &keys[7])
	}
	path, bottom := (*[compact]uint32)(t.path), uint64(1)<<depth
	totals[0] += uint64(path[uint8(a-bottom)])
	totals[1] += uint64(path[uint8(b-bottom)])
	totals[2] += uint64(path[uint8(c-bottom)])
	totals[3] += uint64(path[uint8(d-bottom)])
	totals[4] += uint64(path[uint8(e-bottom)])
	totals[5] += uint64(path[uint8(f-bottom)])
	totals[6] += uint64(path[uint8(g-bottom)])
	totals[7] += uint64(path[uint8(h-bottom)])
}

// walkFourTrees returns the sum of one row's path lengths in four trees.
func walkFourTrees(trees *[4]tree, depth int, row *rowKeys) uint64 {
	step := func(at uint64, t *tree) uint64 {
		return descend(at, t.threshold[at], row[uint8(t.feature[at])])
	}
	var a, b, c, d uint64 = 1, 1, 1, 1
	for range depth {
		a, b, c, d = step(a, &trees[0]), step(b, &trees[1]), step(c, &trees[2]), step(d, &trees[3])
	}
	bottom := uint64(1) << depth
	return uint64(trees[0].path[a-bottom] + trees[1].path[b-bottom] + trees[2].path[c-bottom] + trees[3].path[d-bottom])
}

// descend returns 2*at, plus 1 if k exceeds the threshold. It compiles to a subtraction and an add with carry.
func descend(at uint64, threshold, k uint32) uint64 {
	_, right := bits.Sub64(uint64(threshold), uint64(k), 0)
	at, _ = bits.Add64(at, at, right)
	return at
}

// score turns the sum of a row's path lengths into its score.
func (f *Forest) score(total uint64, row []float32) float64 {
	expected := float64(len(f.trees)) * float64(f.expected[f.sampleSize])
	return math.Exp2(-f.survival(row) * float64(total) / expected)
}

func (f *Forest) isCompact() bool { return f.features <= compact && 1<<f.depth <= compact }

func (f *Forest) accepts(row []float32) bool {
	for _, v := range row {
		if math.IsNaN(float64(v)) {
			return false
		}
	}
	return len(row) == f.features && len(f.trees) > 0
}
