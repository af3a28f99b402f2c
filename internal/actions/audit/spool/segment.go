package spool

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/levee/levee/internal/atomicfile"
	"github.com/levee/levee/internal/compat"
)

const (
	// A segment takes no more appends once it has segmentBytes, and is deleted once all of it is delivered.
	segmentBytes = 1 << 20
	// maxLineBytes is several times the largest record that [audit.Keys.Record] makes.
	maxLineBytes = 128 << 10
)

// segment is a file with one record a line: a checksum, a space and JSON. Damage costs only the lines that it touches.
type segment struct {
	path  string
	rows  int
	bytes int64
}

func checksum(data []byte) []byte { return fmt.Appendf(nil, "%08x", crc32.ChecksumIEEE(data)) }

func encode[T any](items []T) (lines [][]byte, err error) {
	for i := range items {
		data, err := json.Marshal(&items[i])
		if err != nil {
			return nil, err
		}
		line := fmt.Appendf(nil, "%s %s\n", checksum(data), data)
		if len(line) > maxLineBytes {
			return nil, fmt.Errorf("the row that begins %.60q takes more than %d KiB", data, maxLineBytes>>10)
		}
		lines = append(lines, line)
	}
	return lines, nil
}

// writable gives the nearest time whose year has the four digits that JSON allows.
func writable(t time.Time) time.Time {
	switch t = t.UTC(); {
	case t.Year() < 0:
		return time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC)
	case t.Year() > 9999:
		return time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC)
	}
	return t
}

// scan passes the JSON of each sound line to visit, and counts the others.
func scan(path string, visit func(data []byte) error) (damaged int, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	reader := bufio.NewReaderSize(file, maxLineBytes)
	for {
		line, err := reader.ReadSlice('\n')
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
			return damaged, err
		}
		if len(line) == 0 {
			return damaged, nil
		}
		sum, data, _ := bytes.Cut(bytes.TrimSuffix(line, []byte("\n")), []byte(" "))
		if !bytes.Equal(sum, checksum(data)) {
			damaged++
		} else if err := visit(data); err != nil {
			return damaged, err
		}
	}
}

// Version gives that of a segment's file, or 0 for any other.
func Version(path string) (version int) {
	_, _ = fmt.Sscanf(filepath.Base(path), "%d.v%d", new(uint64), &version) // It stays 0.
	return version
}

// recover takes over the segments of an earlier run. None is appended to again, so a torn tail harms no later record.
func (q *queue) recover() error {
	if err := os.MkdirAll(q.dir, 0o700); err != nil {
		return err
	}
	// A crash may have left it, and no later erasure would look into it.
	if err := os.Remove(q.draftPath()); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	entries, err := os.ReadDir(q.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := compat.Spool.Check(Version(entry.Name())); err != nil {
			return fmt.Errorf("%s: %w", filepath.Join(q.dir, entry.Name()), err)
		}
		var number uint64
		if _, err := fmt.Sscanf(entry.Name(), "%d", &number); err != nil || entry.Name() != fmt.Sprintf(q.name, number) {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		found := &segment{path: filepath.Join(q.dir, entry.Name()), bytes: info.Size()}
		damaged, err := scan(found.path, func([]byte) error { found.rows++; return nil })
		if err != nil {
			return err
		}
		q.segments, q.lastNumber = append(q.segments, found), number
		q.state.Rows, q.state.Bytes = q.state.Rows+found.rows, q.state.Bytes+found.bytes
		q.state.Damaged += uint64(damaged)
	}
	return atomicfile.SyncFolder(filepath.Dir(q.dir))
}

// startSegment makes the file that appends go to. The caller holds writing.
func (q *queue) startSegment() error {
	q.lastNumber++
	path := filepath.Join(q.dir, fmt.Sprintf(q.name, q.lastNumber))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := atomicfile.SyncFolder(q.dir); err != nil {
		return errors.Join(err, file.Close(), os.Remove(path))
	}
	q.file, q.active = file, &segment{path: path}
	q.update(func(*State) { q.segments = append(q.segments, q.active) })
	return nil
}

// seal ends the appends to the active segment. The caller holds writing.
func (q *queue) seal() {
	if q.file != nil {
		q.file.Close() // Every write has been synced.
		q.file, q.active = nil, nil
	}
}

// write adds to the active segment all of the data, or none. The caller holds writing.
func (q *queue) write(data []byte) error {
	if q.active != nil && q.active.bytes >= segmentBytes {
		q.seal()
	}
	if q.active == nil {
		if err := q.startSegment(); err != nil {
			return err
		}
	}
	_, err := q.file.WriteAt(data, q.active.bytes)
	if err == nil {
		err = q.file.Sync()
	}
	if err != nil {
		return errors.Join(err, q.file.Truncate(q.active.bytes))
	}
	return nil
}
