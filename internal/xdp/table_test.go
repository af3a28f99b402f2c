package xdp

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestATableAgreesWithAMap(t *testing.T) {
	for _, keys := range [...]int{3, 40, 5000} {
		random, model := rand.New(rand.NewPCG(1, uint64(keys))), map[int]int{}
		var got table[int, int]
		for step := 1; step <= 50_000; step++ {
			key := random.IntN(keys)
			want, held := model[key]
			if found := got.find(key); (found != nil) != held || held && *found != want || got.len() != len(model) {
				t.Fatalf("%d keys, step %d: found %v among %d, want %d among %d", keys, step, found, got.len(), want, len(model))
			}
			if random.IntN(3) == 0 {
				got.delete(key)
				delete(model, key)
			} else {
				*got.ensure(key) += step
				model[key] += step
			}
		}
		var values []int
		for value := range got.values() {
			values = append(values, *value)
		}
		if slices.Sort(values); !slices.Equal(values, slices.Sorted(maps.Values(model))) {
			t.Errorf("%d keys: the walk differs", keys)
		}
	}
}
