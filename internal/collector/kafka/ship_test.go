package kafka

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/schemas"
)

const criStamp = "2024-03-14T09:00:00.000000000Z "

func TestPackerKeepsFragmentsTogether(t *testing.T) {
	docker := func(stream, text string) string { return fmt.Sprintf(`{"log":%q,"stream":%q}`, text, stream) }
	piece := strings.Repeat("x", 16<<10)
	start, other, end := criStamp+"stdout P a", criStamp+"stderr F b", criStamp+"stdout F c"
	for name, test := range map[string]struct {
		lines, want []string
		counts      Shipped
	}{
		"CRI": {lines: []string{start, other, start, end, end}, want: []string{other, start + "\n" + start + "\n" + end, end}},
		"Docker": {
			lines: []string{docker("stdout", piece), docker("stderr", "b\n"), docker("stdout", "c\n"), docker("stdout", piece+"\n")},
			want:  []string{docker("stderr", "b\n"), docker("stdout", piece) + "\n" + docker("stdout", "c\n"), docker("stdout", piece+"\n")},
		},
		"too long":   {lines: append(slices.Repeat([]string{start + piece}, 40), end, end), want: []string{end}, counts: Shipped{TooLong: 1}},
		"never ends": {lines: []string{start, "plain", " ", "#Version: 1"}, want: []string{"plain"}, counts: Shipped{Unfinished: 1}},
	} {
		var pack packer
		var counts Shipped
		for _, line := range test.lines {
			pack.add("file", "", line, &counts)
		}
		pack.abandon(func(string) bool { return true }, &counts)
		if got := pack.take(); !slices.Equal(got, test.want) || counts != test.counts {
			t.Errorf("%s: got %.80q and %+v, want %.80q and %+v", name, got, counts, test.want, test.counts)
		}
	}
}

func (b *testBroker) testLongLines(t *testing.T) {
	options := b.options(b.Topic(t, 2, "max.message.bytes=4000"))
	options.Compression = "none"
	topic := open(t, options)
	counts, err := ship(t, topic, logLines(0, 100)+strings.Repeat("x", 5000)+"\n"+strings.Repeat("x", 1<<20)+"\n"+logLines(100, 200))
	if want := (Shipped{Lines: 200, TooLong: 2}); err != nil || counts != want {
		t.Errorf("got %+v and %v, want %+v", counts, err, want)
	}
	wantPaths(t, readClean(t, topic), 0, 200)
}

func (b *testBroker) testDamagedFile(t *testing.T) {
	topic := b.newTopic(t, 1)
	files := []string{tempFile(t, "new.log", logLines(5, 10)), tempFile(t, "bad.gz", "\x1f\x8b\x08junk"), tempFile(t, "old.log", logLines(0, 5))}
	if counts, err := topic.ShipFiles(t.Context(), append(files, files[0]+".absent"), nil, collector.Options{}); !errors.Is(err, fs.ErrNotExist) || counts.Lines > 0 {
		t.Errorf("got %+v and %v, want nothing sent", counts, err)
	}
	if _, err := topic.ShipFiles(t.Context(), files, nil, collector.Options{}); err == nil || !strings.Contains(err.Error(), "bad.gz") {
		t.Errorf("got %v, want the damaged file's name", err)
	}
	wantPaths(t, readClean(t, topic), 0, 10)
}

// tailing is a ShipTail under way.
type tailing struct {
	t        *testing.T
	progress chan Shipped
	// stop ends it, and gives its counts.
	stop func() Shipped
}

func startTail(t *testing.T, topic *Topic, options TailOptions) *tailing {
	ctx, cancel := context.WithCancel(t.Context())
	tail := &tailing{t: t, progress: make(chan Shipped, 1000)}
	options.Progress = func(counts Shipped) { tail.progress <- counts }
	var counts Shipped
	var running sync.WaitGroup
	running.Go(func() {
		defer close(tail.progress)
		var err error
		if counts, err = topic.ShipTail(ctx, options); err != nil {
			t.Error(err)
		}
	})
	tail.stop = func() Shipped {
		cancel()
		running.Wait()
		return counts
	}
	t.Cleanup(func() { tail.stop() })
	return tail
}

func (tail *tailing) await(want Shipped) {
	tail.t.Helper()
	for {
		got, running := receive(tail.t, tail.progress)
		if !running || got.Lines > want.Lines {
			tail.t.Fatalf("the tail reached %+v, want %+v", got, want)
		}
		if got == want {
			return
		}
	}
}

