package live

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/collector"
)

// stepper polls a Tail by hand, on a clock of its own.
type stepper struct {
	t       *testing.T
	log     string
	options TailOptions
	tail    *Tail
	clock   time.Time
	all     Batch
	history []int
	saved   *Positions
}

// newStepper follows a pattern in a new folder. Its log is access.log in there.
func newStepper(t *testing.T, pattern string) *stepper {
	dir := t.TempDir()
	return &stepper{
		t: t, log: filepath.Join(dir, "access.log"), options: TailOptions{Path: filepath.Join(dir, pattern)}, clock: time.Now(),
	}
}

// start starts the tail, or restarts it from positions that went through JSON and gob.
func (s *stepper) start() *stepper {
	s.t.Helper()
	if s.tail != nil {
		must(s.t, s.tail.Close())
	}
	if s.saved != nil {
		var fromJSON Positions
		var encoded bytes.Buffer
		text, err := json.Marshal(s.saved)
		must(s.t, errors.Join(err, json.Unmarshal(text, &fromJSON), gob.NewEncoder(&encoded).Encode(fromJSON)))
		s.options.Resume = new(Positions)
		must(s.t, gob.NewDecoder(&encoded).Decode(s.options.Resume))
	}
	tail, err := NewTail(s.options)
	must(s.t, err)
	s.t.Cleanup(func() { tail.Close() })
	s.clock = time.Now()
	s.tail, tail.now = tail, func() time.Time { return s.clock }
	return s
}

// drain delivers all that has been written so far.
func (t *Tail) drain(ctx context.Context, deliver func(Batch) error) error {
	for ctx.Err() == nil {
		if more, err := t.poll(ctx, true, deliver); err != nil || !more {
			return err
		}
	}
	return ctx.Err()
}

func (s *stepper) poll() {
	s.t.Helper()
	must(s.t, s.tail.drain(s.t.Context(), func(batch Batch) error {
		merge(&s.all, batch)
		if s.saved = batch.Positions; batch.Backlog {
			s.history = append(s.history, numbers(batch.Events)...)
		}
		return nil
	}))
}

// want polls, and checks that all that ever came is these lines, in order, with none skipped.
func (s *stepper) want(first, last int) {
	s.t.Helper()
	s.poll()
	wantSpan(s.t, numbers(s.all.Events), first, last)
	if s.all.Skipped > 0 {
		s.t.Fatalf("skipped lines: %+v", s.all.Problems)
	}
}

func (s *stepper) write(text string) { appendTo(s.t, s.log, text) }

func TestTailStartsAtTheEndAndWaitsForWholeLines(t *testing.T) {
	s := newStepper(t, "access.log")
	s.write(span(1, 50) + line(51)[:30])
	s.start().want(0, -1)
	if s.saved == nil || s.saved.Files[0].Offset != int64(len(span(1, 50))) {
		t.Fatalf("the start was not reported: %+v", s.saved)
	}
	s.write(line(51)[30:] + "\r\n" + strings.Replace(line(52), "\n", "\r\n", 1) + line(53)[:5])
	s.want(51, 52)
	s.start().write(line(53)[5:])
	s.want(51, 53)
}

func TestTailHistory(t *testing.T) {
	length := int64(len(line(10)))
	for history, first := range map[int64]int{1: 100, 3*length - 1: 98, 3 * length: 97, 3*length + 1: 97, 1 << 30: 10} {
		s := newStepper(t, "access.log*")
		s.options.History = history
		appendTo(t, s.log+".1", span(1, 9))
		s.write(span(10, 99))
		s.start().write(span(100, 102))
		s.want(first, 102)
		wantSpan(t, s.history, first, 99)
	}
}

func TestTailHonoursAnEarlierW3CHeader(t *testing.T) {
	row := func(n int) string { return fmt.Sprintf("2026-03-14 09:26:53 /%d GET 192.0.2.10 200\r\n", n) }
	s := newStepper(t, "access.log")
	s.write("\ufeff#Version: 1.0\r\n#Fields: date time c-ip cs-method cs-uri-stem sc-status\r\n")
	s.write("#Fields: date time cs-uri-stem cs-method c-ip sc-status\r\n" + strings.Repeat(row(0), 20_000))
	s.start().write(row(1))
	s.want(1, 1)
	s.start().write(row(2))
	s.want(1, 2)
	s.copyTruncate()
	s.write(row(3))
	s.start().want(1, 3)
}

