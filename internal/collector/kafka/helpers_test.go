package kafka

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

const patience = 3 * time.Minute

// TestOnABroker shares one broker, because a start takes seconds.
func TestOnABroker(t *testing.T) {
	b := startBroker(t)
	for _, test := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"partitions are merged by time", b.testMerge},
		{"every compression", b.testCompressions},
		{"every format reads as its file does", b.testFormats},
		{"records of many lines and events", b.testLargeRecords},
		{"unreadable records", b.testUnreadable},
		{"a batch that expands too far", b.testHugeBatch},
		{"a range", b.testRange},
		{"a wrong date", b.testWrongDate},
		{"transactions", b.testTransactions},
		{"offsets that are gone", b.testGoneOffsets},
		{"a missing topic", b.testMissingTopic},
		{"long lines", b.testLongLines},
		{"damaged files", b.testDamagedFile},
		{"TLS, SASL and ACLs", b.testSecurity},
		{"a tail's own restarts", b.testTailRestarts},
		{"a tail through an outage", b.testOutage},
	} {
		t.Run(test.name, test.run)
	}
}

func second(n int) time.Time { return time.Date(2024, 3, 14, 9, 0, n, 0, time.UTC) }

func lineAt(at time.Time, n int) string {
	return fmt.Sprintf(`192.0.2.1 - - [%s] "GET /%d HTTP/1.1" 200 5 "-" "test"`, at.Format("02/Jan/2006:15:04:05 -0700"), n)
}

// logLines gives a request for the path /N at second N, for each N from first up to end.
func logLines(first, end int) string {
	var text strings.Builder
	for n := first; n < end; n++ {
		text.WriteString(lineAt(second(n), n) + "\n")
	}
	return text.String()
}

func wantPaths(t *testing.T, events []schemas.Event, first, end int) {
	t.Helper()
	for i, e := range events {
		if want := fmt.Sprint("/", first+i); e.Path != want {
			t.Fatalf("event %d of %d is for %s, want %s", i, len(events), e.Path, want)
		}
	}
	if len(events) != end-first {
		t.Fatalf("got %d events, want %d", len(events), end-first)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, options Options) *Topic {
	t.Helper()
	topic, err := NewTopic(options)
	must(t, err)
	t.Cleanup(topic.Close)
	return topic
}

func (b *testBroker) options(topic string) Options {
	return Options{Brokers: []string{b.Addr}, Topic: topic, Patience: patience}
}

func (b *testBroker) newTopic(t *testing.T, partitions int, settings ...string) *Topic {
	t.Helper()
	return open(t, b.options(b.Topic(t, partitions, settings...)))
}

func read(t *testing.T, topic *Topic, span Range) (events []schemas.Event, summary collector.Summary, err error) {
	summary, err = topic.Read(t.Context(), span, collector.Options{}, func(batch *collector.Batch) error {
		events = append(events, batch.Events...)
		return nil
	})
	return events, summary, err
}

// readClean reads a topic in which nothing is amiss.
func readClean(t *testing.T, topic *Topic) []schemas.Event {
	t.Helper()
	events, summary, err := read(t, topic, Range{})
	must(t, err)
	if len(summary.Files[0].Skipped) > 0 {
		t.Fatalf("skipped %+v", summary.Files[0].BadLines)
	}
	return events
}

func ship(t *testing.T, topic *Topic, text string) (Shipped, error) {
	return topic.ShipFiles(t.Context(), []string{"-"}, strings.NewReader(text), collector.Options{})
}

// put writes records to one partition. A zero stamp is the present.
func (b *testBroker) put(t *testing.T, topic *Topic, partition int, stamp time.Time, values ...string) {
	t.Helper()
	b.Await(t, func(ctx context.Context, client *kafkago.Client) error {
		var records []kafkago.Record
		for _, value := range values {
			records = append(records, kafkago.Record{Time: stamp, Key: kafkago.NewBytes([]byte("key")), Value: kafkago.NewBytes([]byte(value))})
		}
		answer, err := client.Produce(ctx, &kafkago.ProduceRequest{
			Topic: topic.topic.Name(), Partition: partition, RequiredAcks: kafkago.RequireAll, Records: kafkago.NewRecordReader(records...),
		})
		if err != nil {
			return err
		}
		return answer.Error
	})
}

func (b *testBroker) kcat(t *testing.T, topic *Topic, args ...string) *exec.Cmd {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return exec.CommandContext(ctx, testenv.Need(t, "kcat"), slices.Concat([]string{"-b", b.Addr, "-t", topic.topic.Name()}, args)...)
}

func (b *testBroker) kcatSend(t *testing.T, topic *Topic, text string, args ...string) {
	t.Helper()
	cmd := b.kcat(t, topic, append(args, "-P")...)
	cmd.Stdin = strings.NewReader(text)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("kcat: %v: %s", err, output)
	}
}

func appendTo(t *testing.T, path, text string) {
	t.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(t, err)
	defer file.Close()
	_, err = file.WriteString(text)
	must(t, err)
}

func tempFile(t *testing.T, name, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	appendTo(t, path, text)
	return path
}
