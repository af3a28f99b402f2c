package main

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"os/exec"
	"strings"
	"time"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/schemas"
)

type timing struct{ wall, cpu time.Duration }

// race gives each command's best times. They take turns, so that a busy spell slows them alike.
func race(ctx context.Context, runs int, commands [][]string) ([]timing, error) {
	best := make([]timing, len(commands))
	for run := range runs {
		for i, args := range commands {
			var stderr bytes.Buffer
			cmd := exec.CommandContext(ctx, args[0], args[1:]...)
			cmd.Stderr = &stderr
			start := time.Now()
			if err := cmd.Run(); err != nil {
				return nil, fmt.Errorf("%s: %w: %s", args[0], err, bytes.TrimSpace(stderr.Bytes()))
			}
			took := timing{time.Since(start), cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}
			if run > 0 {
				took = timing{min(took.wall, best[i].wall), min(took.cpu, best[i].cpu)}
			}
			best[i] = took
		}
	}
	return best, nil
}

// parsing is one pass of a parser over a log in memory, on one core.
type parsing struct {
	lines, events, bytes int
	took                 time.Duration
}

// timeParser gives the best of some passes.
func timeParser(log string, runs int) (parsing, error) {
	text, err := unpack(log)
	if err != nil {
		return parsing{}, err
	}
	best := parsing{took: math.MaxInt64}
	for range runs {
		parser, err := collector.NewParser(collector.Options{})
		if err != nil {
			return parsing{}, err
		}
		var events []schemas.Event
		pass, start := parsing{bytes: len(text)}, time.Now()
		for line := range strings.Lines(text) {
			events, _ = parser.Parse(line, events[:0])
			pass.lines++
			pass.events += len(events)
		}
		if pass.took = time.Since(start); pass.took < best.took {
			best = pass
		}
	}
	return best, nil
}
