package detector

import (
	"math/rand/v2"
	"testing"
)

func TestRouteCountsAgeAlikeOnEveryProcessor(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	counts := func() (c routeCounts) {
		for i := range c {
			c[i] = [...]float32{0, countFloor, random.Float32(), 1000 * random.Float32()}[random.IntN(4)]
		}
		return c
	}
	for round := range 1000 {
		got, minute, by := counts(), counts(), random.Float32()
		want := got
		got.fade(by)
		if want.fadePortably(by); got != want {
			t.Fatalf("faded by %v to %v, want %v", by, got, want)
		}
		var tally [routeLanes]uint32
		for i := range tally {
			tally[i] = random.Uint32() >> (1 + random.IntN(40))
		}
		got.add(&tally, by)
		if want.addPortably(&tally, by); got != want {
			t.Fatalf("added %v to get %v, want %v", tally, got, want)
		}
		l := lesson{step: random.Float32(), idle: random.Float32(), leeway: [...]float32{10, unbounded}[round%2], kept: float32(round / 2 % 2)}
		got.learn(&minute, &l)
		if want.learnPortably(&minute, &l); got != want {
			t.Fatalf("learned %v from %+v, want %v", got, l, want)
		}
	}
}
