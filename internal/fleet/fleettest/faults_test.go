//go:build linux

package fleettest

import (
	"fmt"
	"testing"
	"time"

	"github.com/levee/levee/internal/testenv"
)

const clickHouseOutage = 30 * time.Second

// TestFaults keeps three workers under load while they and their servers fail, and then checks the books.
func TestFaults(t *testing.T) {
	t.Parallel()
	go build() //nolint:errcheck // The fleet asks for the result.
	clickHouse := testenv.PrivateClickHouse(t)
	f := newFleet(t, testenv.PrivateKafka(t, func(string, string) string { return shortSessions }))
	f.shares, f.failover = 6, shortFailover
	f.settings = fmt.Sprintf("clickhouse: {url: %q}\nladder: {ban_budget: %d}", clickHouse.URL, loadSeconds)
	f.startMany(3)
	enforcer, traffic := f.follow(), newLoad(f.world)
	traffic.run(f)
	goesOn := func(after string) {
		t.Helper()
		f.awaitBan(traffic.nextScanner())
		t.Logf("%3.0f s: a new scanner is banned after %s", time.Since(traffic.start).Seconds(), after)
	}
	replace := func(w *worker) {
		w.kill()
		f.launch("--enforce")
	}
	goesOn("the start")

	judge, _ := f.judge()
	replace(judge)
	goesOn("the judge's death")
	f.awaitBalance()
	_, others := f.judge()
	replace(others[0])
	goesOn("another worker's death")
	f.awaitBalance()
	f.redis.Do("flushall")
	goesOn("a flush of Redis")

	// The takeovers so far began from empty checkpoints. The next one has state to load.
	judge, _ = f.judge()
	f.until("the judge's worker has saved all that it has", func() bool { return judge.status().Storage.CheckpointAt.After(traffic.start) })
	clickHouse.Stop()
	stopped := time.Now()
	goesOn("ClickHouse has stopped")
	f.kafka.Stop()
	f.kafka.Start()
	goesOn("the broker's restart")
	// By now a checkpoint has come due. If it passed the rows in the spool, they would die with the judge.
	time.Sleep(clickHouseOutage + 2*time.Second - time.Since(stopped))
	f.until("the judge's spool holds rows", func() bool { judge, _ = f.judge(); return judge.status().ClickHouse.SpoolRows > 0 })
	replace(judge)
	clickHouse.Start()
	goesOn("the death of a judge with rows in its spool")

	b := &books{fleet: f, clickHouse: clickHouse, enforcer: enforcer, bots: traffic.bots}
	b.sent, b.scanners = traffic.stop(f)
	b.close()
	b.checkTraffic()
	b.checkDecisions()
	b.checkInnocents()
	b.checkAudit()
}
