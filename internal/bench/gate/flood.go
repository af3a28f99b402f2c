package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const (
	floodAddress = "203.0.113.66"
	floodRate    = 5000
	// A client's fair share is the quota, and the rest of the flood is excess. Detection is held to the same yardstick.
	fairPerSecond, fairBurst = 10, 20
	minRefused               = 0.999
	// minPace is how much of the flood must have been sent for a trial to count.
	minPace = 0.98
	// floodOnset lets the visitors come first.
	floodOnset = time.Second
)

// quotaSettings turn detection off, which would otherwise do the quota's work.
var quotaSettings = fmt.Sprintf(`gate: {quotas: [{name: all, limit: %d, per: 1s, burst: %d}]}
`, fairPerSecond, fairBurst) + noDetection

const noDetection = `detectors: {flood: &off {mode: "off"}, scan: *off, guess: *off, slow: *off, forest: *off, campaign: *off, gate: *off}
`

// trial is one arrangement, and what came of it.
type trial struct {
	name           string
	flooded, gated bool
	settings       string

	length time.Duration
	// sent and refused are vegeta's counts, and reached the site's.
	sent, refused, reached int
	visits                 *visits
}

func (b *bench) compareFloods(ctx context.Context) error {
	fmt.Printf("A flood of %d requests a second for %s, beside %d ordinary page views a second\n", floodRate, b.floodLength, viewsPerSecond)
	fmt.Printf("  %-26s %8s %9s %11s %10s %16s %8s %8s\n", "", "flood", "got in", "all refused", "excess", "ordinary failed", "p50 ms", "p99 ms")
	var misses []error
	for _, t := range []trial{
		{name: "no flood, no levee", length: b.floodLength / 3},
		{name: "no flood, levee", length: b.floodLength / 3, gated: true},
		{name: "flood, no levee", length: b.floodLength, flooded: true},
		{name: "flood, a quota alone", length: b.floodLength, flooded: true, gated: true, settings: quotaSettings},
		{name: "flood, detection alone", length: b.floodLength, flooded: true, gated: true},
	} {
		if err := b.try(ctx, &t); err != nil {
			return fmt.Errorf("%s: %w", t.name, err)
		}
		flood := ""
		if t.flooded {
			flood = fmt.Sprintf("%8d %9d %10.3f%% %9.3f%%", t.sent, t.reached, 100*float64(t.refused)/float64(t.sent), 100*t.excessRefused())
		}
		fmt.Printf("  %-26s %41s %16s %8.1f %8.1f\n", t.name, flood, fmt.Sprint(t.visits.failed, " of ", t.visits.requests), t.visits.millis(0.5), t.visits.millis(0.99))
		if err := t.judge(); err != nil {
			misses = append(misses, fmt.Errorf("%s: %w", t.name, err))
		}
	}
	return errors.Join(misses...)
}

// excessRefused counts only 403 and 429 as refusals, so a request that timed out is no credit to the gate.
func (t *trial) excessRefused() float64 {
	excess := float64(t.sent) - fairBurst - fairPerSecond*t.length.Seconds()
	return min(float64(t.refused)/excess, 1)
}

func (t *trial) judge() error {
	switch {
	case t.flooded && float64(t.sent) < minPace*floodRate*t.length.Seconds():
		return errors.New("the machine was too busy to send the whole flood")
	case t.gated && t.visits.failed > 0:
		return fmt.Errorf("%d ordinary requests failed", t.visits.failed)
	case t.gated && t.flooded && t.excessRefused() < minRefused:
		return fmt.Errorf("less than %g%% of the excess was refused", 100*minRefused)
	}
	return nil
}

func (b *bench) try(ctx context.Context, t *trial) error {
	origin := newSite()
	address, stop, err := serve(origin)
	if err != nil {
		return err
	}
	defer stop()
	if t.gated {
		if address, stop, err = b.startLevee(ctx, t.settings, "--upstream", "http://"+address); err != nil {
			return err
		}
		defer stop()
	}
	var visitors sync.WaitGroup
	visitors.Go(func() { t.visits = visit(ctx, "http://"+address, floodOnset+t.length) })
	results := filepath.Join(b.scratch, "results")
	if t.flooded {
		time.Sleep(floodOnset)
		err = b.attack(ctx, "http://"+address, t.length, results)
	}
	if visitors.Wait(); err != nil || !t.flooded {
		return errors.Join(err, ctx.Err())
	}
	text, err := output(ctx, b.vegeta, "report", "-type", "json", results)
	if err != nil {
		return err
	}
	var report struct {
		Requests int
		Statuses map[string]int `json:"status_codes"`
	}
	err = json.Unmarshal([]byte(text), &report)
	t.sent, t.refused, t.reached = report.Requests, report.Statuses["403"]+report.Statuses["429"], int(origin.flooded.Load())
	return err
}

// attack poses as a browser, so that each refusal costs the gate a whole page.
func (b *bench) attack(ctx context.Context, origin string, length time.Duration, results string) error {
	targets := filepath.Join(b.scratch, "targets")
	target := fmt.Sprintf("GET %s/search?q=levee\nX-Forwarded-For: %s\nUser-Agent: %s\nAccept: %s\n", origin, floodAddress, browserAgent, browserTypes)
	if err := os.WriteFile(targets, []byte(target), 0o600); err != nil {
		return err
	}
	_, err := output(ctx, b.vegeta, "attack", "-targets", targets, "-output", results, "-rate", fmt.Sprint(floodRate), "-duration", length.String(),
		"-timeout", visitorPatience.String(), "-max-body", "0", "-max-workers", fmt.Sprint(2*siteBacklog))
	return err
}
