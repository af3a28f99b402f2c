package live

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/collector/internal/lines"
)

// Stream reads lines from a pipe such as standard input.
type Stream struct {
	meter
	reader io.Reader
	parser *collector.Parser
}

// NewStream makes a source of a reader, which it never closes. When Run is cancelled, one goroutine stays
// until the reader's pending Read returns.
func NewStream(name string, reader io.Reader, input collector.Options) (*Stream, error) {
	parser, err := collector.NewParser(input)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return &Stream{meter: meter{name: name, now: time.Now}, reader: reader, parser: parser}, nil
}

// block is some whole lines, or the error that follows the last.
type block struct {
	text string
	err  error
}

// Run implements Source. It returns nil at the end of the input.
func (s *Stream) Run(ctx context.Context, deliver func(Batch) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	blocks := make(chan block)
	go s.read(ctx, blocks)
	for {
		var next block
		select {
		case <-ctx.Done():
			return nil
		case next = <-blocks:
		}
		if next.err == io.EOF { //nolint:errorlint // Readers return io.EOF bare.
			return nil
		}
		if next.err != nil {
			s.fail(next.err)
			return fmt.Errorf("%s: %w", s.name, next.err)
		}
		var batch Batch
		if batch.addLines(s.parser, next.text); batch.Lines == 0 {
			continue
		}
		if err := s.send(batch, s.parser.Format(), deliver); err != nil {
			return err
		}
	}
}

func (s *Stream) read(ctx context.Context, blocks chan<- block) {
	pass := func(b block) (more bool) {
		select {
		case <-ctx.Done():
			return false
		case blocks <- b:
			return b.err == nil
		}
	}
	decoded, err := lines.Decode(s.reader)
	if err != nil {
		pass(block{err: err})
		return
	}
	defer decoded.Close()
	reader := lines.NewReader(decoded, readBufferBytes)
	for more := true; more; {
		text, err := reader.Next()
		more = pass(block{text, err})
	}
}
