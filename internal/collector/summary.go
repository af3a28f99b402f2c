package collector

import (
	"errors"
	"fmt"
)

// ErrNothingParsed marks a file that has lines, none of which gave an event.
var ErrNothingParsed = errors.New("no line could be read as an access log")

// maxBadLines is how many bad lines of a file are named.
const maxBadLines = 5

// Summary says what ReadFiles read and what it left out.
type Summary struct {
	Files []FileSummary
	// Warnings are sentences for the operator.
	Warnings []string
}

// FileSummary is the account of one file.
type FileSummary struct {
	// Name is the path, or "stdin".
	Name string
	// Formats are the formats and envelopes that gave events.
	Formats []string
	Lines   int64
	Events  int64
	// Skipped counts the bad lines by cause. Blank lines and comments are not bad.
	Skipped map[string]int64
	// BadLines are the first few of them.
	BadLines []BadLine
}

// BadLine names a skipped line without giving away its content.
type BadLine struct {
	// Number counts from 1.
	Number int64
	// Place stands for Number where lines have none, as in "partition 3, offset 17".
	Place string
	Cause string
	// Sample is the line's shape, as given by [Sample].
	Sample string
}

// Skip counts a line as bad. The BadLine says where it was.
func (f *FileSummary) Skip(where BadLine, line string, cause error) {
	if f.Skipped == nil {
		f.Skipped = map[string]int64{}
	}
	f.Skipped[cause.Error()]++
	if len(f.BadLines) < maxBadLines {
		where.Cause, where.Sample = cause.Error(), Sample(line)
		f.BadLines = append(f.BadLines, where)
	}
}

// ForwardedWarning tells of requests that seem to have come through a proxy that nobody declared.
func ForwardedWarning(forwarded, all int64) string {
	return fmt.Sprintf("%d of %d requests were forwarded by private or few peers, and count against those peers; "+
		"if they are your proxies, name them with --trusted-proxy (trusted_proxies in the config)", forwarded, all)
}

// add accounts for a file that is no longer being read, and returns what went wrong with it.
func (s *Summary) add(f *file) error {
	f.conclude()
	s.Files, s.Warnings = append(s.Files, f.summary), append(s.Warnings, f.warnings...)
	return f.err
}

// conclude takes what the summary needs from the parser, and lets go of it: its tables and buffers are some 60 KiB,
// and a load balancer's logs come as thousands of files.
func (f *file) conclude() {
	if f.parser != nil {
		f.summary.Formats, f.err = f.parser.Seen(), f.assess()
		f.parser = nil
	}
}

// assess notes the file's warnings, and returns what went wrong with it.
func (f *file) assess() error {
	name, events := f.summary.Name, f.summary.Events
	warn := func(format string, args ...any) { f.warnings = append(f.warnings, fmt.Sprintf(format, args...)) }

	if lines := f.parser.Forwarding.Suspicious(events); lines > 0 {
		warn("%s: %s", name, ForwardedWarning(lines, events))
	}
	switch {
	case f.err != nil && f.summary.Lines > 0:
		return fmt.Errorf("%s: after line %d: %w", name, f.summary.Lines, f.err)
	case f.err != nil:
		return fmt.Errorf("%s: %w", name, f.err)
	case !f.ended:
	case events == 0 && len(f.summary.BadLines) > 0:
		bad := f.summary.BadLines[0]
		return fmt.Errorf("%s: %w (%d read); tried %s; line %d: %s; its shape is: %s",
			name, ErrNothingParsed, f.summary.Lines, f.parser.Tried(), bad.Number, bad.Cause, bad.Sample)
	case events == 0 && f.parser.Unfinished():
		return fmt.Errorf("%s: %w (%d read); tried %s; found only container log fragments that never end",
			name, ErrNothingParsed, f.summary.Lines, f.parser.Tried())
	case f.parser.Unfinished():
		warn("%s ends in the middle of a fragmented line, which was left out", name)
	case f.summary.Lines == 0:
		warn("%s is empty", name)
	case events == 0:
		warn("%s is empty but for blank lines and comments", name)
	}
	return nil
}
