//go:build linux

package fleettest

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

const logPartitions = 6

// fleet is one test's group, log topic, Redis and workers.
type fleet struct {
	*testing.T
	kafka *testenv.KafkaServer
	redis *testenv.RedisServer
	group string
	logs  *producer
	// world hands out addresses.
	world *sim.World

	// These go into the config of each worker that is started from now on. settings is further YAML.
	key, connection, settings string
	// retiredKeys is the YAML inside that list.
	retiredKeys string
	// program, if set, is another release's.
	program  string
	shares   int
	failover time.Duration

	workers []*worker
}

func newFleet(t *testing.T, kafka *testenv.KafkaServer) *fleet {
	f := &fleet{
		T: t, kafka: kafka, redis: testenv.StartRedis(t), group: "fleet-" + strings.ToLower(rand.Text()[:8]), world: sim.New(1),
		key: "the hash key of the tests", connection: fmt.Sprintf("brokers: [%q]", kafka.Addr), shares: 3, failover: 10 * time.Second,
	}
	f.check(build())
	f.logs = f.newLog(logPartitions)
	return f
}

func (f *fleet) check(err error) {
	if f.Helper(); err != nil {
		f.Fatal(err)
	}
}

func (f *fleet) until(what string, done func() bool) {
	f.Helper()
	if !poll(done) {
		f.Fatalf("waited in vain until %s", what)
	}
}

func poll(done func() bool) bool {
	for deadline := time.Now().Add(patience); !done(); time.Sleep(pollEvery) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func (f *fleet) says(text string, wants ...string) {
	f.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			f.Errorf("%q is not in:\n%s", want, text)
		}
	}
}

// start adds a worker, and waits until it is ready.
func (f *fleet) start(args ...string) *worker {
	f.Helper()
	w := f.launch(args...)
	w.awaitReady()
	return w
}

// startMany adds workers that enforce, and waits until each has some of the work.
func (f *fleet) startMany(n int) {
	f.Helper()
	for range n {
		f.launch("--enforce")
	}
	f.awaitBalance()
}

func (f *fleet) running() []*worker {
	return slices.DeleteFunc(slices.Clone(f.workers), func(w *worker) bool { return !w.isRunning() })
}

func (f *fleet) awaitBalance() {
	f.Helper()
	workers := f.running()
	f.until("the workers share the work", func() bool {
		var shares, judges int
		for _, w := range workers {
			status := w.status()
			// On a busy machine a worker under load may lag, which makes it unready and is no fault.
			if slices.Contains(status.NotReady, "joining the fleet") || status.Fleet == nil || !status.Fleet.KafkaUp || len(status.Fleet.Workers) != len(workers) {
				return false
			}
			own := status.Fleet.Workers[0]
			if shares += own.Shares; own.Shares == 0 || own.LogPartitions == 0 {
				return false
			}
			if own.Judge {
				judges++
			}
		}
		return shares == f.shares && judges == 1
	})
}

// judge gives the worker that has that role, and the others.
func (f *fleet) judge() (judge *worker, others []*worker) {
	f.Helper()
	f.until("there is a judge", func() bool {
		others = f.running()
		i := slices.IndexFunc(others, func(w *worker) bool { return w.own().Judge })
		if i >= 0 {
			judge = others[i]
			others = slices.Delete(others, i, i+1)
		}
		return i >= 0
	})
	return judge, others
}

// suspect gives the hardest step that Redis shows for an address.
func (f *fleet) suspect(address string) string {
	return f.redis.Client.Get(f.Context(), "suspect:"+address).Val()
}

func (f *fleet) awaitBan(address string) {
	f.Helper()
	f.until(address+" is banned", func() bool { return f.suspect(address) == "ban" })
}

// drain returns once the fleet has judged all that is in the log, which it shows by banning a scanner that came after.
func (f *fleet) drain(w *worker) {
	f.Helper()
	scanner := f.address()
	f.logs.send(scan(scanner, time.Now()))
	w.awaitRequests(scanner, scanRequests)
	f.awaitBan(scanner)
}

func (f *fleet) address() string { return f.world.Address().String() }

// on picks the decisions on a subject.
func on(subject string, decisions []schemas.Decision) []schemas.Decision {
	return slices.DeleteFunc(slices.Clone(decisions), func(d schemas.Decision) bool { return d.Subject.String() != subject })
}

func warns(status *admin.Status, text string) bool {
	return slices.ContainsFunc(status.Warnings, func(warning string) bool { return strings.Contains(warning, text) })
}
