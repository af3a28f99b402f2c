package collector

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"

	"github.com/klauspost/compress/zstd"
	"go.uber.org/goleak"
	"golang.org/x/text/encoding/unicode"

	"github.com/levee/levee/schemas"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func writeFile(tb testing.TB, name string, data []byte) string {
	tb.Helper()
	if !filepath.IsAbs(name) {
		name = filepath.Join(tb.TempDir(), name)
	}
	if err := os.WriteFile(name, data, 0o600); err != nil {
		tb.Fatal(err)
	}
	return name
}

func gzipped(data []byte) []byte {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write(data)
	_ = w.Close()
	return b.Bytes()
}

// logAt writes a line for each number of seconds after stampTime. The size field holds the line's number.
func logAt(seconds ...int) []byte {
	var b []byte
	for i, s := range seconds {
		at := stampTime.Add(time.Duration(s) * time.Second).Format("02/Jan/2006:15:04:05 -0700")
		b = fmt.Appendf(b, "192.0.2.10 - - [%s] \"GET /caf\u00e9 HTTP/1.1\" 200 %d \"-\" \"curl\"\n", at, i+1)
	}
	return b
}

func series(start, step, n int) []int {
	seconds := make([]int, n)
	for i := range seconds {
		seconds[i] = start + i*step
	}
	return seconds
}

// gather returns a callback that joins all batches into one.
func gather(all *Batch) func(*Batch) error {
	return func(b *Batch) error {
		if len(b.Events) != len(b.Lines) || b.LinesRead < all.LinesRead || b.BytesRead < all.BytesRead {
			return fmt.Errorf("inconsistent batch after line %d", all.LinesRead)
		}
		*all = Batch{append(all.Events, b.Events...), append(all.Lines, b.Lines...), b.LinesRead, b.BytesRead, b.BytesTotal}
		return nil
	}
}

func readAll(tb testing.TB, opts Options, patterns ...string) (Batch, Summary, error) {
	var all Batch
	summary, err := ReadFiles(tb.Context(), patterns, nil, opts, gather(&all))
	return all, summary, err
}

func TestEveryWayOfSavingReadsTheSame(t *testing.T) {
	plain := logAt(series(0, 1, 3000)...)
	half := bytes.IndexByte(plain[len(plain)/2:], '\n') + len(plain)/2 + 1
	utf16 := func(order unicode.Endianness, bom unicode.BOMPolicy) []byte {
		data, _ := unicode.UTF16(order, bom).NewEncoder().Bytes(plain)
		return data
	}
	zstdWriter, _ := zstd.NewWriter(nil)
	ending := func(s string) []byte { return bytes.ReplaceAll(plain, []byte("\n"), []byte(s)) }
	bom := []byte("\uFEFF")
	want := parseAll(t, Options{}, strings.Split(string(plain), "\n")...)

	for name, data := range map[string][]byte{
		"plain": plain, "no final newline": plain[:len(plain)-1], "CRLF": ending("\r\n"), "CR": ending("\r"), "CRCRLF": ending("\r\r\n"),
		"BOMs":     slices.Concat(bom, plain[:half], bom, plain[half:]),
		"NULs":     slices.Concat(make([]byte, 600<<10), plain[:half], make([]byte, 99), plain[half:], make([]byte, 99)),
		"UTF-16LE": utf16(unicode.LittleEndian, unicode.UseBOM), "UTF-16BE": utf16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16 without BOM": utf16(unicode.LittleEndian, unicode.IgnoreBOM),
		"gzip":               gzipped(plain), "gzip twice": gzipped(gzipped(plain)),
		"gzip members": slices.Concat(gzipped(plain[:777]), gzipped(nil), gzipped(plain[777:]), make([]byte, 512)),
		"zstd":         zstdWriter.EncodeAll(plain, nil), "gzip of UTF-16": gzipped(utf16(unicode.LittleEndian, unicode.UseBOM)),
	} {
		t.Run(name, func(t *testing.T) {
			got, summary, err := readAll(t, Options{}, writeFile(t, "access[1].log", data))
			if err != nil || !slices.Equal(got.Events, want) || got.LinesRead != 3000 || got.Lines[2999] != 3000 {
				t.Fatalf("%d events in %d lines, %+v, %v", len(got.Events), got.LinesRead, summary, err)
			}
			if got.BytesTotal != int64(len(data)) || got.BytesRead < got.BytesTotal-512 {
				t.Errorf("progress is %d of %d, for %d bytes", got.BytesRead, got.BytesTotal, len(data))
			}
			var piped Batch
			stdin := io.MultiReader(iotest.OneByteReader(bytes.NewReader(data[:500])), iotest.DataErrReader(bytes.NewReader(data[500:])))
			if _, err := ReadFiles(t.Context(), []string{"-"}, stdin, Options{}, gather(&piped)); err != nil ||
				!slices.Equal(piped.Events, want) || piped.BytesTotal != 0 {
				t.Errorf("stdin gave %d events, %v", len(piped.Events), err)
			}
		})
	}
}

