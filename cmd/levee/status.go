package main

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/levee/levee/internal/admin"
)

func newStatusCommand(e env) *cobra.Command {
	var flags operatorFlags
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show whether a running levee is working",
		Long:  "Show a running levee's mode, gate, enforcers, sources, lag, models, decisions, guards and warnings.",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			return ask(e, &flags, func(ctx context.Context, client *admin.Client) (admin.Status, error) { return client.Status(ctx) }, showStatus)
		},
	}
	flags.add(cmd)
	return cmd
}

// statusField writes one labelled line of the status.
type statusField func(label, format string, args ...any)

func showStatus(s *screen, status admin.Status) {
	field := func(label, format string, args ...any) { s.line(fmt.Sprintf("%-11s", label), format, args...) }
	ago := func(t time.Time) string { return admin.Roughly(status.Time.Sub(t)) + " ago" }
	field("Mode", "%s", modeLabel(&status))
	if status.Ready {
		field("Health", "ready, started %s", ago(status.Started))
	} else {
		field("Health", "not ready: %s", strings.Join(status.NotReady, "; "))
	}
	if status.MemoryMiB > 0 {
		field("Memory", "capped at %s MiB", humanize.Comma(int64(status.MemoryMiB)))
	}
	showRollout(field, &status)
	for _, open := range status.Incidents.Open {
		field("Incident", "%s, began %s: %s", open.Severity, ago(open.Start), open.Summary)
	}
	showKernel(field, status.Kernel)
	showEnforcers(field, &status)
	// A levee that is starting or is only a gate has neither.
	if len(status.Sites) > 0 || status.Fleet != nil {
		showDetection(field, &status, ago)
	}
	for _, warning := range status.Warnings {
		field("Warning", "%s", warning)
	}
}

func showDetection(field statusField, status *admin.Status, ago func(time.Time) string) {
	field("Lag", "%s", admin.Roughly(time.Duration(status.LagSeconds*float64(time.Second))))
	if s := status.Shedding; s != nil && (s.Depth > 0 || s.Requests["detail"] > 0) {
		field("Shed", "stage now %s; so far %s requests of floods and %s of quiet senders did not count", s.Stage,
			humanize.Comma(int64(s.Requests["floods"])), humanize.Comma(int64(s.Requests["senders"])))
	}
	for i := range status.Sources {
		source := &status.Sources[i]
		field("Source", "%s: %s", source.Name, sourceLabel(source, ago))
	}
	if fleet := status.Fleet; fleet != nil {
		field("Fleet", "%s", fleetLabel(fleet))
		for i := range fleet.Workers {
			field("Worker", "%s", workerLabel(&fleet.Workers[i], fleet))
		}
	}
	field("Events", "%s, of which %d late and %d dated too far ahead; %s subjects in memory, %d evicted",
		humanize.Comma(int64(status.Events)), status.Late, status.Skewed, humanize.Comma(int64(status.Subjects)), status.Evictions)
	for _, site := range status.Sites {
		model := "no model yet, so cautious defaults serve"
		if site.ModelClients > 0 {
			model = fmt.Sprintf("model of %d clients", site.ModelClients)
		}
		field("Site", "%s: enforce %s; %s; %s", site.Name, site.Enforce, model, budgetLabel(site.BansLeft, site.BanBudget, site.BudgetUntil))
	}
	if status.Fleet != nil && !slices.ContainsFunc(status.Fleet.Workers, func(worker admin.Worker) bool { return worker.Judge }) {
		field("Decisions", "current: unknown, since no worker is the judge just now")
	} else {
		field("Decisions", "current: %s", countsLabel(status.InForce))
	}
	field("", "made since the start: %s", countsLabel(status.Made))
	var guards []string
	for _, guard := range slices.Sorted(maps.Keys(status.Guards)) {
		if count := status.Guards[guard]; count > 0 {
			guards = append(guards, fmt.Sprintf("%s %d", guard, count))
		}
	}
	field("Guards", "refusals: %s", listOrNone(guards))
	checkpoint := "no checkpoint yet"
	if at := status.Storage.CheckpointAt; !at.IsZero() {
		checkpoint = "checkpoint " + ago(at)
	}
	field("Storage", "%s: %s, %d failed writes", status.DataDir, checkpoint, status.Storage.Errors)
	if status.ClickHouse != nil {
		field("Audit", "%s", clickHouseLabel(status.ClickHouse))
	}
	if status.Archive != nil {
		field("Archive", "%s", archiveLabel(status.Archive, ago))
	}
}

func sourceLabel(source *admin.Source, ago func(time.Time) string) string {
	parts := []string{source.State, "no line yet"}
	if source.Lines > 0 {
		// Rounded down, so that 100% means every line.
		parsed := float64(1000*(source.Lines-source.Skipped)/source.Lines) / 10
		parts[1] = fmt.Sprintf("%s lines, %g%% parsed", humanize.Comma(source.Lines), parsed)
	}
	if source.Format != "" {
		parts[1] += " as " + source.Format
	}
	if !source.LastLine.IsZero() {
		parts = append(parts, "last line "+ago(source.LastLine))
	}
	if source.BacklogBytes > 0 {
		parts = append(parts, humanize.IBytes(uint64(source.BacklogBytes))+" unread")
	}
	if source.Refused > 0 {
		parts = append(parts, fmt.Sprintf("%d refused", source.Refused))
	}
	return strings.Join(parts, ", ")
}

// countsLabel adds the sites' counts up by step.
func countsLabel(counts []admin.DecisionCount) string {
	totals := map[string]uint64{}
	for _, count := range counts {
		totals[stepLabel(count.Action, count.Observed)] += count.Count
	}
	var parts []string
	for _, step := range slices.Sorted(maps.Keys(totals)) {
		parts = append(parts, fmt.Sprintf("%d %s", totals[step], step))
	}
	return listOrNone(parts)
}

func listOrNone(items []string) string {
	if len(items) == 0 {
		return "none"
	}
	return strings.Join(items, ", ")
}

func fleetLabel(fleet *admin.Fleet) string {
	clock := "no event yet"
	if !fleet.Clock.IsZero() {
		clock = "event time " + fleet.Clock.Format(time.RFC3339)
	}
	return fmt.Sprintf("group %s, %s; lines, events and decisions made are this worker's own", fleet.Group, clock)
}

func workerLabel(worker *admin.Worker, fleet *admin.Fleet) string {
	label := worker.Name
	if label == fleet.Worker {
		label += " (this one)"
	}
	label += fmt.Sprintf(": %d log partitions, %d of %d shares", worker.LogPartitions, worker.Shares, fleet.Shares)
	if worker.Judge {
		label += ", the judge"
	}
	return label + "; runs " + policyLabel(worker.Policy)
}
