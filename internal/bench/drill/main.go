//go:build linux

// Drill attacks a real fleet while its parts fail, and soaks one to look for leaks. docs/drill.md has the method.
//
//	go run ./internal/bench/drill [-short] [-sabotage] [-levee PATH] [-keep]
//	go run ./internal/bench/drill soak [-for 30m] [-levee PATH] [-keep]
//
// It needs root, and runs in network namespaces of its own that have no way out. The exit status is 1 if a target is missed.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"time"
)

const usage = `usage: drill [-short] [-sabotage] [-levee PATH] [-keep]
       drill soak [-for 30m] [-levee PATH] [-keep]`

var errMissed = errors.New("a target was missed")

// options are the command line.
type options struct {
	levee                       string
	soak, short, sabotage, keep bool
	length                      time.Duration
}

func main() {
	o, err := parseOptions(os.Args[1:])
	if err != nil {
		fmt.Fprintf(os.Stderr, "drill: %v\n%s\n", err, usage)
		os.Exit(2)
	}
	if logs := os.Getenv(logsVariable); logs != "" {
		err = runInside(&o, logs)
	} else {
		err = supervise(&o)
	}
	if err != nil {
		if !errors.Is(err, errInside) {
			fmt.Fprintln(os.Stderr, "drill:", err)
		}
		os.Exit(1)
	}
}

func parseOptions(args []string) (o options, err error) {
	flags := flag.NewFlagSet("drill", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&o.levee, "levee", "bin/levee", "")
	flags.BoolVar(&o.keep, "keep", false, "")
	if o.soak = len(args) > 0 && args[0] == "soak"; o.soak {
		args = args[1:]
		flags.DurationVar(&o.length, "for", 30*time.Minute, "")
	} else {
		flags.BoolVar(&o.short, "short", false, "")
		flags.BoolVar(&o.sabotage, "sabotage", false, "")
	}
	switch err = flags.Parse(args); {
	case err != nil:
		return o, err
	case flags.NArg() > 0:
		return o, fmt.Errorf("there is no mode %.40q", flags.Arg(0))
	case o.soak && (o.length < shortestSoak || o.length > longestSoak):
		return o, fmt.Errorf("-for goes from %.0fm to %.0fh", shortestSoak.Minutes(), longestSoak.Hours())
	}
	return o, nil
}

// runInside stops nothing that it starts, since the kernel ends it all with this process.
func runInside(o *options, logs string) error {
	ctx, abort := context.WithCancelCause(context.Background())
	defer abort(nil)
	s, err := openStage(o.levee, logs, abort)
	if err != nil {
		return err
	}
	var r report
	switch {
	case o.soak:
		err = runSoak(ctx, s, o.length, &r)
	case o.short:
		err = runDrill(ctx, s, shortForm, o.sabotage, &r)
	default:
		err = runDrill(ctx, s, fullForm, o.sabotage, &r)
	}
	if r.print(os.Stdout); err == nil && r.missed() {
		return errMissed
	}
	return err
}
