package hot

import (
	"math/rand/v2"
	"testing"
	"time"
)

var (
	start    = time.Date(2026, 5, 4, 10, 0, 0, 0, time.UTC)
	settings = &Settings{Period: 10 * time.Second, Factor: 3, Floor: 5, MinPeers: 20}
)

// crowd has each of so many keys asked for by an address of its own.
func crowd(p *Peers, now time.Time, keys int, requests func(key int) int) {
	random := rand.New(rand.NewPCG(1, 1))
	for i := range keys {
		key, sponsor := random.Uint64(), random.Uint64()
		for range requests(i) {
			p.Count(settings, now, key, sponsor)
		}
	}
}

func each(requests int) func(int) int { return func(int) int { return requests } }

func TestTheThreshold(t *testing.T) {
	for name, c := range map[string]struct {
		keys      int
		requests  func(int) int
		low, high float64
	}{
		"median 20 and IQR 20":      {300, func(i int) int { return 10 + i%3*10 }, 80, 80},
		"more than the sample":      {30_000, func(i int) int { return 1 + i%20 }, 36, 46},
		"most have one request":     {300, func(i int) int { return 1 + i%10/9 }, 5, 5},
		"all poll at the same rate": {300, each(100), 200, 200},
		"too few peers":             {19, each(10), 0, 0},
	} {
		var p Peers
		crowd(&p, start, c.keys, c.requests)
		if got := p.Count(settings, start.Add(settings.Period), 1, 1); got < c.low || got > c.high {
			t.Errorf("%s: %v, want %v to %v", name, got, c.low, c.high)
		}
		if got := p.Count(settings, start.Add(3*settings.Period), 1, 1); got != 0 {
			t.Errorf("%s: %v after a silence", name, got)
		}
	}
}

func TestMadeUpIdsNeitherLowerItNorTakeMemory(t *testing.T) {
	var p Peers
	random := rand.New(rand.NewPCG(2, 2))
	flood := func() {
		for i := range uint64(100_000) {
			p.Count(settings, start, random.Uint64(), i%3)
		}
	}
	if allocations := testing.AllocsPerRun(1, flood); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
	crowd(&p, start, 100, each(30))
	if got := p.Count(settings, start.Add(settings.Period), 1, 1); got != 60 {
		t.Errorf("the threshold is %v", got)
	}
}

func TestItRisesWhenAllGrowBusy(t *testing.T) {
	var p Peers
	later := start.Add(settings.Period)
	crowd(&p, start, 100, each(3))
	crowd(&p, later, 100, each(30))
	if got, raised := p.Recheck(settings, later); got != 60 || !raised {
		t.Errorf("the threshold is %v", got)
	}
}
