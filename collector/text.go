package collector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/levee/levee/collector/internal/format"
)

// ReadText passes the files that the patterns name to each in blocks of whole lines, decoded but not parsed.
// It takes one file after another, the one that begins earliest first. A line over MaxLineBytes may be cut, but
// stays over it. Errors are as for ReadFiles.
func ReadText(ctx context.Context, patterns []string, stdin io.Reader, opts Options, each func(name, text string) error) error {
	inputs, err := expand(patterns, stdin)
	if err != nil {
		return err
	}
	files := make([]*cursor, len(inputs))
	for i, in := range inputs {
		f, err := newFile(in, format.Options(opts), blockSize(1))
		if err != nil {
			return err
		}
		files[i] = &cursor{file: f, key: f.startKey(ctx)}
	}
	slices.SortStableFunc(files, func(a, b *cursor) int { return cmp.Compare(a.key, b.key) })

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var failures []error
	for _, f := range files {
		if err := f.eachText(ctx, each); err != nil {
			return err
		}
		if f.err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", f.name, f.err))
		}
	}
	return errors.Join(failures...)
}

// eachText leaves the file's own error in f.err.
func (f *file) eachText(ctx context.Context, each func(name, text string) error) error {
	blocks := make(chan block, 1)
	// A read from a pipe cannot be interrupted, so nobody waits for it.
	go f.split(ctx, blocks)
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case b := <-blocks:
			if b.err != nil {
				if !errors.Is(b.err, io.EOF) {
					f.err = b.err
				}
				return ctx.Err()
			}
			if err := each(f.name, b.text); err != nil {
				return err
			}
		}
	}
}
