package oplog

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"
)

// FuzzVerify wants a log that passes with a known head to say what was written.
func FuzzVerify(f *testing.F) {
	var written []Entry
	var file []byte
	for last := (Entry{}); last.Number < 2; written = append(written, last) {
		entry := New(time.Unix(1_800_000_000, 0), ann, "ban", "for 1h")
		entry.Chain, entry.Number, entry.Previous = "a", last.Number+1, last.Hash
		entry.Hash = entry.sum()
		line, err := json.Marshal(entry)
		if err != nil {
			f.Fatal(err)
		}
		file, last = append(append(file, line...), '\n'), entry
	}
	f.Add(file)
	f.Add(slices.Concat([]byte("\ufeff"), file, file[:40]))
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		check(t, os.WriteFile(filepath.Join(dir, File), data, 0o600))
		report, err := Verify(dir, nil, written[1].Hash)
		check(t, err)
		read, err := Recent(dir)
		check(t, err)
		same := func(a, b Entry) bool { return a.sum() == b.sum() && a.Detail == b.Detail && a.Operator == b.Operator }
		if report.Intact != (len(report.Problems) == 0) || report.Intact && (len(read) < 2 || !slices.EqualFunc(read[:2], written, same)) {
			t.Errorf("%+v for %+v", report, read)
		}
	})
}
