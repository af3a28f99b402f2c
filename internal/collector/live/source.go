// Package live reads events as they happen: from growing files, syslog, HTTP batches or a stream.
package live

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/schemas"
)

// Source is a live input.
type Source interface {
	// Name is the same from one start to the next, so it can be the key of saved Positions.
	Name() string
	// Run reads until the context or the input ends, and then returns nil. It calls deliver for one batch at a
	// time; deliver may keep the batch, and may block, which slows the source. An error from deliver ends Run
	// with that error. Run releases the source's files and ports, so it can be called only once.
	Run(ctx context.Context, deliver func(Batch) error) error
	// Status may be called at any time, also while deliver blocks.
	Status() Status
}

// Batch is what some consecutive lines held.
type Batch struct {
	Source string
	Events []schemas.Event
	// Lines counts the lines that were not blank, and Skipped those among them that could not be read.
	Lines, Skipped int
	// Problems describes the first few skipped lines.
	Problems []Problem
	// Parsing is how long the lines took to parse.
	Parsing time.Duration
	// Backlog marks lines that were already there when a Tail first started: see TailOptions.History.
	Backlog bool
	// Positions is set by a Tail only, and says where to resume once this batch is counted.
	// A batch may hold Positions and no lines.
	Positions *Positions
	// Raw holds the lines as they were written, if TailOptions.Raw is set, whether or not they could be parsed.
	Raw []RawLine
}

// RawLine is a line that is not blank, without its ending.
type RawLine struct {
	// Path is the name under which it was written, and Fields the W3C #Fields line in force there.
	Path, Fields string
	Text         string
	// Lost, if set, says why the line could not be read whole. Text is then empty.
	Lost error
}

// Problem is a skipped line.
type Problem struct {
	Cause string `json:"cause"`
	// Sample is the start of the line, redacted.
	Sample string `json:"sample,omitempty"`
}

// Status shows whether a source works. The counts run from its start.
type Status struct {
	Lines   int64 `json:"lines"`
	Events  int64 `json:"events"`
	Skipped int64 `json:"skipped"`
	// Dropped counts syslog datagrams that came while the queue was full.
	Dropped int64 `json:"dropped"`
	// Refused counts the datagrams, connections and requests that were turned away.
	Refused int64 `json:"refused"`
	// LastLine is when the latest line was read. It is zero before the first.
	LastLine time.Time `json:"last_line,omitzero"`
	// Format is the format of the latest event.
	Format string `json:"format,omitempty"`
	// BacklogBytes is how much has been written or received but not yet read.
	BacklogBytes int64 `json:"backlog_bytes"`
	// Files are the files being followed, rotated ones that are being drained included.
	Files []string `json:"files,omitempty"`
	// Waiting says that a Tail's path names no file that it can read.
	Waiting bool `json:"waiting,omitempty"`
	// LastError is the latest trouble other than a skipped line. It stays after the trouble has passed.
	LastError   string    `json:"last_error,omitempty"`
	LastErrorAt time.Time `json:"last_error_at,omitzero"`
}

const (
	maxProblems   = 5
	byteOrderMark = "\ufeff"
)

// add parses a line, which may still have its ending.
func (b *Batch) add(parser *collector.Parser, line string) {
	line = strings.TrimRight(line, "\r\n")
	if strings.TrimSpace(line) == "" {
		return
	}
	// A line of many records may give both events and an error.
	var err error
	if b.Events, err = parser.Parse(line, b.Events); err != nil {
		b.skip(err, line)
		return
	}
	b.Lines++
}

// addLines parses each line of a block.
func (b *Batch) addLines(parser *collector.Parser, block string) {
	defer b.parsedSince(time.Now())
	for line := range strings.Lines(block) {
		b.add(parser, line)
	}
}

func (b *Batch) parsedSince(began time.Time) { b.Parsing += time.Since(began) }

func (b *Batch) skip(cause error, line string) {
	b.Lines++
	b.Skipped++
	if len(b.Problems) < maxProblems {
		b.Problems = append(b.Problems, Problem{Cause: cause.Error(), Sample: collector.Sample(line)})
	}
}

// meter is the name and the Status of a source.
type meter struct {
	name string
	now  func() time.Time

	mu     sync.Mutex
	status Status
}

// Name names the source.
func (m *meter) Name() string { return m.name }

// Status returns the source's counts.
func (m *meter) Status() Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status
}

func (m *meter) update(change func(*Status)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	change(&m.status)
}

func (m *meter) count(batch *Batch, format string) {
	m.update(func(s *Status) {
		s.Lines += int64(batch.Lines)
		s.Events += int64(len(batch.Events))
		s.Skipped += int64(batch.Skipped)
		if batch.Lines > 0 {
			s.LastLine = m.now()
		}
		if len(batch.Events) > 0 {
			s.Format = format
		}
	})
}

// send counts a batch and delivers it.
func (m *meter) send(batch Batch, format string, deliver func(Batch) error) error {
	batch.Source = m.name
	m.count(&batch, format)
	return deliver(batch)
}

func (m *meter) fail(err error) {
	m.update(func(s *Status) { s.LastError, s.LastErrorAt = err.Error(), m.now() })
}

func (m *meter) refuse(err error) {
	m.update(func(s *Status) { s.Refused++ })
	m.fail(err)
}
