package collector

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// heldAtTheEnd gives how much the heap has grown by the last batch, when copies of a text are merged.
func heldAtTheEnd(t *testing.T, copies int, text string) (held int64) {
	t.Helper()
	folder := t.TempDir()
	for i := range copies {
		if err := os.WriteFile(filepath.Join(folder, fmt.Sprint(i)), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	live := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before := live()
	_, err := ReadFiles(t.Context(), []string{filepath.Join(folder, "*")}, nil, Options{}, func(*Batch) error {
		held = live() - before
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return held
}

func TestAFileThatHasBeenReadKeepsNoBuffers(t *testing.T) {
	const files = 200
	line := `{"time":"2026-03-14T09:26:53Z","remote_addr":"192.0.2.10","request":"GET \/ HTTP\/1.1","status":200}` + "\n"
	if held := heldAtTheEnd(t, files, line); held > files*(16<<10) {
		t.Errorf("%d KiB are held for each file", held/files>>10)
	}
}

// An event pins the block that it came from, and a receiver may hold many batches.
func TestAMergedBatchOfRareEventsSpansFewBlocks(t *testing.T) {
	const line, events = `192.0.2.10 - - [14/Mar/2026:09:26:53 +0000] "GET / HTTP/1.1" 200 5` + "\n", 4 * mergedBatches
	name := filepath.Join(t.TempDir(), "rare.log")
	text := strings.Repeat(line+strings.Repeat("x", blockSize(2))+"\n", events)
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	total := 0
	_, err := ReadFiles(t.Context(), []string{name, "-"}, strings.NewReader(line), Options{}, func(b *Batch) error {
		if total += len(b.Events); len(b.Events) > mergedBatches+lookahead {
			t.Errorf("a batch has events of %d blocks", len(b.Events))
		}
		return nil
	})
	if err != nil || total != events+1 {
		t.Errorf("got %d events, %v, want %d", total, err, events+1)
	}
}