func receive[T any](t *testing.T, from chan T) (value T, open bool) {
	t.Helper()
	select {
	case value, open = <-from:
	case <-time.After(patience):
		t.Fatal("nothing came")
	}
	return value, open
}

func (b *testBroker) testTailRestarts(t *testing.T) {
	topic := b.newTopic(t, 3)
	w3c := func(n int) string { return fmt.Sprintf("2024-03-14 09:00:%02d 192.0.2.1 GET /%d 200\r\n", n, n) }
	iis := tempFile(t, "iis.log", "#Fields: date time c-ip cs-method cs-uri-stem sc-status\r\n"+w3c(59))
	pod := filepath.Join(filepath.Dir(iis), "pod.log")
	options := TailOptions{Path: filepath.Join(filepath.Dir(iis), "*.log"), Folder: t.TempDir(), FromEnd: true}

	tail := startTail(t, topic, options)
	tail.await(Shipped{})
	split := lineAt(second(2), 2)
	appendTo(t, iis, w3c(0))
	appendTo(t, pod, strings.Repeat("x", 1<<20)+"\n"+criStamp+"stdout P "+split[:20]+"\n"+criStamp+"stderr F "+logLines(1, 2))
	tail.await(Shipped{Lines: 2, TooLong: 1})
	if _, err := topic.ShipTail(t.Context(), options); err == nil || !strings.Contains(err.Error(), "already being shipped") {
		t.Errorf("a second tail got %v", err)
	}
	tail.stop()

	appendTo(t, pod, criStamp+"stdout F "+split[20:]+"\n")
	appendTo(t, iis, w3c(3))
	tail = startTail(t, topic, options)
	tail.await(Shipped{Lines: 2})
	tail.stop()
	events, _, err := read(t, topic, Range{})
	must(t, err)
	// Two files that are shipped side by side may pass each other within a partition.
	slices.SortFunc(events, byTime)
	wantPaths(t, events, 0, 4)

	saved, _ := filepath.Glob(filepath.Join(options.Folder, "*.json"))
	must(t, os.WriteFile(saved[0], []byte("{"), 0o600))
	if _, err := topic.ShipTail(t.Context(), options); err == nil || !strings.Contains(err.Error(), saved[0]+" is damaged") {
		t.Errorf("a damaged position gave %v", err)
	}
}

// testOutage kills the broker under a tail. The tail is restarted, and its file rotated, before the broker is back.
func (b *testBroker) testOutage(t *testing.T) {
	settings := b.options(b.Topic(t, 6))
	patient := func() (*Topic, chan bool) {
		failing, own := make(chan bool, 1000), settings
		own.Patience, own.Notify = 0, func(err error) { failing <- err != nil }
		return open(t, own), failing
	}
	topic, failing := patient()
	options := TailOptions{Path: tempFile(t, "access.log", logLines(0, 5000)), Folder: t.TempDir()}
	tail := startTail(t, topic, options)
	tail.await(Shipped{Lines: 5000})

	b.Stop()
	appendTo(t, options.Path, logLines(5000, 10_000))
	receive(t, failing)
	if counts := tail.stop(); counts.Lines != 5000 {
		t.Fatalf("%d lines count as sent, want 5000", counts.Lines)
	}
	impatient := b.options(settings.Topic)
	impatient.Patience = time.Millisecond
	if _, err := ship(t, open(t, impatient), logLines(0, 1)); !errors.Is(err, syscall.ECONNREFUSED) || !strings.Contains(err.Error(), "gave up") {
		t.Errorf("shipping a file got %v", err)
	}

	topic, failing = patient()
	tail = startTail(t, topic, options)
	if fails, _ := receive(t, failing); !fails {
		t.Fatal("the outage was not reported")
	}
	must(t, os.Rename(options.Path, options.Path+".1"))
	appendTo(t, options.Path, logLines(10_000, 15_000))
	b.Start()
	tail.await(Shipped{Lines: 10_000})
	for fails := true; fails; {
		fails, _ = receive(t, failing)
	}
	tail.stop()
	events := readClean(t, open(t, b.options(settings.Topic)))
	// A write whose answer is slow to come may be repeated.
	slices.SortFunc(events, byTime)
	wantPaths(t, slices.CompactFunc(events, func(a, b schemas.Event) bool { return a.Path == b.Path }), 0, 15_000)
}

func byTime(a, b schemas.Event) int { return a.Time.Compare(b.Time) }
