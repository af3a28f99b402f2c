package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/schemas"
)

// closingTicks is how far past the last event a fleet's clock runs before all its ticks are surely judged.
const closingTicks = 2 * time.Second

// verdicts has a new fleet read a log, and prints what its decisions would have done to each line.
func (b *bench) verdicts(ctx context.Context, out io.Writer, file string, workers int, spread bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var log extent
	if err := readLog(ctx, file, log.add); err != nil {
		return err
	}
	if log.events == 0 {
		return fmt.Errorf("%s holds no event", file)
	}
	topic, err := b.newLogTopic(ctx)
	if err != nil {
		return err
	}
	g, err := b.startGroup(ctx, topic, slices.Repeat([]string{allRoles}, workers)...)
	if err != nil {
		return err
	}
	var made int
	memory, err := b.follow(ctx, g)
	if err == nil {
		made, err = b.feed(ctx, g, file, &log, spread)
	}
	// A judge that stops has written all that it decided.
	if err = errors.Join(err, g.stop()); err != nil {
		return err
	}
	if err := memory.catchUp(ctx); err != nil {
		return err
	}
	var decisions []schemas.Decision
	seen := map[string]bool{}
	for _, a := range memory.arrived() {
		if !seen[a.ID] {
			seen[a.ID], decisions = true, append(decisions, *a.Decision)
		}
	}
	// A decision that is superseded before its write reaches Redis only as a lift.
	fmt.Fprintf(os.Stderr, "The fleet made %d decisions, and %d came through Redis.\n", made, len(decisions))
	return matchLog(ctx, out, file, decisions)
}

// extent is the number of a log's events, and the latest of their times.
type extent struct {
	events int
	last   time.Time
}

func (x *extent) add(batch *collector.Batch) error {
	x.events += len(batch.Events)
	for i := range batch.Events {
		if at := batch.Events[i].Time; at.After(x.last) {
			x.last = at
		}
	}
	return nil
}

// feed produces a file, waits until the fleet is through, and counts the decisions made.
func (b *bench) feed(ctx context.Context, g *group, file string, log *extent, spread bool) (made int, err error) {
	if err := g.awaitReady(ctx); err != nil {
		return 0, err
	}
	args := []string{"-P", "-b", b.kafka, "-t", g.logs.Name()}
	if spread {
		args = append(args, "-X", "sticky.partitioning.linger.ms=0")
	}
	if output, err := exec.CommandContext(ctx, "kcat", append(args, "-l", file)...).CombinedOutput(); err != nil {
		return 0, fmt.Errorf("kcat: %w: %s", err, output)
	}
	err = g.await(ctx, "the fleet to pass the log's end", 15*time.Minute, func(statuses []admin.Status) bool {
		// The shares' own count would fall short of a flood that was thinned.
		read := 0
		for _, status := range statuses {
			for _, source := range status.Sources {
				read += int(source.Events)
			}
		}
		made = decisionsMade(statuses)
		return read >= log.events && !slices.ContainsFunc(statuses, func(s admin.Status) bool {
			return s.LagSeconds > 0 || s.Fleet.Clock.Before(log.last.Truncate(time.Second).Add(closingTicks))
		})
	})
	return made, err
}