func TestTailSkipsLongLines(t *testing.T) {
	s := newStepper(t, "access.log").start()
	longest := strings.Replace(line(2), "curl/8", strings.Repeat("a", collector.MaxLineBytes-len(line(2))+len("curl/8\n")), 1)
	s.write(line(1) + longest + strings.Repeat("x", 3*collector.MaxLineBytes))
	s.poll()
	s.start().write(line(9) + line(3))
	s.poll()
	wantSpan(t, numbers(s.all.Events), 1, 3)
	if s.all.Skipped != 1 || s.all.Problems[0].Cause != collector.ErrTooLong.Error() {
		t.Errorf("skipped %d: %+v", s.all.Skipped, s.all.Problems)
	}
}

func TestReport14QuietOrMissingFileIsVisible(t *testing.T) {
	s := newStepper(t, "access.log").start()
	s.poll()
	if status := s.tail.Status(); !status.Waiting || !status.LastLine.IsZero() {
		t.Errorf("before the file exists: %+v", status)
	}
	s.write(span(1, 2))
	s.want(1, 2)
	heard := s.clock
	s.clock = s.clock.Add(time.Hour)
	s.poll()
	status := s.tail.Status()
	if status.Waiting || !status.LastLine.Equal(heard) || status.Events != 2 || !slices.Equal(status.Files, []string{s.log}) {
		t.Errorf("after an hour of quiet: %+v", status)
	}
	must(t, os.Remove(s.log))
	s.poll()
	s.clock = s.clock.Add(drainTime)
	s.poll()
	if status := s.tail.Status(); !status.Waiting || len(status.Files) > 0 {
		t.Errorf("after the file went: %+v", status)
	}
}

func TestReport11BacklogShowsWhileDeliveryBlocks(t *testing.T) {
	s := newStepper(t, "access.log")
	s.write("")
	tail, err := NewTail(s.options)
	must(t, err)
	s.write(line(1))
	source := run(t, tail, 0)
	eventually(t, "the first line is read", func() bool { return tail.Status().Lines == 1 })
	s.write(span(2, 9000))
	if got := tail.Status().BacklogBytes; got != int64(len(span(2, 9000))) {
		t.Errorf("backlog of %d bytes", got)
	}
	wantSpan(t, numbers(source.take(t, 9000).Events), 1, 9000)
	if got := tail.Status().BacklogBytes; got != 0 {
		t.Errorf("backlog of %d bytes at the end", got)
	}
}

func TestTailGlob(t *testing.T) {
	s := newStepper(t, "*")
	dir := filepath.Dir(s.log)
	s.write(line(0))
	must(t, os.Symlink(s.log, filepath.Join(dir, "alias.log")))
	must(t, os.Mkdir(filepath.Join(dir, "folder"), 0o700))
	s.start().write(line(1))
	s.want(1, 1)
	appendTo(t, filepath.Join(dir, "shop.log"), span(2, 3))
	appendTo(t, filepath.Join(dir, "old.log.gz"), line(0))
	appendTo(t, filepath.Join(dir, "disguised"), "\x1f\x8b\n"+line(0))
	s.want(1, 3)
	appendTo(t, filepath.Join(dir, "while-down.log"), line(4))
	s.start().want(1, 4)
}

func TestTailRefusesWhatItCannotFollow(t *testing.T) {
	dir := t.TempDir()
	for path, want := range map[string]string{
		"": "empty", dir: "is a folder", dir + "/a.log.gz": "compressed", dir + "/[": "syntax error", os.DevNull: "not a regular file",
	} {
		_, err := NewTail(TailOptions{Path: path})
		wantError(t, err, want)
	}
}

func TestTailStopsWhenDeliveryFails(t *testing.T) {
	full := errors.New("full")
	if err := newStepper(t, "access.log").start().tail.Run(t.Context(), func(Batch) error { return full }); !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkTail(b *testing.B) {
	const lines = 100_000
	path, text := filepath.Join(b.TempDir(), "access.log"), span(1, lines)
	appendTo(b, path, text)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		tail, err := NewTail(TailOptions{Path: path, History: 1 << 40})
		must(b, err)
		must(b, errors.Join(tail.drain(b.Context(), func(Batch) error { return nil }), tail.Close()))
	}
	b.ReportMetric(lines*float64(b.N)/b.Elapsed().Seconds(), "lines/s")
}
