package dbscan

import "gonum.org/v1/gonum/spatial/kdtree"

// This file fits cells to gonum's k-d tree. Each cell carries its own plane, across the widest dimension, so the
// dimensions that the tree offers in rotation are ignored, and its randomised pivots are never used.

// Compare returns the signed distance of c's box from the plane of a node's cell, or 0 if the plane crosses it.
func (c *cell) Compare(node kdtree.Comparable, _ kdtree.Dim) float64 {
	cut := node.(*cell).next
	return positive(c.low[cut.axis]-cut.value) - positive(cut.value-c.high[cut.axis])
}

func (c *cell) Dims() int { return len(c.low) }

func (c *cell) Distance(other kdtree.Comparable) float64 {
	o := other.(*cell)
	return gap(c.low, c.high, o.low, o.high)
}

// cellList is a run of cells in the order that splitting made them.
type cellList []cell

func (l cellList) Index(i int) kdtree.Comparable         { return &l[i] }
func (l cellList) Len() int                              { return len(l) }
func (l cellList) Slice(start, end int) kdtree.Interface { return l[start:end] }

// Pivot returns the cell whose plane was drawn first. The others already lie on the proper sides of it.
func (l cellList) Pivot(kdtree.Dim) (first int) {
	for i := range l {
		if l[i].next.depth < l[first].next.depth {
			first = i
		}
	}
	return first
}

// keeper passes on the cells that a search finds and stores none, so its heap stays empty.
type keeper struct {
	kdtree.Heap
	reach  float64
	points []int32
	limit  int
	visit  visitor
}

func (k *keeper) Keep(found kdtree.ComparableDist) {
	if b := found.Comparable.(*cell); found.Dist <= k.reach && b.number < k.limit && !k.visit(b, k.points) {
		k.reach = -1 // nothing is this near, so the search unwinds
	}
}

func (k *keeper) Max() kdtree.ComparableDist { return kdtree.ComparableDist{Dist: k.reach} }
