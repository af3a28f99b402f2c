package main

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/report"
)

// filesOrStdin gives the files to read: those named, or else stdin if it is a pipe or a file.
func filesOrStdin(args []string, stdin io.Reader) ([]string, error) {
	if len(args) > 0 {
		return args, nil
	}
	if file, ok := stdin.(*os.File); ok {
		if info, err := file.Stat(); err != nil || info.Mode()&fs.ModeCharDevice != 0 {
			return nil, noFileError()
		}
	}
	return []string{"-"}, nil
}

// gotNothing reports whether no file was named and stdin was empty, as it is under ssh or cron when the name is forgotten.
func gotNothing(args []string, read collector.Summary) bool {
	return len(args) == 0 && len(read.Files) == 1 && read.Files[0].Lines == 0
}

func noFileError() error { return usageErrorf("name a log file, or pipe one in") }

// newProgress shows progress on stderr, unless results are streaming to the terminal and would be drawn over.
func newProgress(e env, streaming bool) *report.Progress {
	if streaming && terminalWidth(e.stdout) > 0 {
		return report.NewProgress(io.Discard, 0, time.Now)
	}
	return report.NewProgress(e.stderr, terminalWidth(e.stderr), time.Now)
}

// printNotes writes sentences that are already clean.
func printNotes(w io.Writer, label string, notes []string) {
	for _, note := range notes {
		fmt.Fprintf(w, "levee: %s%s\n", label, note)
	}
}
