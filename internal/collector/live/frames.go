package live

import (
	"bufio"
	"errors"
	"io"

	"github.com/levee/levee/internal/collector"
)

const (
	readBufferBytes = 64 << 10
	// sampleBytes is how much of an over-long line is kept, to show what it was.
	sampleBytes = 256
	// maxLengthDigits keeps a frame's length within an int on every platform.
	maxLengthDigits = 9
)

var errCutShort = errors.New("the input ended in the middle of a line")

// frame is one line or syslog message. With a problem it holds only the start.
type frame struct {
	text    string
	problem error
}

func (b *Batch) addFrame(parser *collector.Parser, f frame) {
	if f.problem != nil {
		b.skip(f.problem, f.text)
		return
	}
	b.add(parser, f.text)
}

// readLine reads up to a line feed, or the end of the input. The frame counts even when there is an error.
func readLine(r *bufio.Reader) (frame, error) {
	var line []byte
	var problem error
	for {
		piece, err := r.ReadSlice('\n')
		if err == nil && line == nil {
			return frame{text: string(piece)}, nil
		}
		if problem == nil {
			line = append(line, piece...)
			if len(line) > collector.MaxLineBytes+len("\r\n") {
				line, problem = line[:sampleBytes], collector.ErrTooLong
			}
		}
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if err != nil && !errors.Is(err, io.EOF) && problem == nil && len(line) > 0 {
			problem = errCutShort
		}
		return frame{string(line), problem}, err
	}
}

// readSyslogFrame reads a message in either framing of RFC 6587: "LENGTH <PRI>…", or up to a line feed.
func readSyslogFrame(r *bufio.Reader) (frame, error) {
	length, prefix, err := peekLength(r)
	if err != nil && !errors.Is(err, io.EOF) {
		return frame{}, err
	}
	if length == 0 {
		return readLine(r)
	}
	_, _ = r.Discard(prefix) // These bytes are in the buffer.
	keep, problem := length, error(nil)
	if length > collector.MaxLineBytes+len("\r\n") {
		keep, problem = sampleBytes, collector.ErrTooLong
	}
	text := make([]byte, keep)
	n, err := io.ReadFull(r, text)
	if err == nil {
		_, err = r.Discard(length - keep)
	} else if problem == nil {
		problem = errCutShort
	}
	return frame{string(text[:n]), problem}, err
}

// peekLength finds the length of an octet-counted frame, or 0. It asks for the "<" as well, because a bare log
// line may start with digits too. It looks at one byte at a time so as never to wait beyond the end of a line.
func peekLength(r *bufio.Reader) (length, prefix int, err error) {
	for i := 0; i <= maxLengthDigits; i++ {
		start, err := r.Peek(i + 1)
		if err != nil {
			return 0, 0, err
		}
		switch c := start[i]; {
		case c >= '0' && c <= '9' && i < maxLengthDigits:
			length = length*10 + int(c-'0')
		case c == ' ' && length > 0:
			if start, err = r.Peek(i + 2); err != nil || start[i+1] != '<' {
				return 0, 0, err
			}
			return length, i + 1, nil
		default:
			return 0, 0, nil
		}
	}
	return 0, 0, nil
}
