// Package dbscan finds dense clusters of points, with the DBSCAN method of Ester, Kriegel, Sander and Xu (1996).
//
// Two points are neighbours if their Euclidean distance is at most eps. A point with at least minPoints neighbours,
// itself included, is a core point. Core points that are neighbours share a cluster. Any other point joins the
// cluster of a neighbouring core point, or is noise. The result is exact; distances are compared as float64 squares.
//
// Points are grouped into cells, and the cells are indexed in gonum's k-d tree. A heap of equal or nearly
// equal points is a single cell whatever its size, and costs linear time. Neighbours are listed only while there
// are at most 32 pairs for each point, so memory is linear in the input. On amd64 distances are measured with AVX2,
// unless the build has the tag purego; the labels are the same either way.
//
// One eps serves all dimensions, so scale them alike first. As with any spatial index, time tends to quadratic when
// points are spread evenly over more than about 15 dimensions. A call takes at most 16,777,216 points of 1,024
// dimensions.
package dbscan

import (
	"fmt"

	"github.com/levee/levee/internal/nearby"
)

// Noise is the label of a point that is in no cluster.
const Noise = -1

// Cluster returns each point's cluster, or [Noise]. Clusters are numbered from 0 in the order of their first core
// points, and a point on the border of several joins the lowest-numbered, so equal input gives equal labels.
//
// The points must be of equal length and finite, eps 0 or from 1e-150 to 1e150, and minPoints at least 1. No points
// give no labels. Cluster neither changes nor keeps the points, and is safe for concurrent use.
func Cluster(points [][]float64, eps float64, minPoints int) (labels []int, err error) {
	if err := nearby.Check(points, eps, minPoints); err != nil {
		return nil, fmt.Errorf("dbscan: %w", err)
	}
	if len(points) == 0 {
		return []int{}, nil
	}
	c := newClustering(newIndex(points, eps), minPoints)
	if pairs, few := c.listPairs(); few {
		return c.labelByPairs(pairs), nil
	}
	return c.labelByPasses(), nil
}
