package collector

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/levee/levee/internal/collector/internal/lines"
)

const (
	// batchesPerFile lets one batch wait while another is merged.
	batchesPerFile = 2
	// bytesPerEvent caps a batch, so that its events and their block fit a processor's cache together.
	bytesPerEvent = 384
)

// file reads one input in two goroutines: one decompresses and splits, the other parses.
type file struct {
	input
	opts      Options
	blockSize int

	parsed  chan *Batch // counts lines and bytes of this file alone
	spare   chan *Batch
	running sync.WaitGroup

	// These belong to the parsing goroutine until it is done.
	parser   *Parser
	summary  FileSummary
	warnings []string
	ended    bool
	err      error
}

// block is some whole lines, or the error that ended them.
type block struct {
	text      string
	bytesRead int64
	err       error
}

func newFile(in input, opts Options, blockSize int) (*file, error) {
	parser, err := NewParser(opts)
	return &file{input: in, opts: opts, blockSize: blockSize, parser: parser, summary: FileSummary{Name: in.name}}, err
}

// read parses on the caller's goroutine, so that each finds the events still in its processor's cache.
// It leaves the file's own error in f.err.
func (f *file) read(ctx context.Context, each func(*Batch) error) error {
	defer f.conclude()
	var batch Batch
	return f.eachBlockAhead(ctx, func(b block) error {
		batch.BytesRead = b.bytesRead
		for text := b.text; text != ""; {
			text = f.parse(text, &batch)
			if err := each(&batch); err != nil {
				return err
			}
		}
		return nil
	})
}

// start reads on another goroutine, which fills f.parsed and closes it at the end. Each batch must come back through f.spare.
func (f *file) start(ctx context.Context) {
	parsed, spare := make(chan *Batch, batchesPerFile), make(chan *Batch, batchesPerFile)
	for range batchesPerFile {
		spare <- &Batch{}
	}
	f.parsed, f.spare = parsed, spare
	f.running.Go(func() {
		defer close(parsed)
		// Only the context can fail it, which the merge heeds too.
		_ = f.read(ctx, func(batch *Batch) error {
			select {
			case next := <-spare:
				*next, *batch = *batch, Batch{Events: next.Events, Lines: next.Lines, BytesRead: batch.BytesRead}
				parsed <- next // It has room for every batch.
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
	})
}

// eachBlockAhead passes on the blocks that another goroutine reads, and leaves the file's own error in f.err.
func (f *file) eachBlockAhead(ctx context.Context, each func(block) error) error {
	blocks := make(chan block, 1)
	if f.isRegular() {
		f.running.Go(func() { f.split(ctx, blocks) })
	} else {
		// A read from a pipe cannot be interrupted, so nobody waits for it. It ends when the read returns.
		go f.split(ctx, blocks)
	}
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case b := <-blocks:
			if b.err != nil {
				if f.ended = errors.Is(b.err, io.EOF); !f.ended {
					f.err = b.err
				}
				return ctx.Err()
			}
			if err := each(b); err != nil {
				return err
			}
		}
	}
}

func (f *file) split(ctx context.Context, blocks chan<- block) {
	send := func(b block) bool {
		select {
		case blocks <- b:
			return ctx.Err() == nil
		case <-ctx.Done():
			return false
		}
	}
	if err := f.eachBlock(ctx, f.blockSize, send); err != nil {
		send(block{err: withoutPath(err)})
	}
}

// eachBlock reads the input until yield returns false or there is an error, which is io.EOF at the end.
func (in input) eachBlock(ctx context.Context, size int, yield func(block) bool) error {
	src, err := in.open()
	if err != nil {
		return err
	}
	defer src.Close()
	counted := &countingReader{ctx: ctx, src: src}
	decoded, err := lines.Decode(counted)
	if err != nil {
		return err
	}
	defer decoded.Close()
	reader := lines.NewReader(decoded, size)
	reader.FullBlocks = in.isRegular()
	for {
		text, err := reader.Next()
		if err != nil || !yield(block{text: text, bytesRead: counted.bytes}) {
			return err
		}
	}
}

// parse fills a batch from the start of some lines, and returns the rest.
func (f *file) parse(text string, batch *Batch) (rest string) {
	maxEvents := f.blockSize / bytesPerEvent
	events, numbers := batch.Events[:0], batch.Lines[:0]
	if cap(events) == 0 {
		// Growing by steps would touch three times the memory.
		room := min(strings.Count(text, "\n")*3/2, maxEvents)
		events, numbers = slices.Grow(events, room), slices.Grow(numbers, room)
	}
	for text != "" && len(events) < maxEvents {
		var line string
		var err error
		line, text = lines.Cut(text)
		f.summary.Lines++
		if events, err = f.parser.Parse(line, events); err != nil {
			f.summary.Skip(BadLine{Number: f.summary.Lines}, line, err)
		}
		for len(numbers) < len(events) {
			numbers = append(numbers, f.summary.Lines)
		}
	}
	f.summary.Events += int64(len(events))
	batch.Events, batch.Lines, batch.LinesRead = events, numbers, f.summary.Lines
	return text
}

// countingReader also heeds the context, since an endless line gives no block at which to stop.
type countingReader struct {
	ctx   context.Context
	src   io.Reader
	bytes int64
}

func (c *countingReader) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := c.src.Read(p)
	c.bytes += int64(n)
	return n, err
}
