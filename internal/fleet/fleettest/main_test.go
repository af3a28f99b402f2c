//go:build linux

// Package fleettest runs real levee processes on real Kafka, Redis and ClickHouse, and checks what docs/fleet.md says.
package fleettest

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/levee/levee/internal/testenv"
)

const (
	// patience is for a busy machine. No test depends on how long anything takes.
	patience  = 3 * time.Minute
	pollEvery = 150 * time.Millisecond
	// atOnce is how many fleets share the broker. They mostly wait, so it is more than go test would allow.
	atOnce = 4
)

var (
	levee string
	build = sync.OnceValue(func() error { return testenv.BuildLevee(levee) })
)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "fleettest")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	levee = filepath.Join(dir, "levee")
	m.Run()
}

func TestFleet(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	var tests sync.WaitGroup
	defer tests.Wait()
	places := make(chan struct{}, atOnce)
	// The slowest come first.
	for _, test := range []struct {
		name string
		run  func(*fleet)
	}{
		{"added partitions", testAddedPartitions},
		{"Fixture", testFixture},
		{"forged checkpoint", testCheckpointNeedsAKnownKey},
		{"backlog", testBacklog},
		{"missing topic", testMissingTopic},
		{"pardon", testPardonOutlivesTheJudge},
		{"webhooks", testWebhooksOutliveTheJudge},
		{"forget", testForget},
		{"other key", testOtherKeyIsRefused},
		{"roles", testRoles},
		{"whole evidence", testWholeEvidence},
		{"locked down", func(f *fleet) { testLockedDown(f, c) }},
		{"missing rights", func(f *fleet) { testMissingRights(f, c) }},
		{"since", testSince},
		{"new sites and key", testNewSitesAndKey},
		{"orders", testOrdersOnAnyWorker},
		{"handover", testHandover},
		{"observed", testObservedStaysObserved},
		{"where reading begins", testWhereReadingBegins},
		{"rewind", testRewind},
		{"lagging partition", testIdleAndLaggingPartitions},
		{"future line", testLineFromTheFuture},
		{"several topics", testSeveralTopics},
		{"dead letters", testDeadLetters},
		{"canary", testNoQueryOrRefererInKafka},
		{"forgery", testForgedOrder},
	} {
		places <- struct{}{}
		tests.Go(func() {
			defer func() { <-places }()
			t.Run(test.name, func(t *testing.T) { test.run(newFleet(t, c.KafkaServer)) })
		})
	}
}
