package dbscan

import (
	"iter"
	"math/bits"

	"gonum.org/v1/gonum/spatial/kdtree"

	"github.com/levee/levee/internal/nearby"
)

// visitor is given a cell, and those of a search's points that may have neighbours in it. It returns false to end
// the search.
type visitor func(b *cell, near []int32) bool

// search visits the cells, among the first limit, that may hold neighbours of some members of a. That includes a.
func (x *index) search(a *cell, points []int32, limit int, visit visitor) {
	if a.tight {
		// The box stands well for the points, however many they are.
		x.keeper = keeper{reach: x.reach, points: points, limit: limit, visit: visit}
		x.tree.NearestSet(&x.keeper, a)
		return
	}
	// A wide box is near far more cells than any one of its points is, so the points descend the tree themselves.
	w := &x.walk
	w.index, w.from, w.limit, w.visit, w.searchers = x, a, limit, visit, points
	for i, p := range points {
		for axis, v := range x.points[p] {
			w.columns[axis][i] = v
		}
	}
	w.descend(x.tree.Root, nil, 1<<len(points)-1)
}

// walk takes some members of a cell down the tree. A mask says which of them are still near enough.
type walk struct {
	*index
	from      *cell
	limit     int
	visit     visitor
	searchers []int32
	columns   [][cellSize]float64 // by axis: the searchers' coordinates
	near      [cellSize]int32
}

// descend takes points through a subtree, nearer side first. A node's cell lies after all cells on its left, so it is
// handed down as last, and visited where that side ends.
func (w *walk) descend(node *kdtree.Node, last *cell, mask uint64) bool {
	switch {
	case mask == 0:
		return true
	case node == nil:
		return last.number >= w.limit || w.visit(last, w.chosen(mask))
	}
	here := node.Point.(*cell)
	if here.number == len(w.cells)-1 { // the last cell of all has no plane
		return w.descend(nil, here, mask)
	}
	left, right := w.sides(here.next, mask)
	if here.number+1 >= w.limit {
		right = 0
	}
	if w.from.number <= here.number {
		return w.descend(node.Left, here, left) && w.descend(node.Right, last, right)
	}
	return w.descend(node.Right, last, right) && w.descend(node.Left, here, left)
}

// sides gives the points that are within eps of each side of a plane.
func (w *walk) sides(cut plane, mask uint64) (left, right uint64) {
	column, radius := &w.columns[cut.axis], w.radius
	for ; mask != 0; mask &= mask - 1 {
		i := bits.TrailingZeros64(mask) % cellSize
		beyond := column[i] - cut.value
		left, right = left|nearby.Bit(beyond <= radius)<<i, right|nearby.Bit(-beyond <= radius)<<i
	}
	return left, right
}

func (w *walk) chosen(mask uint64) []int32 {
	near := w.near[:0]
	for ; mask != 0; mask &= mask - 1 {
		near = append(near, w.searchers[bits.TrailingZeros64(mask)])
	}
	return near
}

// neighbours yields the members of a cell that are within eps of a point.
func (x *index) neighbours(p int32, c *cell) iter.Seq[int32] {
	return func(yield func(int32) bool) {
		if !c.mayTouch(x.points[p], x.reach) {
			return
		}
		if c.tight {
			for _, q := range c.members {
				if distance(x.points[p], x.points[q]) <= x.reach && !yield(q) {
					return
				}
			}
			return
		}
		for mask := nearby.Scan(c.packed, x.points[p], x.reach) & (1<<len(c.members) - 1); mask != 0; mask &= mask - 1 {
			if !yield(c.members[bits.TrailingZeros64(mask)]) {
				return
			}
		}
	}
}
