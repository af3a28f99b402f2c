package oplog

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/levee/levee/internal/atomicfile"
	"github.com/levee/levee/internal/compat"
)

const (
	// File is the log's name in the data folder.
	File         = "operations.log"
	maxLineBytes = 32 << 10
	// recentBytes hold about 3,000 entries.
	recentBytes = 1 << 20
	lockWait    = 5 * time.Second
)

// Append gives the entry its place at the end of a folder's chain, and returns once it is on disk. Any process may call it.
func Append(ctx context.Context, dataDir string, entry Entry) (Entry, error) {
	if err := appendTo(ctx, filepath.Join(dataDir, File), &entry); err != nil {
		return entry, fmt.Errorf("write the operators' log: %w", err)
	}
	return entry, nil
}

func appendTo(ctx context.Context, path string, entry *Entry) error {
	file, err := atomicfile.Open(path, os.O_RDWR|os.O_APPEND)
	if err != nil {
		return err
	}
	defer file.Close()
	ctx, cancel := context.WithTimeout(ctx, lockWait)
	defer cancel()
	// The default would create the file, also behind a link that has taken its place meanwhile.
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, time.Millisecond); err != nil {
		return err
	}
	tail, size, err := readTail(file, 2*maxLineBytes)
	if err != nil {
		return err
	}
	if err := compat.OperatorsLog.Check(versionIn(tail)); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	var line []byte
	if open := tail[bytes.LastIndexByte(tail, '\n')+1:]; json.Valid(open) {
		line = []byte{'\n'}
	} else if err := file.Truncate(size - int64(len(open))); err != nil { // A crash tore that line before anyone was told of it.
		return err
	}
	entry.Chain, entry.Number = strings.ToLower(rand.Text()[:8]), 1
	if earlier := parseAll(tail); len(earlier) > 0 {
		last := earlier[len(earlier)-1]
		entry.Chain, entry.Number, entry.Previous = last.Chain, last.Number+1, last.Hash
	}
	entry.Hash = entry.sum()
	encoded, err := json.Marshal(entry)
	if err != nil {
		return err
	}
	if _, err := file.Write(slices.Concat(line, encoded, []byte{'\n'})); err != nil {
		return err
	}
	return file.Sync()
}

func readTail(file *os.File, limit int64) (tail []byte, size int64, err error) {
	info, err := file.Stat()
	if err != nil {
		return nil, 0, err
	}
	start := max(info.Size()-limit, 0)
	tail, err = io.ReadAll(io.NewSectionReader(file, start, info.Size()-start))
	return tail, info.Size(), err
}

// Version gives the highest among the last entries of a log, or 0.
func Version(path string) int {
	file, err := os.Open(path)
	if err != nil {
		return 0
	}
	defer file.Close()
	tail, _, _ := readTail(file, 2*maxLineBytes) // What was not read has no version.
	return versionIn(tail)
}

func versionIn(lines []byte) (version int) {
	for line := range bytes.Lines(lines) {
		version = max(version, compat.JSONVersion(line))
	}
	return version
}

func parse(line []byte) (entry Entry, ok bool) {
	err := json.Unmarshal(bytes.TrimPrefix(line, []byte("\ufeff")), &entry)
	return entry, err == nil && entry.Hash != ""
}

func parseAll(lines []byte) (entries []Entry) {
	for line := range bytes.Lines(lines) {
		if entry, ok := parse(line); ok {
			entries = append(entries, entry)
		}
	}
	return entries
}

// Recent gives a folder's latest few thousand entries, oldest first and unchecked.
func Recent(dataDir string) ([]Entry, error) {
	file, err := os.Open(filepath.Join(dataDir, File))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	tail, _, err := readTail(file, recentBytes)
	return parseAll(tail), err
}
