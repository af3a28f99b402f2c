package collector

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/levee/levee/schemas"
)

// Batch is a run of events. It is valid only during the call that receives it, but its strings stay valid.
// The receiver may keep Events and Lines, if it leaves other slices in their place for the reader to fill.
type Batch struct {
	// Events may be empty, when only LinesRead has moved.
	Events []schemas.Event
	// Lines holds the line of each event in its own file, counted from 1.
	Lines []int64
	// LinesRead counts the lines consumed so far in all files, with or without an event.
	LinesRead int64
	// BytesRead and BytesTotal measure progress in bytes as stored. The total is 0 if it is unknown.
	BytesRead, BytesTotal int64
}

// ReadFiles reads the files that the patterns name, "-" being stdin, and passes their events to each.
// Every file keeps its own order, and several are merged by time.
//
// A pattern that names nothing readable fails the call before any event. A file that is damaged, or of which
// nothing parses, fails it after the other files' events. An error from each stops the reading and is
// returned. The Summary is filled in all cases but the first.
func ReadFiles(ctx context.Context, patterns []string, stdin io.Reader, opts Options, each func(*Batch) error) (Summary, error) {
	if _, err := NewParser(opts); err != nil {
		return Summary{}, err
	}
	inputs, err := expand(patterns, stdin)
	if err != nil {
		return Summary{}, err
	}
	files := make([]*file, len(inputs))
	for i, in := range inputs {
		if files[i], err = newFile(in, opts, blockSize(len(inputs))); err != nil {
			return Summary{}, err
		}
	}

	reading, stop := context.WithCancel(ctx)
	defer stop()
	total := totalBytes(inputs)
	deliver := func(b *Batch) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		b.BytesTotal = total
		if total > 0 {
			b.BytesTotal = max(total, b.BytesRead) // A live file grows.
		}
		return each(b)
	}
	if len(files) == 1 {
		err = files[0].read(reading, deliver)
	} else {
		err = merge(reading, files, deliver)
	}
	stop()

	var summary Summary
	var failures []error
	for _, f := range files {
		f.running.Wait()
		failures = append(failures, summary.add(f))
	}
	if err == nil {
		err = ctx.Err()
	}
	if err == nil {
		err = errors.Join(failures...)
	}
	return summary, err
}

// blockSize shares a fixed amount of memory among the files, which may all be open at once.
func blockSize(files int) int {
	return min(max((2<<20)/files, 8<<10), 128<<10)
}

// input is a file to read. For stdin, info is nil.
type input struct {
	name  string
	info  fs.FileInfo
	stdin io.Reader
}

func (in input) isRegular() bool { return in.info != nil && in.info.Mode().IsRegular() }

func (in input) open() (io.ReadCloser, error) {
	if in.info == nil {
		return io.NopCloser(in.stdin), nil
	}
	f, err := os.Open(in.name)
	return f, withoutPath(err)
}

// withoutPath drops the operation and the path from an error, because the caller names the file.
func withoutPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

func totalBytes(inputs []input) (total int64) {
	for _, in := range inputs {
		if !in.isRegular() {
			return 0
		}
		total += in.info.Size()
	}
	return total
}

// expand resolves the patterns, and keeps one name for each file.
func expand(patterns []string, stdin io.Reader) ([]input, error) {
	if len(patterns) == 0 {
		return nil, errors.New(`no file to read: name one, or "-" for standard input`)
	}
	var inputs []input
	var failures []error
	for _, pattern := range patterns {
		matches, err := match(pattern, stdin)
		failures = append(failures, err)
		for _, in := range matches {
			if !slices.ContainsFunc(inputs, func(other input) bool {
				return in.info == nil && other.info == nil || os.SameFile(in.info, other.info)
			}) {
				inputs = append(inputs, in)
			}
		}
	}
	return inputs, errors.Join(failures...)
}

func match(pattern string, stdin io.Reader) ([]input, error) {
	if pattern == "-" {
		if stdin == nil {
			return nil, errors.New("there is no standard input to read")
		}
		return []input{{name: "stdin", stdin: stdin}}, nil
	}
	// A name that exists is taken as it is, even with brackets in it.
	info, err := os.Stat(pattern)
	switch {
	case err == nil && info.IsDir():
		return nil, fmt.Errorf("%s is a directory: name the files in it, as in %s", pattern, filepath.Join(pattern, "*.log*"))
	case err == nil:
		return []input{{name: pattern, info: info}}, nil
	case !strings.ContainsAny(pattern, "*?["):
		return nil, fmt.Errorf("%s: %w", pattern, withoutPath(err))
	}
	names, err := filepath.Glob(pattern)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", pattern, err)
	}
	var inputs []input
	for _, name := range names {
		info, err := os.Stat(name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, withoutPath(err))
		}
		if !info.IsDir() {
			inputs = append(inputs, input{name: name, info: info})
		}
	}
	if len(inputs) == 0 {
		return nil, fmt.Errorf("%s matches no file: %w", pattern, fs.ErrNotExist)
	}
	return inputs, nil
}
