//go:build linux

package main

import "time"

// form is the size of a drill. Both have every attack and every fault.
type form struct {
	habits
	synsPerSecond, hitsPerSecond, slowAttackers int
	// Each attack goes on for at least attackFor, and until its faults are over and it is contained.
	attackFor time.Duration
	// outage is the least length of most faults.
	outage, fullDisk time.Duration
	// These are laid into the config.
	sharing, syn, connections, detectors string
}

// The disk stays full for longer than levee retries a write, so that rows are really lost.
var fullForm = form{
	habits:        habits{regulars: 300, warmUp: 30 * time.Second, returnEvery: 25 * time.Second, newcomersPerSecond: 4, patience: 10 * time.Second},
	synsPerSecond: 80_000, hitsPerSecond: 300, slowAttackers: 16,
	attackFor: 40 * time.Second, outage: 15 * time.Second, fullDisk: 75 * time.Second,
}

// shortForm must pass on a busy machine, in little time and with little CPU.
var shortForm = form{
	habits:        habits{regulars: 80, warmUp: 6 * time.Second, returnEvery: 10 * time.Second, newcomersPerSecond: 2, patience: longestWait},
	synsPerSecond: 10_000, hitsPerSecond: 120, slowAttackers: 16,
	attackFor: 8 * time.Second, outage: 3 * time.Second, fullDisk: 3 * time.Second,
	sharing: "partitions: 3, failover: 6s", syn: "overall: {rate: 200, burst: 600}",
	connections: "header_timeout: 4s, body_timeout: 4s", detectors: "slow: {tolerance: 0.25}",
}

// settingsText has all that differs from the defaults. docs/drill.md says why.
const settingsText = `enforce: %s
xdp: {pin_dir: %s/levee, syn: {mode: on, %s}}
fleet: {%s}
detectors: {%s}
gate:
  connections: {%s}
  admission:
    in_flight: 10
    priorities: [{name: offers, level: low, routes: [` + hotPath + `]}]
    last_good: {routes: [` + hotPath + `]}
`
