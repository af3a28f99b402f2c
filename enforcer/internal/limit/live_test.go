package limit_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/internal/redisconn"
	"github.com/levee/levee/internal/testenv"
)

// BenchmarkLiveFleet floods three gates in real time, and reports what they allow as a part of the quota.
func BenchmarkLiveFleet(b *testing.B) {
	url, prefix := testenv.Redis(b)
	ctx, stop := context.WithCancel(b.Context())
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	var gates [3]*limit.Limiter
	for i := range gates {
		gates[i] = limit.New(1024)
		syncer := limit.NewSyncer(gates[i], openBoard(b, redisconn.Options{URL: url, Prefix: prefix}))
		running.Go(func() { syncer.Run(ctx, time.Now, nil) })
	}
	const length = 3 * time.Second
	floods := 0
	for _, c := range []struct {
		name  string
		quota limit.Quota
		due   float64
	}{{"bucket 100 a second", bucket(100, 100), 400}, {"window 100 a second", window(100, time.Second), 300}, {"window 100 a minute", window(100, time.Minute), 100}} {
		for _, perSecond := range []float64{5000, 100_000} {
			b.Run(fmt.Sprintf("%s/offered %g", c.name, perSecond), func(b *testing.B) {
				allowed := 0
				for b.Loop() {
					floods++
					check, begun := limit.Check{Key: key(floods), Quota: c.quota}, time.Now()
					for sent, now := 0, begun; now.Sub(begun) < length; now = time.Now() {
						for ; float64(sent) < now.Sub(begun).Seconds()*perSecond; sent++ {
							allowed += take(gates[sent%3], now, 1, check)
						}
						time.Sleep(200 * time.Microsecond)
					}
				}
				b.ReportMetric(float64(allowed)/float64(b.N)/c.due, "of-quota")
			})
		}
	}
}
