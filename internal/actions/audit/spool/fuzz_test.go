package spool

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/levee/levee/schemas"
)

// FuzzSegment wants damage to cost only the lines that it touches.
func FuzzSegment(f *testing.F) {
	lines, err := encode(numbered(0, 2))
	if err != nil {
		f.Fatal(err)
	}
	f.Add(lines[0][:50], lines[0][9:])
	f.Add([]byte("00000000 \n\n"), []byte("null"))
	path := filepath.Join(f.TempDir(), "segment")
	f.Fuzz(func(t *testing.T, damage, row []byte) {
		row, _, _ = bytes.Cut(row, []byte("\n"))
		check(t, os.WriteFile(path, fmt.Appendf(nil, "%s%s\n%s %s\n%s", lines[0], damage, checksum(row), row, lines[1]), 0o600))
		var sound [][]byte
		_, err := scan(path, func(data []byte) error {
			sound = append(sound, bytes.Clone(data))
			return nil
		})
		check(t, err)
		read := decode[schemas.AuditRecord](sound)
		if want := numbered(0, 2); len(read) < 2 || read[0].ID != want[0].ID || read[len(read)-1].ID != want[1].ID {
			t.Errorf("got %+v", read)
		}
	})
}
