//go:build linux

package main

import (
	"fmt"
	"slices"
)

const mib = 1 << 20

// gauge is something that a leak makes grow.
type gauge struct {
	name, metric, unit string
	scale              float64
	// It may grow by slack, or by a share of its level if that is more.
	slack, share float64
}

var gauges = []gauge{
	{name: "live heap", metric: "go_gc_heap_live_bytes", unit: " MiB", scale: mib, slack: 2, share: 0.05},
	{name: "resident memory", metric: "process_resident_memory_bytes", unit: " MiB", scale: mib, slack: 8, share: 0.1},
	{name: "goroutines", metric: "go_goroutines", scale: 1, slack: 5},
	{name: "descriptors", metric: "process_open_fds", scale: 1, slack: 5},
}

// minSamples gives each level three.
const minSamples = 18

// levels leaves out the first third of the samples, in which the tables fill. It gives the lower quartiles of the first
// and the last quarter of the rest: a leak raises the floor, and neither a burst nor the phase of the collector does.
func levels(samples []float64) (early, late float64) {
	judged := samples[len(samples)/3:]
	quarter := len(judged) / 4
	return lowerQuartile(judged[:quarter]), lowerQuartile(judged[len(judged)-quarter:])
}

func lowerQuartile(values []float64) float64 {
	return slices.Sorted(slices.Values(values))[len(values)/4]
}

func (g gauge) judge(r *report, process string, samples []float64) {
	name := process + ": " + g.name
	if len(samples) < minSamples {
		r.check(name, false, "flat", fmt.Sprintf("%d samples are too few", len(samples)))
		return
	}
	early, late := levels(samples)
	allowed := max(g.slack, g.share*early)
	r.check(name, late-early <= allowed, fmt.Sprintf("grows by at most %.3g%s", allowed, g.unit),
		fmt.Sprintf("from %.4g to %.4g%s; at most %.4g", early, late, g.unit, slices.Max(samples)))
}
