package limit_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/levee/levee/enforcer/internal/limit"
)

var sharedQuotas = map[string]limit.Quota{
	"bucket 100/s":           bucket(100, 100),
	"bucket 1000/s burst 20": bucket(1000, 20),
	"bucket 300/min":         {Limit: 300, Period: time.Minute, Burst: 50},
	"window 100/s":           window(100, time.Second),
	"window 2000/s":          window(2000, time.Second),
	"window 100/10s":         window(100, 10*time.Second),
	"window 600/min":         window(600, time.Minute),
}

func TestThreeGatesHoldOneQuota(t *testing.T) {
	for name, quota := range sharedQuotas {
		for spread, shares := range spreads {
			for _, times := range []float64{1.5, 5, 50} {
				t.Run(fmt.Sprintf("%s/%s/%gx", name, spread, times), func(t *testing.T) {
					total, worst := newFleet(t, 1024, nil).flood(limit.Check{Key: key(1), Quota: quota}, times, shares, 6)
					t.Logf("total %.3f, worst period %.3f", total, worst)
					if total < 0.9 || total > 1.1 || worst > 1.1 {
						t.Error("that is not within 10% of the quota")
					}
				})
			}
		}
	}
}

// Early turns are lost when Redis is far away or the gate is short of CPU.
func TestQuotaHoldsWithoutEarlyTurnsOnceAFloodIsKnown(t *testing.T) {
	for name, quota := range sharedQuotas {
		for spread, shares := range spreads {
			t.Run(name+"/"+spread, func(t *testing.T) {
				f, check := newFleet(t, 1024, nil), limit.Check{Key: key(1), Quota: quota}
				f.gap = limit.SyncEvery
				f.flood(check, 50, shares, 4)
				allowed, _ := f.offer(check, 50*quota.Limit/quota.Period.Seconds(), shares, 6*quota.Period)
				total := float64(len(allowed)) / quota.Limit / 6
				if t.Logf("total %.3f", total); total < 0.9 || total > 1.1 {
					t.Error("that is not within 10% of the quota")
				}
			})
		}
	}
}

func TestSharingRefusesNobodyBelowTheQuota(t *testing.T) {
	for name, quota := range sharedQuotas {
		for spread, shares := range spreads {
			for _, gap := range []time.Duration{0, limit.SyncEvery} {
				f := newFleet(t, 1024, nil)
				f.gap, f.wall.twice = gap, true
				if _, refused := f.offer(limit.Check{Key: key(1), Quota: quota}, 0.8*quota.Limit/quota.Period.Seconds(), shares, 4*quota.Period); refused > 0 {
					t.Errorf("%s, %s, turns %v apart: %d requests were refused at 80%% of the quota", name, spread, gap, refused)
				}
			}
		}
	}
}

func TestAClientMayBurstAtOneGateAndMoveOn(t *testing.T) {
	for _, quota := range []limit.Quota{window(100, time.Minute), {Limit: 100, Period: time.Hour}} {
		f, check := newFleet(t, 1024, nil), limit.Check{Key: key(1), Quota: quota}
		for gate, want := range []int{50, 45, 5} {
			if got := f.burst(gate, check, []int{50, 45, 50}[gate]); got != want {
				t.Errorf("%+v: gate %d allowed %d, want %d", quota, gate, got, want)
			}
			f.pass(time.Second)
		}
	}
}

func TestANewGateLearnsALongCount(t *testing.T) {
	for _, quota := range []limit.Quota{window(1000, 24*time.Hour), {Limit: 1000, Period: 24 * time.Hour}, {Algorithm: limit.Budget, Limit: 1000, Period: time.Hour}} {
		f, check := newFleet(t, 1024, nil), limit.Check{Key: key(1), Quota: quota}
		f.burst(0, check, 700)
		f.pass(3 * time.Second)
		f.join(1024, &wallReader{wall: f.wall})
		late := 0
		for range 1000 {
			late += f.burst(3, check, 1)
			f.pass(20 * time.Millisecond)
		}
		// What the new gate spends while it is being told may be missed.
		if late < 300 || late > 305 {
			t.Errorf("%+v: the new gate allowed %d, want the 300 that were left", quota, late)
		}
	}
}

func TestBudgetsHoldAcrossGates(t *testing.T) {
	f := newFleet(t, 1024, nil)
	spend := func(gate int) bool {
		return f.gates[gate].Spend(f.now.Add(f.gates[gate].skew), key(1), 1, 1, time.Minute)
	}
	if !spend(0) || spend(0) {
		t.Error("a token was not spent exactly once at its gate")
	}
	if f.pass(2 * limit.SyncEvery); spend(1) || spend(2) {
		t.Error("a token was spent again at another gate")
	}
	if f.pass(time.Minute); !spend(1) {
		t.Error("a token was remembered beyond its life")
	}
	check := limit.Check{Key: key(2), Quota: limit.Quota{Algorithm: limit.Budget, Limit: 500, Period: time.Hour}}
	if allowed, _ := f.offer(check, 2000, even, 2*time.Second); len(allowed) < 500 || len(allowed) > 550 {
		t.Errorf("three gates allowed %d of a budget of 500", len(allowed))
	}
}

func TestSyncCostIsBoundedWithManyKeys(t *testing.T) {
	const clients = 100_000
	f := newFleet(t, 0, nil)
	for i := range 2 * clients {
		f.allow(0, limit.Check{Key: key(i % clients), Quota: window(600, time.Minute)})
	}
	if f.pass(time.Second); f.gates[0].syncer.Stats().Sent != 0 {
		t.Errorf("clients far below their quota were reported: %+v", f.gates[0].syncer.Stats())
	}
	for i := range clients {
		f.allow(0, limit.Check{Key: key(i), Quota: window(10, time.Minute)})
	}
	total, _ := f.flood(limit.Check{Key: key(-1), Quota: window(100, time.Second)}, 20, even, 3)
	if sent := f.gates[0].syncer.Stats().Sent; sent < 50_000 || sent > 62_000 {
		t.Errorf("%d reports were sent in 3 s of a backlog, want 20,000 a second", sent)
	}
	if total > 1.1 {
		t.Errorf("behind the backlog, a flood got %.2f of its quota", total)
	}
}

func TestATurnThatHungClearsNoCount(t *testing.T) {
	f, check := newFleet(t, 1024, nil), limit.Check{Key: key(1), Quota: window(10, time.Hour)}
	f.burst(0, check, 10)
	if err := f.gates[0].syncer.Sync(t.Context(), f.now.Add(-time.Minute)); err != nil || f.allow(0, check) {
		t.Errorf("a turn with an old time freed a client, or failed: %v", err)
	}
}

func TestAnElasticBucketIsAsFullAtAGateThatMissedItsChange(t *testing.T) {
	for scale, spent := range map[float64]int{3: 197, 0.3: 20} {
		f, check := newFleet(t, 1024, nil), limit.Check{Key: key(1), Quota: limit.Quota{Limit: 100, Period: 24 * time.Hour}, Elastic: true}
		f.burst(0, check, 1)
		f.pass(time.Second)
		check.Scale = scale
		f.burst(1, check, spent)
		f.pass(3 * time.Second)
		if got, want := f.burst(0, check, 300), int(99*scale)-spent; got < want-3 || got > want+3 {
			t.Errorf("at %v times the limit, %d were left, want %d", scale, got, want)
		}
	}
}
