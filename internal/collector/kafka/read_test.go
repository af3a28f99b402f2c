package kafka

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/schemas"
)

func (b *testBroker) testMerge(t *testing.T) {
	topic := b.newTopic(t, 6)
	if events, summary, err := read(t, topic, Range{}); err != nil || len(events) > 0 || !strings.Contains(fmt.Sprint(summary.Warnings), "holds no log lines") {
		t.Fatalf("an empty topic gave %d events, %v and %v", len(events), summary.Warnings, err)
	}
	b.put(t, topic, 3, time.Time{}, logLines(0, 1))
	if events := readClean(t, topic); len(events) != 1 {
		t.Fatalf("got %d events beside five empty partitions, want 1", len(events))
	}
	// Each partition takes several fetches.
	const lines = 30_000
	b.kcatSend(t, topic, logLines(1, lines), "-X", "sticky.partitioning.linger.ms=0", "-X", "batch.num.messages=500", "-X", "max.in.flight=1")
	if ends := b.Ends(t, topic.topic.Name(), 6); slices.Min(ends) < lines/12 {
		t.Fatalf("kcat did not spread the records: %v", ends)
	}
	wantPaths(t, readClean(t, topic), 0, lines)

	enough := errors.New("enough")
	if _, err := topic.Read(t.Context(), Range{}, collector.Options{}, func(*collector.Batch) error { return enough }); !errors.Is(err, enough) {
		t.Errorf("got %v, want the callback's error", err)
	}
	b.Await(t, func(ctx context.Context, client *kafkago.Client) error {
		answer, err := client.ListGroups(ctx, &kafkago.ListGroupsRequest{})
		if err == nil && len(answer.Groups) > 0 {
			t.Errorf("reading made the groups %v", answer.Groups)
		}
		return err
	})
}

func (b *testBroker) testCompressions(t *testing.T) {
	topic := b.newTopic(t, 1)
	n := 0
	for _, codec := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		b.kcatSend(t, topic, logLines(n, n+100), "-X", "compression.codec="+codec)
		options := b.options(topic.topic.Name())
		options.Compression = codec
		_, err := ship(t, open(t, options), logLines(n+100, n+200))
		must(t, err)
		n += 200
	}
	wantPaths(t, readClean(t, topic), 0, n)
	if got, err := b.kcat(t, topic, "-C", "-e", "-q").Output(); err != nil || string(got) != logLines(0, n) {
		t.Errorf("kcat read %d bytes and %v, want the lines as they were", len(got), err)
	}
}

