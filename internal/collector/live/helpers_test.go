package live

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/levee/levee/schemas"
)

// patience only bounds a failing test. No passing test waits for it.
const patience = 30 * time.Second

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// line is an access line whose path is its number.
func line(n int) string {
	return fmt.Sprintf("203.0.113.7 - - [14/Mar/2026:09:26:53 +0000] \"GET /%d HTTP/1.1\" 404 12 \"-\" \"curl/8\"\n", n)
}

// span is the lines from first to last, both included.
func span(first, last int) string {
	var text strings.Builder
	for n := first; n <= last; n++ {
		text.WriteString(line(n))
	}
	return text.String()
}

func numbers(events []schemas.Event) []int {
	found := make([]int, len(events))
	for i, event := range events {
		found[i], _ = strconv.Atoi(strings.TrimPrefix(event.Path, "/"))
	}
	return found
}

func wantSpan(t *testing.T, got []int, first, last int) {
	t.Helper()
	var want []int
	for n := first; n <= last; n++ {
		want = append(want, n)
	}
	if !slices.Equal(got, want) {
		same := 0
		for same < min(len(got), len(want)) && got[same] == want[same] {
			same++
		}
		t.Fatalf("got %d lines, want %d to %d once each; after %d right ones: %v", len(got), first, last, same, got[same:min(len(got), same+20)])
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func appendTo(tb testing.TB, path, text string) {
	tb.Helper()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	must(tb, err)
	_, err = file.WriteString(text)
	must(tb, err)
	must(tb, file.Close())
}

// running is a source whose batches wait in a channel.
type running struct {
	batches chan Batch
	stop    func() error
}

// run starts a source. With a capacity of 0, deliver blocks until the test takes the batch.
func run(t *testing.T, source Source, capacity int) running {
	t.Helper()
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	batches, done := make(chan Batch, capacity), make(chan error, 1)
	go func() {
		done <- source.Run(ctx, func(batch Batch) error {
			select {
			case batches <- batch:
			case <-ctx.Done():
			}
			return nil
		})
	}()
	stop := sync.OnceValue(func() error {
		cancel()
		return <-done
	})
	t.Cleanup(func() { must(t, stop()) })
	return running{batches, stop}
}

// take merges batches until they hold the given number of lines.
func (r running) take(t *testing.T, lines int) (all Batch) {
	t.Helper()
	for all.Lines < lines {
		select {
		case batch := <-r.batches:
			merge(&all, batch)
		case <-time.After(patience):
			t.Fatalf("only %d of %d lines came", all.Lines, lines)
		}
	}
	return all
}

func merge(all *Batch, batch Batch) {
	all.Source = batch.Source
	all.Events = append(all.Events, batch.Events...)
	all.Problems = append(all.Problems, batch.Problems...)
	all.Lines += batch.Lines
	all.Skipped += batch.Skipped
}

// eventually waits for what another process or a socket does, and for which there is no channel.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	ticker, deadline := time.NewTicker(2*time.Millisecond), time.After(patience)
	defer ticker.Stop()
	for !holds() {
		select {
		case <-ticker.C:
		case <-deadline:
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want %q", err, want)
	}
}

func cancelled(t *testing.T) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	return ctx
}
