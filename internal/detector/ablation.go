package detector

import "github.com/levee/levee/internal/measure"

// leftOut is set by the linker, and only for make bench-detection, to measure what an algorithm adds to the rules around it.
// With "score" the forest agrees to everything, and with "dbscan" all who make one kind of request are a cluster.
var leftOut string

// labelByCell stands in for DBSCAN.
func labelByCell(p *pool, slots []int) []int {
	labels, seen := make([]int, len(slots)), map[measure.Cell]int{}
	for i, slot := range slots {
		cell := p.Members[slot].Act.Cell
		if _, known := seen[cell]; !known {
			seen[cell] = len(seen)
		}
		labels[i] = seen[cell]
	}
	return labels
}
