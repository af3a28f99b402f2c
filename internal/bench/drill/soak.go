//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/levee/levee/internal/admin"
)

const (
	// The tables take about three minutes to fill, and the first third of a soak is not judged.
	shortestSoak, longestSoak = 12 * time.Minute, 24 * time.Hour
	// sampleEvery does not divide a round, so the samples fall on all its phases.
	sampleEvery = 7 * time.Second

	soakWorkers            = 2
	singleName, singlePort = "single", "8080"
)

var soakHabits = habits{regulars: 60, warmUp: 30 * time.Second, returnEvery: 40 * time.Second, newcomersPerSecond: 1, patience: longestWait}

// soakSettings has small tables and short decisions. Each reload changes the quota's limit, and so the policy.
const soakSettings = `enforce: ban
xdp: {pin_dir: %s/levee, ports: [` + gatePort + `], syn: {mode: on}}
fleet: {partitions: 2}
limits: {max_subjects: 4096, max_decisions: 200}
ladder: {limit_for: 30s, challenge_for: 45s, ban_for: 1m, max_for: 2m, forget_after: 2m, ban_budget: 10000}
gate:
  max_keys: 1024
  connections: {header_timeout: 5s, body_timeout: 5s, idle_timeout: 20s}
  quotas: [{name: all, limit: %d, per: 1m}, {name: messages, message_types: ["*"], limit: 600, per: 1m}]
  websockets: {routes: [` + socketPath + `], idle_timeout: 20s}
  admission: {in_flight: 40, last_good: {routes: [/items/**], max_mib: 1}}
`

// soak is one run. The fleet and a single levee each have a site, with the same traffic.
type soak struct {
	*stage
	levees  []*levee
	samples map[string][]float64
	chores  chores
}

func runSoak(ctx context.Context, s *stage, length time.Duration, r *report) error {
	k := &soak{stage: s, samples: map[string][]float64{}}
	if err := s.startFleet(ctx, soakWorkers, k.settings(0)); err != nil {
		return err
	}
	single, err := s.newLevee(singleName, s.data, 9760, "--listen", ":"+singlePort, "--upstream", "http://"+originAddress)
	if err != nil {
		return err
	}
	if err := await(ctx, patience, func(ctx context.Context) error {
		return single.passes(ctx, func(status *admin.Status) string { return unless(status.Ready, "is not ready") })
	}); err != nil {
		return err
	}
	k.levees = append(s.fleet(), single)
	failures, err1 := os.Create(filepath.Join(s.logs, "visitors.log"))
	samples, err2 := os.Create(filepath.Join(s.logs, "samples.csv"))
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	defer failures.Close()
	defer samples.Close()

	s.say("Soaking for %s.", length)
	soaking, cancel := context.WithTimeout(ctx, length)
	defer cancel()
	fleetCrowd, singleCrowd := site{s.network, gatePort}.startCrowd(soaking, soakHabits, failures), site{s.network, singlePort}.startCrowd(soaking, soakHabits, failures)
	go k.churn(soaking, fleetCrowd, singleCrowd)
	judgedFrom := time.AfterFunc(length/3, func() { k.judgeTables(ctx, r) })
	defer judgedFrom.Stop()
	schedule(soaking, steadily(1/sampleEvery.Seconds()), func(time.Time) {
		for _, l := range k.levees {
			k.chores.note("scrapes", k.sample(ctx, l, samples))
		}
	})
	fleetCrowd.stop()
	singleCrowd.stop()
	for _, l := range k.levees {
		for _, g := range gauges {
			g.judge(r, l.name, k.samples[l.name+g.metric])
		}
	}
	tallyOf(fleetCrowd.views, everyView).judge(r, "Page views served by the fleet")
	tallyOf(singleCrowd.views, everyView).judge(r, "Page views served by the single levee")
	k.chores.judge(r)
	return context.Cause(ctx)
}

func (k *soak) settings(round int) string { return fmt.Sprintf(soakSettings, k.BPFFS, 600+round) }

var metricPattern = regexp.MustCompile(`(?m)^((?:go|process)_\w+) (\S+)$`)

func (k *soak) sample(ctx context.Context, l *levee, file io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, l.adminURL+"/metrics", nil)
	if err != nil {
		return err
	}
	page, err := fetch(localClient, request)
	if err != nil {
		return err
	}
	values := map[string]string{}
	for _, match := range metricPattern.FindAllStringSubmatch(page, -1) {
		values[match[1]] = match[2]
	}
	for _, g := range gauges {
		value, err := strconv.ParseFloat(values[g.metric], 64)
		if err != nil {
			return fmt.Errorf("%s has no %s: %w", l.name, g.metric, err)
		}
		k.samples[l.name+g.metric] = append(k.samples[l.name+g.metric], value/g.scale)
		fmt.Fprintf(file, "%.0f,%s,%s,%.0f\n", time.Since(k.began).Seconds(), l.name, g.metric, value)
	}
	return nil
}

// judgeTables checks that the traffic has pressed on the bounds by the time from which growth counts.
func (k *soak) judgeTables(ctx context.Context, r *report) {
	for _, l := range k.levees {
		var evicted uint64
		err := l.passes(ctx, func(status *admin.Status) string {
			if evicted = status.Evictions; status.Edge {
				evicted = status.Gate.KeysEvicted
			}
			return ""
		})
		result := fmt.Sprintf("%d evictions", evicted)
		if err != nil {
			result = err.Error()
		}
		r.check(l.name+": table of addresses", evicted > 0, "full in the first third", result)
	}
}
