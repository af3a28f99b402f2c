package iforest_test

import (
	"fmt"
	"log"

	"github.com/levee/levee/detector/iforest"
)

func Example() {
	// Ordinary clients: requests a minute, share of errors, routes visited.
	var clients [][]float32
	for i := range 500 {
		clients = append(clients, []float32{float32(5 + i%23), float32(i%7) / 100, float32(1 + i%11)})
	}
	forest, err := iforest.Train(clients, iforest.Options{Seed: 1, Novelty: true})
	if err != nil {
		log.Fatal(err)
	}

	visitor, guesser := []float32{15, 0.03, 6}, []float32{15, 0.9, 6}
	fmt.Printf("visitor %.1f, guesser %.1f\n", forest.Score(visitor), forest.Score(guesser))

	weights := make([]float64, forest.Features())
	forest.Attribute(guesser, weights)
	fmt.Printf("because of %.1f\n", weights)
	// Output:
	// visitor 0.5, guesser 1.0
	// because of [0.0 1.0 0.0]
}
