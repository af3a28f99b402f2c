//go:build unix

// Crowd streams millions of distinct addresses to "levee replay", with three abusers among them.
//
//	go run ./internal/bench/crowd [-levee PATH] [-addresses N]
//
// The exit status is 1 if levee's peak memory reaches 1 GiB, or if challenges and bans on an abuser's own address
// cover less than half of its requests.
package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/levee/levee/schemas"
)

const maxPeakBytes = 1 << 30

var (
	errMemory = errors.New("peak memory reached 1 GiB")
	errHidden = errors.New("less than half of its requests were stopped")
)

func main() {
	levee := flag.String("levee", "bin/levee", "the binary to measure")
	addresses := flag.Int("addresses", 5_000_000, "distinct addresses, half of them IPv6")
	flag.Parse()
	if flag.NArg() != 0 || *addresses < 1 || *addresses > maxAddresses {
		fmt.Fprintf(os.Stderr, "usage: crowd [-levee PATH] [-addresses 1..%d]\n", maxAddresses)
		os.Exit(2)
	}
	fmt.Printf("%d distinct addresses in an hour\n", *addresses)
	abusers, found := newAbusers(), findings{}
	err := measure(*addresses, abusers, func(r io.Reader) error { return found.read(r, abusers) }, *levee, "replay", "--output", "jsonl")
	if err == nil || errors.Is(err, errMemory) {
		// The report keeps more in memory than the stream of decisions does.
		discard := func(r io.Reader) error { _, err := io.Copy(io.Discard, r); return err }
		err = errors.Join(err, measure(*addresses, newAbusers(), discard, *levee, "replay", "--output", "text"), found.judge(os.Stdout, abusers))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "crowd:", err)
		os.Exit(1)
	}
}

// measure pipes the traffic through a command, and reports what that took.
func measure(addresses int, abusers []*abuser, read func(io.Reader) error, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Stderr = os.Stderr
	stdin, inErr := cmd.StdinPipe()
	stdout, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return err
	}
	start := time.Now()
	if err := cmd.Start(); err != nil {
		return err
	}
	written := make(chan error)
	go func() { written <- errors.Join(writeTraffic(stdin, addresses, abusers), stdin.Close()) }()
	readErr := read(stdout)
	if readErr != nil {
		_ = cmd.Process.Kill()
	}
	if err := errors.Join(readErr, <-written, cmd.Wait()); err != nil {
		return fmt.Errorf("%s: %w", program, err)
	}
	state := cmd.ProcessState
	peak := peakBytes(state)
	fmt.Printf("  %-34s peak %d MiB, %.1f s wall, %.1f s CPU\n", "replay --output "+args[len(args)-1],
		peak>>20, time.Since(start).Seconds(), (state.UserTime() + state.SystemTime()).Seconds())
	if peak >= maxPeakBytes {
		return errMemory
	}
	return nil
}

func peakBytes(state *os.ProcessState) int64 {
	peak := int64(state.SysUsage().(*syscall.Rusage).Maxrss) //nolint:unconvert // It is an int32 on 32-bit systems.
	if runtime.GOOS == "darwin" {
		return peak
	}
	return peak << 10
}

// findings are the challenges and bans on the abusers, and counts of the decisions on everyone else.
type findings struct {
	stops             map[schemas.Subject][]schemas.Decision
	campaigns, others int
}

func (f *findings) read(r io.Reader, abusers []*abuser) error {
	f.stops = map[schemas.Subject][]schemas.Decision{}
	for decoder := json.NewDecoder(bufio.NewReader(r)); ; {
		var d schemas.Decision
		if err := decoder.Decode(&d); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("read a decision: %w", err)
		}
		switch {
		case d.Subject.Kind == schemas.KindCampaign:
			f.campaigns++
		case !slices.ContainsFunc(abusers, func(a *abuser) bool { return schemas.AddressSubject(a.address) == d.Subject }):
			f.others++
		case d.Action >= schemas.Challenge:
			f.stops[d.Subject] = append(f.stops[d.Subject], d)
		}
	}
}

func (f *findings) judge(w io.Writer, abusers []*abuser) error {
	var failures []error
	for _, a := range abusers {
		stops, stopped, hardest := f.stops[schemas.AddressSubject(a.address)], 0, schemas.Allow
		for _, d := range stops {
			hardest = max(hardest, d.Action)
		}
		for _, at := range a.sent {
			// Requests of a decision's own second may have come before it.
			if slices.ContainsFunc(stops, func(d schemas.Decision) bool { return at.After(d.Start) && d.InForce(at) }) {
				stopped++
			}
		}
		fmt.Fprintf(w, "  %-34s %d of %d requests stopped, hardest step %s\n", a.name, stopped, len(a.sent), hardest)
		if 2*stopped < len(a.sent) {
			failures = append(failures, fmt.Errorf("%s: %w", a.name, errHidden))
		}
	}
	fmt.Fprintf(w, "  %-34s %d decisions on traits, %d on addresses and networks\n", "the crowd", f.campaigns, f.others)
	return errors.Join(failures...)
}
