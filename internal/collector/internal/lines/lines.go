// Package lines splits a byte stream into lines, with bounded memory, one allocation a block and no copy.
package lines

import (
	"bytes"
	"io"
	"strings"
	"unsafe"
)

// Max is the length of the longest line that levee reads, without its ending.
const Max = 256 << 10

// stubBytes is how much of a longer line is kept: enough to exceed Max once a CR or a BOM is trimmed.
const stubBytes = Max + 8

// Reader hands out blocks of whole lines.
//
// A line over Max is cut to a stub that is still over Max, so a parser refuses it and line numbers hold.
// NULs before a line, which copy-and-truncate rotation leaves, are dropped. A lone CR ends a line only in
// a stream that begins that way: elsewhere it may come from a client, who must not be able to start a line.
type Reader struct {
	// FullBlocks waits until a block is full, which suits a source that never keeps its reader waiting.
	FullBlocks bool

	src       io.Reader
	buf       []byte // the unfinished line, then free space
	blockSize int
	err       error
	endings   endings
	afterCR   bool
}

type endings uint8

const (
	undecided endings = iota
	lineFeeds
	carriageReturns
)

// NewReader reads src about blockSize bytes at a time.
func NewReader(src io.Reader, blockSize int) *Reader {
	return &Reader{src: src, blockSize: blockSize}
}

// Next returns the whole lines that have arrived, as soon as there is one. Take them apart with Cut.
// At io.EOF an unfinished last line is delivered first. After any other error it is dropped.
func (r *Reader) Next() (string, error) {
	for r.err == nil {
		start := r.read()
		if i := bytes.LastIndexByte(r.buf[start:], '\n'); i >= 0 {
			return r.take(start + i + 1), nil
		}
	}
	if r.dropPadding(); r.err != io.EOF || len(r.buf) == 0 { //nolint:errorlint // io.Reader returns io.EOF bare.
		return "", r.err
	}
	return r.take(len(r.buf)), nil
}

// take gives away the start of the buffer, which is never written again.
func (r *Reader) take(n int) string {
	block := unsafe.String(&r.buf[0], n)
	r.buf = r.buf[n:]
	return block
}

// read appends to the unfinished line, and returns the offset from which a line feed may be found.
func (r *Reader) read() int {
	r.dropPadding()
	start := min(len(r.buf), stubBytes)
	if cap(r.buf)-start <= r.blockSize/2 {
		r.buf = append(make([]byte, 0, min(2*start, stubBytes)+r.blockSize), r.buf[:start]...)
	}
	r.buf = r.buf[:start]
	for end, more := min(start+r.blockSize, cap(r.buf)), true; more; {
		var n int
		n, r.err = r.src.Read(r.buf[len(r.buf):end])
		r.buf = r.buf[:len(r.buf)+n]
		more = r.FullBlocks && r.endings != undecided && r.err == nil && len(r.buf) < end
	}

	if r.endings == undecided {
		if r.endings = r.decideEndings(start); r.endings == carriageReturns {
			start = 0
		}
	}
	if r.endings == carriageReturns {
		r.translateCR(start)
	}
	return start
}

func (r *Reader) dropPadding() {
	if len(r.buf) > 0 && r.buf[0] == 0 {
		r.buf = r.buf[:copy(r.buf, bytes.TrimLeft(r.buf, "\x00"))]
	}
}

func (r *Reader) decideEndings(start int) endings {
	fresh := r.buf[max(start-1, 0):]
	switch {
	case bytes.IndexByte(fresh, '\n') >= 0:
		return lineFeeds
	case bytes.IndexByte(bytes.TrimRight(fresh, "\r"), '\r') >= 0:
		return carriageReturns
	}
	return undecided
}

// translateCR turns CR and CRLF into LF from start on.
func (r *Reader) translateCR(start int) {
	out := r.buf[:start]
	for _, c := range r.buf[start:] {
		switch {
		case c == '\r':
			out = append(out, '\n')
		case c != '\n' || !r.afterCR:
			out = append(out, c)
		}
		r.afterCR = c == '\r'
	}
	r.buf = out
}

// Cut takes the first line off a block. The line keeps any CR, which parsers trim.
func Cut(block string) (line, rest string) {
	line, rest, _ = strings.Cut(block, "\n")
	return line, rest
}
