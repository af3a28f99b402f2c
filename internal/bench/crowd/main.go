//go:build unix

// Crowd streams millions of distinct addresses to "levee replay", with three abusers among them.
//
//	go run ./internal/bench/crowd [-levee PATH] [-addresses N]
//
// The exit status is 1 if levee's peak memory reaches 1 GiB, or if the crowd hides an abuser: decisions on its own
// address must stop some of its requests, and at least half as many as among so few addresses that none is evicted.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"
)

const (
	maxPeakBytes     = 1 << 30
	controlAddresses = 50_000
)

var (
	errMemory = errors.New("peak memory reached 1 GiB")
	errHidden = errors.New("the crowd hid it")
)

func main() {
	levee := flag.String("levee", "bin/levee", "the binary to measure")
	addresses := flag.Int("addresses", 5_000_000, "distinct addresses, half of them IPv6")
	flag.Parse()
	if flag.NArg() != 0 || *addresses < 1 || *addresses > maxAddresses {
		fmt.Fprintf(os.Stderr, "usage: crowd [-levee PATH] [-addresses 1..%d]\n", maxAddresses)
		os.Exit(2)
	}
	if err := compare(*levee, *addresses); err != nil {
		fmt.Fprintln(os.Stderr, "crowd:", err)
		os.Exit(1)
	}
}

func compare(levee string, addresses int) error {
	control, crowded := newTrial(), newTrial()
	var failures []error
	for _, run := range []struct {
		addresses int
		abusers   []*abuser
		output    string
		read      func(io.Reader) error
	}{
		{controlAddresses, control.abusers, "jsonl", control.read},
		{addresses, crowded.abusers, "jsonl", crowded.read},
		// The report keeps more in memory than the stream of decisions does.
		{addresses, newAbusers(), "text", func(r io.Reader) error { _, err := io.Copy(io.Discard, r); return err }},
	} {
		err := measure(run.addresses, run.abusers, run.read, levee, "replay", "--output", run.output)
		if err != nil && !errors.Is(err, errMemory) {
			return err
		}
		failures = append(failures, err)
	}
	return errors.Join(append(failures, crowded.judge(os.Stdout, control))...)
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
	fmt.Printf("%d addresses in an hour, as %s: peak %d MiB, %.1f s wall, %.1f s CPU\n", addresses, args[len(args)-1],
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
