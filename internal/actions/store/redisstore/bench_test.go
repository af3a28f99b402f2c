package redisstore

import (
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

// stopwatch tells when each call came.
type stopwatch chan time.Time

func (s stopwatch) Reset([]*schemas.Decision) { s <- time.Now() }
func (s stopwatch) Put(*schemas.Decision)     { s <- time.Now() }
func (stopwatch) Lift(string)                 {}

func BenchmarkApplyToSink(b *testing.B) {
	_, cluster := testenv.StartRedisCluster(b)
	for _, topology := range [][2]string{{"single", testenv.StartRedis(b).URL()}, {"sentinel", testenv.StartRedisSentinel(b).URL}, {"cluster", cluster}} {
		b.Run(topology[0], func(b *testing.B) {
			w, arrivals := newWorld(b, topology[1]), make(stopwatch, 1)
			s := w.open()
			w.run(arrivals)
			<-arrivals
			var delays []time.Duration
			for b.Loop() {
				change, began := strike(ban(len(delays))), time.Now()
				w.apply(s, change)
				delays = append(delays, (<-arrivals).Sub(began))
			}
			slices.Sort(delays)
			b.ReportMetric(delays[len(delays)/2].Seconds()*1000, "p50-ms")
			b.ReportMetric(delays[len(delays)*99/100].Seconds()*1000, "p99-ms")
		})
	}
}

// BenchmarkMillion needs about 8 GB. Run it with -benchtime 1x.
func BenchmarkMillion(b *testing.B) {
	r := testenv.StartRedis(b, "--slowlog-log-slower-than", "1000", "--slowlog-max-len", "100000")
	w, change := newWorld(b, r.URL()), store.Change{Put: bans(0, 1_000_000)}
	timed := func(name string, work func()) {
		began := time.Now()
		work()
		b.ReportMetric(time.Since(began).Seconds(), name+"-s")
	}
	var slow []time.Duration
	for b.Loop() {
		s := w.open()
		timed("apply", func() { w.apply(s, change) })
		used, err := strconv.ParseFloat(r.Client.InfoMap(b.Context(), "memory").Item("Memory", "used_memory"), 64)
		must(b, err)
		b.ReportMetric(used/(1<<20), "redis-MiB")
		timed("snapshot", func() {
			arrivals := make(stopwatch, 1)
			w.run(arrivals)
			<-arrivals
		})
		timed("prune", func() { must(b, errors.Join(s.Prune(b.Context(), w.now().Add(2*time.Hour)), s.Close())) })
	}
	log, err := r.Client.SlowLogGet(b.Context(), -1).Result()
	must(b, err)
	for _, entry := range log {
		slow = append(slow, entry.Duration)
	}
	b.ReportMetric(slices.Max(append(slow, 0)).Seconds()*1000, "longest-command-ms")
}
