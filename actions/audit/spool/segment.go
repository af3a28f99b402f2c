package spool

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/levee/levee/schemas"
)

const (
	// A segment takes no more appends once it has segmentBytes, and is deleted once all of it is delivered.
	segmentBytes = 1 << 20
	segmentName  = "%016d.rows"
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

func encode(records []schemas.AuditRecord) (lines [][]byte, err error) {
	for _, record := range records {
		record.Time, record.Expires = writable(record.Time), writable(record.Expires)
		data, err := json.Marshal(&record)
		if err != nil {
			return nil, err
		}
		line := fmt.Appendf(nil, "%s %s\n", checksum(data), data)
		if len(line) > maxLineBytes {
			return nil, fmt.Errorf("record %.40q takes more than %d KiB", record.ID, maxLineBytes>>10)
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

// recover takes over the segments of an earlier run. None is appended to again, so a torn tail harms no later record.
func (s *Spool) recover() error {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return err
	}
	entries, err := os.ReadDir(s.dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		var number uint64
		if _, err := fmt.Sscanf(entry.Name(), "%d", &number); err != nil || entry.Name() != fmt.Sprintf(segmentName, number) {
			continue
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		found := &segment{path: filepath.Join(s.dir, entry.Name()), bytes: info.Size()}
		damaged, err := scan(found.path, func([]byte) error { found.rows++; return nil })
		if err != nil {
			return err
		}
		s.segments, s.lastNumber = append(s.segments, found), number
		s.state.Rows, s.state.Bytes = s.state.Rows+found.rows, s.state.Bytes+found.bytes
		s.state.Damaged += uint64(damaged)
	}
	return syncFolder(filepath.Dir(s.dir))
}

// startSegment makes the file that appends go to. The caller holds writing.
func (s *Spool) startSegment() error {
	s.lastNumber++
	path := filepath.Join(s.dir, fmt.Sprintf(segmentName, s.lastNumber))
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err := syncFolder(s.dir); err != nil {
		return errors.Join(err, file.Close(), os.Remove(path))
	}
	s.file, s.active = file, &segment{path: path}
	s.update(func(*State) { s.segments = append(s.segments, s.active) })
	return nil
}

// seal ends the appends to the active segment. The caller holds writing.
func (s *Spool) seal() {
	if s.file != nil {
		s.file.Close() // Every write has been synced.
		s.file, s.active = nil, nil
	}
}

// write adds to the active segment all of the data, or none. The caller holds writing.
func (s *Spool) write(data []byte) error {
	if s.active != nil && s.active.bytes >= segmentBytes {
		s.seal()
	}
	if s.active == nil {
		if err := s.startSegment(); err != nil {
			return err
		}
	}
	_, err := s.file.WriteAt(data, s.active.bytes)
	if err == nil {
		err = s.file.Sync()
	}
	if err != nil {
		return errors.Join(err, s.file.Truncate(s.active.bytes))
	}
	return nil
}

func syncFolder(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	folder, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
