// Gate measures the gate, each figure beside a peer in the same run. Run it from the repository's root.
//
//	go run ./internal/bench/gate [-levee PATH] [-vegeta PATH] [-flood DURATION] [verdict] [flood] [origin] [hook]
//
// All traffic stays on loopback. The exit status is 1 if a target is missed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// bench is what the parts have in common.
type bench struct {
	levee, vegeta string
	floodLength   time.Duration
	// data is the folder of the latest levee, within scratch.
	scratch, data string
}

func main() {
	var b bench
	flag.StringVar(&b.levee, "levee", "bin/levee", "the binary to measure")
	flag.StringVar(&b.vegeta, "vegeta", "vegeta", "the program that floods")
	flag.DurationVar(&b.floodLength, "flood", 30*time.Second, "the length of each flood")
	flag.Parse()
	parts := map[string]func(context.Context) error{"verdict": compareVerdicts, "flood": b.compareFloods, "origin": b.compareOverloads, "hook": b.compareHooks}
	names := flag.Args()
	if len(names) == 0 {
		names = []string{"verdict", "flood", "origin", "hook"}
	}
	for _, name := range names {
		if parts[name] == nil || b.floodLength < time.Second {
			fmt.Fprintln(os.Stderr, "usage: gate [-levee PATH] [-vegeta PATH] [-flood DURATION of 1s or more] [verdict] [flood] [origin] [hook]")
			os.Exit(2)
		}
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var failures []error
	for _, name := range names {
		if err := b.inScratch(ctx, parts[name]); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", name, err))
		}
	}
	stop()
	if len(failures) > 0 {
		fmt.Fprintln(os.Stderr, errors.Join(failures...))
		os.Exit(1)
	}
}

func (b *bench) inScratch(ctx context.Context, part func(context.Context) error) (err error) {
	if b.scratch, err = os.MkdirTemp("", "levee-gate"); err != nil {
		return err
	}
	defer os.RemoveAll(b.scratch)
	return part(ctx)
}
