package collector

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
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
		f, err := newFile(in, opts, blockSize(1))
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
		if err := f.eachBlockAhead(ctx, func(b block) error { return each(f.name, b.text) }); err != nil {
			return err
		}
		if f.err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", f.name, f.err))
		}
	}
	return errors.Join(failures...)
}