func TestBzip2(t *testing.T) {
	got, _, err := readAll(t, Options{}, "testdata/nginx-combined.log.bz2")
	if err != nil || !slices.Equal(got.Events, parseAll(t, Options{}, fixture(t, "nginx-combined.log")...)) {
		t.Errorf("%d events, %v", len(got.Events), err)
	}
}

func TestEveryLineIsAccountedFor(t *testing.T) {
	lines := []string{
		"Access log", "", combinedLine, strings.Repeat("x", 3<<20), "# comment", fixture(t, "apisix.log")[0],
		strings.TrimSuffix(combinedLine, `"`) + "\r203.0.113.9" + combinedLine[10:], strings.Repeat(" ", 300<<10) + combinedLine,
		"a", "b", "c", "d",
	}
	got, summary, err := readAll(t, Options{}, writeFile(t, "a.log", []byte(strings.Join(lines, "\n"))))
	if err != nil || !slices.Equal(got.Lines, []int64{3, 6, 6, 7}) || got.LinesRead != 12 {
		t.Fatalf("events on lines %v of %d, %v", got.Lines, got.LinesRead, err)
	}
	f := summary.Files[0]
	if f.Lines != 12 || f.Events != 4 || f.Skipped[ErrTooLong.Error()] != 2 || f.Skipped[ErrUnknownFormat.Error()] != 5 ||
		len(f.BadLines) != maxBadLines || f.BadLines[1] != (BadLine{Number: 4, Cause: ErrTooLong.Error(), Sample: "x"}) || !slices.Contains(f.Formats, "apisix") {
		t.Errorf("summary is %+v", f)
	}
}

func TestFilesThatCannotBeRead(t *testing.T) {
	dir := t.TempDir()
	good := writeFile(t, "good.log", logAt(0, 1))
	for pattern, want := range map[string]string{
		filepath.Join(dir, "none.log"): "none.log: no such file", filepath.Join(dir, "*.log"): "matches no file",
		dir: "is a directory", filepath.Join(dir, "["): "syntax error", "-": "no standard input",
	} {
		if got, _, err := readAll(t, Options{}, good, pattern); err == nil || !strings.Contains(err.Error(), want) || len(got.Events) > 0 {
			t.Errorf("%s: got %v after %d events, want %q", pattern, err, len(got.Events), want)
		}
	}
	if _, _, err := readAll(t, Options{}, filepath.Join(dir, "none.log")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("got %v", err)
	}
	for content, want := range map[string]string{
		"\xfd7zXZ\x00 and more": "this is xz data", "PK\x03\x04 and more": "this is zip data", "\x1f\x8b\x08": "gzip data is truncated",
		"\x1f\x8bnot really gzip": "gzip data is damaged", "prose\n": "no line could be read",
		"2026-03-14T09:26:56Z stdout P x\n": "fragments that never end",
	} {
		got, _, err := readAll(t, Options{}, writeFile(t, "bad.log", []byte(content)), good)
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "bad.log") || len(got.Events) != 2 {
			t.Errorf("%q: got %v after %d events, want %q", content, err, len(got.Events), want)
		}
	}
}

func TestTruncatedGzipDeliversWhatItHas(t *testing.T) {
	plain := logAt(series(0, 1, 5000)...)
	data, want := gzipped(plain), parseAll(t, Options{}, strings.Split(string(plain), "\n")...)
	got, _, err := readAll(t, Options{}, writeFile(t, "a.gz", data[:len(data)/2]))
	if !errors.Is(err, io.ErrUnexpectedEOF) || !strings.Contains(err.Error(), fmt.Sprintf("after line %d: the gzip data is truncated", len(got.Events))) {
		t.Errorf("got %v", err)
	}
	if len(got.Events) < 2000 || !slices.Equal(got.Events, want[:len(got.Events)]) {
		t.Errorf("got %d events", len(got.Events))
	}
}

