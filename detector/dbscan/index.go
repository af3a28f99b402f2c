package dbscan

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/spatial/kdtree"

	"github.com/levee/levee/internal/nearby"
)

const (
	// cellSize is the most points in a cell that is not tight.
	cellSize = nearby.MaskBits
	// maxMidpointDepth is where splitting turns to medians, so that no spacing of points makes the tree a list.
	maxMidpointDepth = 48
)

// cell is a group of nearby points, and the element of the k-d tree. A tree of single points would cost several
// allocations a point, and could not treat a heap of them as one.
type cell struct {
	box
	members []int32       // point numbers
	packed  []nearby.Quad // unless tight: the members' coordinates, four members side by side
	number  int           // place in index.cells
	tight   bool          // all members are neighbours of each other
	next    plane         // what separates this cell from the following one
}

// plane is a split at some depth of the tree. Points before it are at most value on the axis, those after at least.
type plane struct {
	axis, depth int
	value       float64
}

// index finds the cells that may hold neighbours of a cell's members.
type index struct {
	points [][]float64
	reach  float64 // eps squared
	radius float64 // eps, widened so that rounding cannot make a plane hide a neighbour
	cells  []cell
	tree   *kdtree.Tree
	keeper keeper
	walk   walk
	spare  []float64 // unused room for boxes
}

func newIndex(points [][]float64, eps float64) *index {
	x := &index{points: points, reach: eps * eps, radius: max(eps, nearby.MinEps) * (1 + 1e-9)}
	members := make([]int32, len(points))
	for i := range members {
		members[i] = int32(i)
	}
	x.split(members, x.newBox(), 0)
	x.pack()
	x.walk.columns = make([][cellSize]float64, len(points[0]))
	x.tree = kdtree.New(cellList(x.cells), false)
	return x
}

func (x *index) newBox() box {
	n := len(x.points[0])
	if len(x.spare) == 0 {
		x.spare = make([]float64, 2*n*max(4, len(x.cells)))
	}
	b := box{x.spare[:n], x.spare[n : 2*n]}
	x.spare = x.spare[2*n:]
	return b
}

// split appends the cells of some points. It takes over b for the first of them.
func (x *index) split(members []int32, b box, depth int) {
	b.fit(x.points, members)
	if tight := distance(b.low, b.high) <= x.reach; tight || len(members) <= cellSize {
		x.cells = append(x.cells, cell{box: b, members: members, number: len(x.cells), tight: tight, next: plane{depth: math.MaxInt}})
		return
	}
	cut := plane{axis: b.widest(), depth: depth}
	var before int
	if depth < maxMidpointDepth {
		before, cut.value = x.splitAtMidpoint(members, cut.axis, b)
	} else {
		before, cut.value = x.splitAtMedian(members, cut.axis)
	}
	x.split(members[:before], b, depth+1)
	x.cells[len(x.cells)-1].next = cut
	x.split(members[before:], x.newBox(), depth+1)
}

// splitAtMidpoint tends to pass between heaps of points, where a median would pass through the largest.
func (x *index) splitAtMidpoint(members []int32, axis int, b box) (before int, value float64) {
	value = b.low[axis]/2 + b.high[axis]/2
	if value >= b.high[axis] { // the ends are adjacent floats
		value = b.low[axis]
	}
	for i, p := range members {
		if x.points[p][axis] <= value {
			members[i], members[before] = members[before], p
			before++
		}
	}
	return before, value
}

func (x *index) splitAtMedian(members []int32, axis int) (before int, value float64) {
	slices.SortFunc(members, func(p, q int32) int { return cmp.Compare(x.points[p][axis], x.points[q][axis]) })
	before = len(members) / 2
	return before, x.points[members[before]][axis]
}

// pack copies the coordinates of the cells that are scanned point by point, so that a scan reads memory in order.
func (x *index) pack() {
	dims := len(x.points[0])
	size := func(c *cell) int {
		if c.tight {
			return 0
		}
		return (len(c.members) + 3) / 4 * dims
	}
	total := 0
	for i := range x.cells {
		total += size(&x.cells[i])
	}
	room := make([]nearby.Quad, total)
	for i := range x.cells {
		c := &x.cells[i]
		if c.packed, room = room[:size(c)], room[size(c):]; c.tight {
			continue
		}
		for m, p := range c.members {
			for j, v := range x.points[p] {
				c.packed[m/4*dims+j][m%4] = v
			}
		}
	}
}