// testFormats sends each record to another partition than its neighbours.
func (b *testBroker) testFormats(t *testing.T) {
	files, err := filepath.Glob("../testdata/formats/*.log")
	if err != nil || len(files) < 20 {
		t.Fatalf("found %d samples: %v", len(files), err)
	}
	whole, scattered := b.newTopic(t, 1), b.newTopic(t, 3)
	var want []schemas.Event
	_, err = collector.ReadFiles(t.Context(), files, nil, collector.Options{}, func(batch *collector.Batch) error {
		want = append(want, batch.Events...)
		return nil
	})
	must(t, err)
	counts, err := whole.ShipFiles(t.Context(), files, nil, collector.Options{})
	must(t, err)
	for from := int64(0); from < counts.Lines; {
		got, err := whole.topic.Fetch(t.Context(), 0, from)
		must(t, err)
		for _, record := range got.Records {
			b.put(t, scattered, int(record.Offset%3), time.Time{}, record.Value)
		}
		from = got.Next
	}
	sorted := func(events []schemas.Event) (rows []string) {
		for i := range events {
			row, err := json.Marshal(&events[i])
			must(t, err)
			rows = append(rows, string(row))
		}
		return slices.Sorted(slices.Values(rows))
	}
	if got := sorted(readClean(t, scattered)); !slices.Equal(got, sorted(want)) {
		t.Errorf("got the events\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(sorted(want), "\n"))
	}
}

func (b *testBroker) testLargeRecords(t *testing.T) {
	object := func(n int) string {
		return fmt.Sprintf(`{"client_ip":"192.0.2.1","start_time":%d,"latency":1,"apisix_latency":1,"request":{"method":"GET","uri":"/%d","headers":{"cookie":%q}},`+
			`"response":{"status":200,"size":5}}`, second(n).UnixMilli(), n, strings.Repeat("c", 400))
	}
	var batch []string
	for n := 8; n < 1008; n++ {
		batch = append(batch, object(n))
	}
	topic := b.newTopic(t, 1)
	b.put(t, topic, 0, time.Time{}, strings.ReplaceAll(logLines(0, 3), "\n", "\r\n"), "", object(3)+"\n"+object(4),
		strings.ReplaceAll(object(5), ",", ",\n  "), "["+object(6)+","+object(7)+"]", "["+strings.Join(batch, ",")+"]")
	wantPaths(t, readClean(t, topic), 0, 1008)
}

func (b *testBroker) testUnreadable(t *testing.T) {
	topic := b.newTopic(t, 2)
	b.put(t, topic, 1, time.Time{}, "secret words")
	if _, _, err := read(t, topic, Range{}); !errors.Is(err, collector.ErrNothingParsed) ||
		!strings.Contains(err.Error(), "partition 1, offset 0") || strings.Contains(err.Error(), "secret") {
		t.Errorf("got %v, want the place and not the content", err)
	}
	b.put(t, topic, 1, time.Time{}, logLines(0, 1), strings.Repeat("x", collector.MaxLineBytes+1), "\xff\xfe", "{", "a", "b", "c", logLines(1, 2))
	events, summary, err := read(t, topic, Range{})
	must(t, err)
	wantPaths(t, events, 0, 2)
	file := summary.Files[0]
	var skipped int64
	for _, n := range file.Skipped {
		skipped += n
	}
	if file.Lines != 9 || skipped != 7 || len(file.BadLines) != 5 ||
		file.BadLines[1].Place != "partition 1, offset 2" || file.BadLines[1].Cause != collector.ErrTooLong.Error() {
		t.Errorf("got the summary %+v", file)
	}
}

func (b *testBroker) testHugeBatch(t *testing.T) {
	options := b.options(b.Topic(t, 1))
	options.Compression = "zstd"
	topic := open(t, options)
	b.put(t, topic, 0, time.Time{}, logLines(0, 2))
	huge := slices.Repeat([]broker.Message{{Value: make([]byte, 1<<20)}}, 65)
	must(t, topic.topic.Produce(t.Context(), func(int) int { return 0 }, huge))
	b.put(t, topic, 0, time.Time{}, logLines(2, 4))
	events, summary, err := read(t, topic, Range{})
	must(t, err)
	wantPaths(t, events, 0, 4)
	if want := "65 records were skipped, the first at partition 0, offset 1: a batch of records expands to over 64 MiB"; len(summary.Warnings) != 1 || !strings.Contains(summary.Warnings[0], want) {
		t.Errorf("warned %q, want %q", summary.Warnings, want)
	}
}

func (b *testBroker) testRange(t *testing.T) {
	topic := b.newTopic(t, 3)
	const hour = 3600
	// Partition 0 was written as things happened, partition 1 long after, and partition 2 fell silent early.
	b.put(t, topic, 0, second(-hour), "unreadable, and never read")
	b.put(t, topic, 2, second(-hour), "the same")
	b.put(t, topic, 0, second(15), logLines(0, 15))
	b.put(t, topic, 1, time.Time{}, logLines(15, 40))
	b.put(t, topic, 0, second(2*hour), logLines(2*hour-lookahead, 2*hour), "the same")
	events, summary, err := read(t, topic, Range{Since: second(10), Until: second(20)})
	must(t, err)
	wantPaths(t, events, 10, 20)
	if bad := summary.Files[0].BadLines; len(bad) > 0 {
		t.Errorf("read far outside the range: %+v", bad)
	}
	events, summary, err = read(t, topic, Range{Since: second(24 * hour)})
	if err != nil || len(events) > 0 || !strings.Contains(fmt.Sprint(summary.Warnings), "the 25 that were read are dated 2024-03-14T09:00:15Z to") {
		t.Errorf("got %d events, %v and %v", len(events), summary.Warnings, err)
	}
}

func (b *testBroker) testWrongDate(t *testing.T) {
	topic := b.newTopic(t, 2)
	b.put(t, topic, 0, time.Time{}, logLines(0, 5), lineAt(second(1e8), 5), logLines(6, 30))
	b.put(t, topic, 1, time.Time{}, logLines(30, 60))
	wantPaths(t, readClean(t, topic), 0, 60)
}

func (b *testBroker) testTransactions(t *testing.T) {
	topic := b.newTopic(t, 1)
	id := []string{"-X", "transactional.id=" + topic.topic.Name(), "-m", "120"}
	b.kcatSend(t, topic, logLines(0, 10), id...)
	// Markers are written a moment after a transaction ends.
	awaitOffset := func(past int64) {
		b.Await(t, func(context.Context, *kafkago.Client) error {
			if b.Ends(t, topic.topic.Name(), 1)[0] <= past {
				return io.ErrNoProgress
			}
			return nil
		})
	}
	awaitOffset(10)

	doomed := b.kcat(t, topic, append(id, "-P")...)
	stdin, err := doomed.StdinPipe()
	must(t, err)
	doomed.Stderr = os.Stderr
	must(t, doomed.Start())
	_, err = io.WriteString(stdin, logLines(1000, 1500))
	must(t, err)
	awaitOffset(11)
	wantPaths(t, readClean(t, topic), 0, 10)
	must(t, doomed.Process.Kill())
	_ = doomed.Wait() // It was killed.

	// The next producer of that name aborts what the last one left open.
	b.kcatSend(t, topic, logLines(10, 20), id...)
	var events []schemas.Event
	b.Await(t, func(context.Context, *kafkago.Client) error {
		if events = readClean(t, topic); len(events) == 10 {
			return io.ErrNoProgress
		}
		return nil
	})
	wantPaths(t, events, 0, 20)
}

func (b *testBroker) testGoneOffsets(t *testing.T) {
	topic := b.newTopic(t, 1, "retention.ms=1")
	b.put(t, topic, 0, time.Time{}, "a", "b", "c")
	b.Await(t, func(ctx context.Context, _ *kafkago.Client) error {
		got, err := topic.topic.Fetch(ctx, 0, 1)
		if must(t, err); got.Expired != 2 || got.Next != 3 {
			return fmt.Errorf("got %+v, want two records counted as deleted", got)
		}
		return nil
	})
	if _, err := topic.topic.Fetch(t.Context(), 0, 50); err == nil || !strings.Contains(err.Error(), "has become shorter") {
		t.Errorf("an offset past the end gave %v", err)
	}
}

func (b *testBroker) testMissingTopic(t *testing.T) {
	topic := open(t, b.options("misspelt"))
	_, shipErr := ship(t, topic, logLines(0, 1))
	_, tailErr := topic.ShipTail(t.Context(), TailOptions{Path: tempFile(t, "quiet.log", ""), Folder: t.TempDir()})
	_, _, readErr := read(t, topic, Range{})
	b.Topic(t, 1) // A topic that had been asked for would exist before this one.
	for _, err := range []error{shipErr, tailErr, readErr, open(t, b.options("misspelt")).Ping(t.Context())} {
		if !errors.Is(err, broker.ErrNoTopic) || !strings.Contains(err.Error(), "misspelt") {
			t.Errorf("got %v, want the missing topic's name", err)
		}
	}
}
