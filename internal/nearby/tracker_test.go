package nearby_test

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/levee/levee/detector/dbscan"
	"github.com/levee/levee/internal/nearby"
)

func TestTrackerAgreesWithClusterWhilePointsComeMoveAndGo(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	var tracker nearby.Tracker
	for range 10 {
		// Points on a grid tie at eps.
		dims, eps, minPoints := 1+r.IntN(4), float64(r.IntN(3)), 1+r.IntN(6)
		all, absent := make([][]float64, 1+r.IntN(nearby.TrackerSlots)), make([]bool, nearby.TrackerSlots)
		for round := range 15 {
			for range 1 + r.IntN(1+len(all)/(1+round%5*8)) {
				slot := r.IntN(len(all))
				if absent[slot] = r.IntN(3) == 0; all[slot] == nil || r.IntN(2) == 0 {
					all[slot] = make([]float64, dims)
					for j := range dims {
						all[slot][j] = float64(r.IntN(100 / (dims * dims)))
					}
				}
			}
			var slots []int
			var points [][]float64
			for slot, point := range all {
				if point != nil && !absent[slot] {
					slots, points = append(slots, slot), append(points, point)
				}
			}
			want, _ := dbscan.Cluster(points, eps, minPoints)
			if got, err := tracker.Cluster(slots, points, eps, minPoints); err != nil || !slices.Equal(got, want) {
				t.Fatalf("round %d with %d dimensions, eps %v and minPoints %d: got %v, %v, want %v", round, dims, eps, minPoints, got, err, want)
			}
		}
	}
}

func TestTrackerRefusesBadSlots(t *testing.T) {
	for want, slots := range map[string][]int{"1 slots for 2": {0}, "slot -1": {-1, 0}, "slot 3": {3, 3}, "slot 512": {0, nearby.TrackerSlots}} {
		if _, err := new(nearby.Tracker).Cluster(slots, [][]float64{{0}, {1}}, 1, 1); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("slots %v: got %v, want an error with %q", slots, err, want)
		}
	}
}