func TestWarnings(t *testing.T) {
	forwarded := func(peer string) (log string) {
		for i := range 20 {
			log += strings.ReplaceAll(peer, "N", fmt.Sprint(i)) + combinedLine[10:] + fmt.Sprintf(" \"203.0.113.%d\"\n", i)
		}
		return log
	}
	for _, c := range []struct {
		log, want string
		opts      Options
	}{
		{log: "", want: "is empty"},
		{log: string(gzipped(nil)), want: "is empty"},
		{log: "\xff\xfe", want: "is empty"},
		{log: "\n#Version: 1.0\n", want: "is empty but for"},
		{log: combinedLine + "\n2026-03-14T09:26:56Z stdout P x\n", want: "middle of a fragmented line"},
		{log: forwarded("10.0.0.N"), want: "--trusted-proxy"},
		{log: forwarded("198.51.100.10"), want: "--trusted-proxy"},
		{log: forwarded("198.51.100.N")},
		{log: forwarded("10.0.0.N"), opts: trusting("10.0.0.0/8")},
		{log: forwarded("198.51.100.10") + strings.Repeat(combinedLine+"\n", 100)},
	} {
		_, summary, err := readAll(t, c.opts, writeFile(t, "a.log", []byte(c.log)))
		if got := strings.Join(summary.Warnings, "\n"); err != nil || !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%.60q: got %q, %v; want %q", c.log, got, err, c.want)
		}
	}
}

func byTime(a, b schemas.Event) int { return a.Time.Compare(b.Time) }

func TestMergeByTime(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	dir, total := t.TempDir(), 0
	for i := range 300 {
		n := random.IntN(400)
		data := logAt(series(random.IntN(100000), random.IntN(200), n)...)
		if total += n; i%3 == 0 {
			data = gzipped(data)
		}
		writeFile(t, filepath.Join(dir, fmt.Sprint("access.log.", i)), data)
	}
	link := filepath.Join(t.TempDir(), "link")
	if err := os.Symlink(filepath.Join(dir, "access.log.7"), link); err != nil {
		t.Fatal(err)
	}
	got, summary, err := readAll(t, Options{}, filepath.Join(dir, "*"), filepath.Join(dir, "access.log.1"), link)
	if err != nil || len(got.Events) != total || got.LinesRead != int64(total) || len(summary.Files) != 300 {
		t.Fatalf("%d of %d events from %d files, %v", len(got.Events), total, len(summary.Files), err)
	}
	if !slices.IsSortedFunc(got.Events, byTime) {
		t.Error("events are not in order")
	}
	for i, e := range got.Events {
		if e.ResponseBytes != got.Lines[i] {
			t.Fatalf("line %d is numbered %d", e.ResponseBytes, got.Lines[i])
		}
	}
}

func TestReport12WrongStampsDoNotStallTheMerge(t *testing.T) {
	const year = 365 * 24 * 3600
	for _, c := range []struct{ at, count, by int }{{0, 1, year}, {500, 1, year}, {1022, 5, year}, {1998, 1, year}, {500, 1, -year}} {
		odd := series(1, 2, 2000)
		for i := range c.count {
			odd[c.at+i] += c.by
		}
		got, _, err := readAll(t, Options{}, writeFile(t, "odd", logAt(odd...)), writeFile(t, "even", logAt(series(0, 2, 3000)...)))
		sane := slices.DeleteFunc(got.Events, func(e schemas.Event) bool { return e.Time.Year() != 2026 })
		if err != nil || len(sane) != 5000-c.count || !slices.IsSortedFunc(sane, byTime) {
			t.Errorf("%+v: %d events, or out of order, %v", c, len(sane), err)
		}
	}
}

func TestStdinIsDeliveredAsItArrives(t *testing.T) {
	for name, encode := range map[string]func([]byte) []byte{"plain": bytes.Clone, "gzip": gzipped} {
		t.Run(name, func(t *testing.T) {
			stdin, pipe := io.Pipe()
			defer pipe.Close()
			ctx, cancel := context.WithCancel(t.Context())
			seen, done := make(chan int64), make(chan error)
			go func() {
				_, err := ReadFiles(ctx, []string{"-"}, stdin, Options{}, func(b *Batch) error { seen <- b.LinesRead; return nil })
				done <- err
			}()
			for want := range int64(3) {
				if _, err := pipe.Write(encode(logAt(0))); err != nil || <-seen != want+1 {
					t.Fatalf("line %d was not delivered: %v", want+1, err)
				}
			}
			// The pipe is still open, so only the context can end the call.
			cancel()
			if err := <-done; !errors.Is(err, context.Canceled) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestCallbackErrorStopsReading(t *testing.T) {
	a, b := writeFile(t, "a", logAt(series(0, 1, 20000)...)), writeFile(t, "b", logAt(series(0, 1, 20000)...))
	for _, patterns := range [][]string{{a}, {a, b}} {
		calls, full := 0, errors.New("full")
		_, err := ReadFiles(t.Context(), patterns, nil, Options{}, func(*Batch) error { calls++; return full })
		if !errors.Is(err, full) || calls != 1 {
			t.Errorf("got %v after %d calls", err, calls)
		}
	}
}
