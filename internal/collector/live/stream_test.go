package live

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/levee/levee/internal/collector"
)

func TestStreamDeliversLinesAsTheyCome(t *testing.T) {
	reader, writer := io.Pipe()
	defer writer.Close()
	source, err := NewStream("stdin", reader, collector.Options{})
	must(t, err)
	r := run(t, source, 10)
	_, err = io.WriteString(writer, line(1)+line(2)[:9])
	must(t, err)
	wantSpan(t, numbers(r.take(t, 1).Events), 1, 1)
	_, err = io.WriteString(writer, line(2)[9:])
	must(t, err)
	wantSpan(t, numbers(r.take(t, 1).Events), 2, 2)
	// Run must return although a Read is pending.
	must(t, r.stop())
}

func TestStreamEnds(t *testing.T) {
	text := line(1) + "\npassword=hunter2\n" + strings.Repeat("x", 2*collector.MaxLineBytes) + "\n" + strings.TrimSpace(line(2))
	source, err := NewStream("stdin", strings.NewReader(text), collector.Options{})
	must(t, err)
	var all Batch
	must(t, source.Run(t.Context(), func(batch Batch) error {
		merge(&all, batch)
		return nil
	}))
	wantSpan(t, numbers(all.Events), 1, 2)
	if all.Source != "stdin" || all.Lines != 4 || all.Skipped != 2 || strings.Contains(all.Problems[0].Sample, "hunter2") {
		t.Errorf("got %+v", all)
	}
	if status := source.Status(); status.Lines != 4 || status.Events != 2 || status.Skipped != 2 || status.Format != "combined" {
		t.Errorf("status %+v", status)
	}

	broken := errors.New("broken")
	source, err = NewStream("stdin", iotest.ErrReader(broken), collector.Options{})
	must(t, err)
	if err := source.Run(t.Context(), func(Batch) error { return nil }); !errors.Is(err, broken) {
		t.Errorf("got %v", err)
	}
}
