package dbscan

import "slices"

// clustering is the state of one call. Each pass works on pairs of nearby cells, and compares only points that are
// within eps of the other cell's box.
type clustering struct {
	*index
	minPoints    int
	count        []int32     // by point: neighbours found; exact below minPoints, where counting stops
	parent       []int32     // by point: a union-find forest of the core points
	states       []cellState // by cell
	ours, theirs []int32     // scratch
}

type cellState struct {
	cores, others []int32
	united        bool // all cores are known to share a cluster
}

func newClustering(x *index, minPoints int) *clustering {
	c := &clustering{
		index:     x,
		minPoints: minPoints,
		count:     make([]int32, len(x.points)),
		parent:    make([]int32, len(x.points)),
		states:    make([]cellState, len(x.cells)),
		ours:      make([]int32, 0, cellSize),
		theirs:    make([]int32, 0, cellSize),
	}
	for p := range c.parent {
		c.parent[p] = int32(p)
	}
	return c
}

func (c *clustering) isCore(p int32) bool { return int(c.count[p]) >= c.minPoints }

// findCores sorts each cell's members into cores and others.
func (c *clustering) findCores() {
	var a *cell
	var doubtful []int32 // the end of a.members
	visit := func(b *cell) bool {
		if b != a {
			c.countIn(b, a, doubtful)
			doubtful = c.dropCores(doubtful)
		}
		return len(doubtful) > 0
	}
	for i := range c.cells {
		a = &c.cells[i]
		c.countWithin(a)
		if doubtful = c.dropCores(a.members); len(doubtful) > 0 {
			c.visitNear(a, visit)
		}
		c.states[i] = cellState{cores: a.members[:len(a.members)-len(doubtful)], others: doubtful}
	}
}

// dropCores moves the core points to the front and returns the rest.
func (c *clustering) dropCores(points []int32) []int32 {
	cores := 0
	for i, p := range points {
		if c.isCore(p) {
			points[i], points[cores] = points[cores], p
			cores++
		}
	}
	return points[cores:]
}

func (c *clustering) countWithin(a *cell) {
	for _, p := range a.members {
		if a.tight {
			c.count[p] = int32(len(a.members))
		} else {
			c.countAmong(a.members, p)
		}
	}
}

// countIn counts the neighbours in b of some members of a.
func (c *clustering) countIn(b, a *cell, points []int32) {
	c.ours = c.touching(c.ours[:0], points, b)
	candidates := b.members
	if len(c.ours) > 2 && !b.tight { // for fewer, narrowing costs more than it saves
		c.theirs = c.touching(c.theirs[:0], b.members, a)
		candidates = c.theirs
	}
	for _, p := range c.ours {
		if b.tight && b.farthest(c.points[p]) <= c.reach {
			c.count[p] += int32(len(b.members))
		} else {
			c.countAmong(candidates, p)
		}
	}
}

func (c *clustering) countAmong(candidates []int32, p int32) {
	point := c.points[p]
	for _, q := range candidates {
		if distance(point, c.points[q]) <= c.reach {
			if c.count[p]++; c.isCore(p) {
				return
			}
		}
	}
}

// linkCores unites all core points that are neighbours.
func (c *clustering) linkCores() {
	for i := range c.cells {
		c.linkWithin(&c.cells[i])
	}
	var a *cell
	visit := func(b *cell) bool {
		if b.number < a.number && len(c.states[b.number].cores) > 0 {
			c.linkBetween(a, b)
		}
		return true
	}
	for i := range c.cells {
		if a = &c.cells[i]; len(c.states[i].cores) > 0 {
			c.visitNear(a, visit)
		}
	}
}

func (c *clustering) linkWithin(a *cell) {
	cores := c.states[a.number].cores
	groups := len(cores)
	for i := 0; i < len(cores) && groups > 1; i++ {
		for _, q := range cores[i+1:] {
			if (a.tight || c.neighbours(cores[i], q)) && c.unite(cores[i], q) {
				groups--
			}
		}
	}
}

func (c *clustering) linkBetween(a, b *cell) {
	ours, theirs := &c.states[a.number], &c.states[b.number]
	ourUnion, theirUnion := c.isUnited(ours), c.isUnited(theirs)
	if ourUnion && theirUnion && c.find(ours.cores[0]) == c.find(theirs.cores[0]) {
		return
	}
	if c.ours = c.touching(c.ours[:0], ours.cores, b); len(c.ours) == 0 {
		return
	}
	c.theirs = c.touching(c.theirs[:0], theirs.cores, a)
	for _, p := range c.ours {
		for _, q := range c.theirs {
			if c.neighbours(p, q) && c.unite(p, q) && ourUnion && theirUnion {
				return
			}
		}
	}
}

func (c *clustering) isUnited(s *cellState) bool {
	if !s.united {
		root := c.find(s.cores[0])
		s.united = !slices.ContainsFunc(s.cores, func(p int32) bool { return c.find(p) != root })
	}
	return s.united
}

// find returns the first core point, in input order, of those united with p.
func (c *clustering) find(p int32) int32 {
	for c.parent[p] != p {
		c.parent[p] = c.parent[c.parent[p]]
		p = c.parent[p]
	}
	return p
}

// unite reports whether p and q were apart.
func (c *clustering) unite(p, q int32) bool {
	p, q = c.find(p), c.find(q)
	c.parent[max(p, q)] = min(p, q)
	return p != q
}

// labelCores numbers the clusters, and labels every other point as noise.
func (c *clustering) labelCores() []int {
	labels := make([]int, len(c.points))
	clusters := 0
	for p := range int32(len(labels)) {
		switch root := c.find(p); {
		case !c.isCore(p):
			labels[p] = Noise
		case root == p:
			labels[p] = clusters
			clusters++
		default:
			labels[p] = labels[root]
		}
	}
	return labels
}

// labelBorders gives each point that is not a core the lowest label of its neighbouring cores.
func (c *clustering) labelBorders(labels []int) {
	var candidates []int32
	visit := func(b *cell) bool {
		if cores := c.states[b.number].cores; len(cores) > 0 {
			c.ours = c.touching(c.ours[:0], candidates, b)
			for _, p := range c.ours {
				labels[p] = c.lowestLabel(p, b, labels)
			}
		}
		return true
	}
	for i := range c.cells {
		// A point that is its own only neighbour needs no search.
		candidates = append(candidates[:0], c.states[i].others...)
		candidates = slices.DeleteFunc(candidates, func(p int32) bool { return c.count[p] == 1 })
		if len(candidates) > 0 {
			c.visitNear(&c.cells[i], visit)
		}
	}
}

// lowestLabel returns the lowest of p's own label and those of its neighbouring cores in b.
func (c *clustering) lowestLabel(p int32, b *cell, labels []int) int {
	lowest := labels[p]
	state := &c.states[b.number]
	for _, q := range state.cores {
		if lowest == Noise || labels[q] < lowest {
			if c.neighbours(p, q) {
				lowest = labels[q]
			}
		} else if state.united {
			break
		}
	}
	return lowest
}
