package dbscan_test

import (
	"fmt"
	"log"

	"github.com/levee/levee/detector/dbscan"
)

func ExampleCluster() {
	points := [][]float64{
		{1, 1}, {1, 1.2}, {1.1, 0.9},
		{5, 5},
		{9, 2}, {9, 2}, {9.3, 2},
	}
	labels, err := dbscan.Cluster(points, 0.5, 3)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(labels)
	// Output: [0 0 0 -1 1 1 1]
}
