// Speed times "levee replay" beside fail2ban-regex, which only matches a pattern, on each large log in a folder.
//
//	go run ./internal/bench/speed [-levee PATH] [-runs N] FOLDER
//
// It takes every *.log and *.log.gz of 100,000 lines or more, at any depth, and gives both programs the same
// uncompressed copy. The exit status is 1 if levee is less than 4 times as fast on any of them.
package main

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"time"
)

const (
	minLines = 100_000
	minRatio = 4
)

var errTooSlow = fmt.Errorf("levee is less than %d times as fast as fail2ban-regex", minRatio)

func main() {
	levee := flag.String("levee", "bin/levee", "the binary to measure")
	runs := flag.Int("runs", 3, "runs of each program, of which the best counts")
	flag.Parse()
	if flag.NArg() != 1 || *runs < 1 {
		fmt.Fprintln(os.Stderr, "usage: speed [-levee PATH] [-runs N] FOLDER")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := compareAll(ctx, *levee, flag.Arg(0), *runs)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "speed:", err)
		os.Exit(1)
	}
}

func compareAll(ctx context.Context, levee, folder string, runs int) error {
	peer, err := exec.LookPath("fail2ban-regex")
	if err != nil {
		return fmt.Errorf("install fail2ban to compare with: %w", err)
	}
	names, err := findLogs(folder)
	if err != nil {
		return err
	}
	scratch, err := os.MkdirTemp("", "levee-speed")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	log := filepath.Join(scratch, "access.log")

	var verdicts []error
	for _, name := range names {
		lines, err := unpack(filepath.Join(folder, name), log)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		if lines < minLines {
			continue
		}
		// Left to itself, fail2ban would look up clients that are logged by name.
		best, err := race(ctx, runs, []string{levee, "replay", log}, []string{peer, "--usedns=no", log, "nginx-botsearch"})
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		verdicts = append(verdicts, judge(os.Stdout, name, lines, best[0], best[1]))
	}
	if len(verdicts) == 0 {
		return fmt.Errorf("%s holds no *.log or *.log.gz of %d lines or more", folder, minLines)
	}
	return errors.Join(verdicts...)
}

func findLogs(folder string) (names []string, err error) {
	err = fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.HasSuffix(strings.TrimSuffix(name, ".gz"), ".log") {
			names = append(names, name)
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", folder, err)
	}
	return names, nil
}

// unpack copies a log without its compression, and counts its lines.
func unpack(from, to string) (int, error) {
	file, err := os.Open(from)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	var text io.Reader = file
	if strings.HasSuffix(from, ".gz") {
		if text, err = gzip.NewReader(file); err != nil {
			return 0, err
		}
	}
	out, err := os.Create(to)
	if err != nil {
		return 0, err
	}
	var lines lineCounter
	_, err = io.Copy(io.MultiWriter(out, &lines), text)
	return int(lines), errors.Join(err, out.Close())
}

type lineCounter int

func (c *lineCounter) Write(p []byte) (int, error) {
	*c += lineCounter(bytes.Count(p, []byte{'\n'}))
	return len(p), nil
}

type timing struct{ wall, cpu time.Duration }

// race gives each command's best times. They take turns, so that a busy spell slows them alike.
func race(ctx context.Context, runs int, commands ...[]string) ([]timing, error) {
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

func judge(w io.Writer, name string, lines int, levee, peer timing) error {
	fmt.Fprintf(w, "%s, %d lines\n", name, lines)
	row := func(program string, t timing) {
		fmt.Fprintf(w, "  %-15s %7.2f s wall %7.2f s CPU %9.0f lines/s\n", program, t.wall.Seconds(), t.cpu.Seconds(), float64(lines)/t.wall.Seconds())
	}
	row("levee replay", levee)
	row("fail2ban-regex", peer)
	ratio := peer.wall.Seconds() / levee.wall.Seconds()
	fmt.Fprintf(w, "  %-15s %7.1f x wall %7.1f x CPU\n", "ratio", ratio, peer.cpu.Seconds()/levee.cpu.Seconds())
	if ratio < minRatio {
		return fmt.Errorf("%s: %w", name, errTooSlow)
	}
	return nil
}
