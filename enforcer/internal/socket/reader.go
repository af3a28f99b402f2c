// Package socket stands between a WebSocket's two ends. It reads the client's frames as whole messages, finds their
// types, and slips frames of its own between the origin's.
package socket

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/gobwas/ws"
)

// Ending is a reason to close a socket.
type Ending struct {
	Code ws.StatusCode
	// Reason is a fixed word, for the close frame and for metrics.
	Reason string
}

func (e *Ending) Error() string { return "levee closed the WebSocket: " + e.Reason }

// What a [Reader] ends with.
var (
	ErrProtocol   = &Ending{ws.StatusProtocolError, "protocol"}
	ErrNotUTF8    = &Ending{ws.StatusInvalidFramePayloadData, "not_utf8"}
	ErrTooBig     = &Ending{ws.StatusMessageTooBig, "too_big"}
	ErrFrameFlood = &Ending{ws.StatusPolicyViolation, "frame_flood"}
)

const (
	// A message may have freeFragments, and one more for each bytesPerFragment.
	freeFragments, bytesPerFragment = 64, 16
	controlBurst, controlsPerSecond = 100, 20
	// bufferBytes is also the most that an idle socket keeps of its last message.
	bufferBytes = 2 << 10
)

// Message is a whole message, or a control frame. Its payload is unmasked, and valid until the next is read.
type Message struct {
	Op      ws.OpCode
	Payload []byte
	mask    [4]byte
}

// Frame gives the message as one frame from a client.
func (m *Message) Frame() []byte { return m.fragment(true) }

func (m *Message) fragment(last bool) []byte {
	frame := encode(ws.Header{Fin: last, OpCode: m.Op, Masked: true, Mask: m.mask}, m.Payload)
	ws.Cipher(frame[len(frame)-len(m.Payload):], m.mask, 0)
	return frame
}

func encode(header ws.Header, payload []byte) []byte {
	header.Length = int64(len(payload))
	frame := bytes.NewBuffer(make([]byte, 0, ws.MaxHeaderSize+len(payload)))
	_ = ws.WriteHeader(frame, header) // A buffer takes everything.
	frame.Write(payload)
	return frame.Bytes()
}

// headerSize is told by a header's second byte.
func headerSize(second byte) int {
	size := 2 + 4*int(second>>7)
	switch second & 0x7f {
	case 126:
		size += 2
	case 127:
		size += 8
	}
	return size
}

// Reader gathers a client's frames into messages. After an error of its source, such as a timeout, it can go on.
type Reader struct {
	from *bufio.Reader
	now  func() time.Time
	// begun is when the unfinished message or frame began, in Unix nanoseconds, or 0. heard is when the latest frame did.
	begun, heard atomic.Int64
	controls     Budget

	message   Message
	fragments int
	// frame is the data frame being read, of whose payload so much is missing.
	frame   ws.Header
	missing int
	inFrame bool
}

// NewReader reads frames that use no extension.
func NewReader(from io.Reader, now func() time.Time) *Reader {
	r := &Reader{from: bufio.NewReaderSize(from, bufferBytes), now: now, controls: Budget{Burst: controlBurst, PerSecond: controlsPerSecond}}
	r.heard.Store(now().UnixNano())
	return r
}

// Silent tells for how long no frame has begun. It may be called from any goroutine.
func (r *Reader) Silent(now time.Time) time.Duration { return now.Sub(time.Unix(0, r.heard.Load())) }

// Unfinished tells for how long a message has been on its way. It may be called from any goroutine.
func (r *Reader) Unfinished(now time.Time) time.Duration {
	if begun := r.begun.Load(); begun != 0 {
		return now.Sub(time.Unix(0, begun))
	}
	return 0
}

// Next gives the next message or control frame. After an [*Ending], only [Reader.Rest] may be called.
func (r *Reader) Next(maxBytes int) (Message, error) {
	if r.fragments == 0 {
		if r.message.Payload = r.message.Payload[:0]; cap(r.message.Payload) > bufferBytes {
			r.message.Payload = nil
		}
	}
	for {
		if !r.inFrame {
			header, size, err := r.peekHeader()
			if err != nil {
				return Message{}, err
			}
			if header.OpCode.IsControl() {
				return r.control(header, size)
			}
			if err := r.beginFrame(header, size, maxBytes); err != nil {
				return Message{}, err
			}
		}
		if err := r.finishFrame(); err != nil {
			return Message{}, err
		}
		if !r.frame.Fin {
			continue
		}
		if r.message.Op == ws.OpText && !utf8.Valid(r.message.Payload) {
			return Message{}, ErrNotUTF8
		}
		r.fragments = 0
		r.begun.Store(0)
		return r.message, nil
	}
}

func (r *Reader) peekHeader() (header ws.Header, size int, err error) {
	if _, err = r.from.Peek(1); err != nil {
		return header, 0, err
	}
	now := r.now().UnixNano()
	r.heard.Store(now)
	r.begun.CompareAndSwap(0, now)
	raw, err := r.from.Peek(2)
	if err == nil {
		raw, err = r.from.Peek(headerSize(raw[1]))
	}
	if err != nil {
		return header, 0, err
	}
	state := ws.StateServerSide
	if r.fragments > 0 {
		state |= ws.StateFragmented
	}
	if header, err = ws.ReadHeader(bytes.NewReader(raw)); errors.Join(err, ws.CheckHeader(header, state)) != nil {
		return header, 0, ErrProtocol
	}
	return header, len(raw), nil
}

func (r *Reader) control(header ws.Header, size int) (Message, error) {
	raw, err := r.from.Peek(size + int(header.Length))
	if err != nil {
		return Message{}, err
	}
	if !r.controls.Spend(r.now(), 1) {
		return Message{}, ErrFrameFlood
	}
	m := Message{Op: header.OpCode, Payload: bytes.Clone(raw[size:]), mask: header.Mask}
	ws.Cipher(m.Payload, m.mask, 0)
	if r.skip(len(raw)); r.fragments == 0 {
		r.begun.Store(0)
	}
	return m, nil
}

func (r *Reader) beginFrame(header ws.Header, size, maxBytes int) error {
	held := len(r.message.Payload)
	switch {
	case header.Length > int64(maxBytes-held):
		return ErrTooBig
	case r.fragments >= freeFragments+held/bytesPerFragment:
		return ErrFrameFlood
	case r.fragments == 0:
		r.message.Op, r.message.mask = header.OpCode, header.Mask
	}
	r.skip(size)
	r.fragments++
	r.frame, r.missing, r.inFrame = header, int(header.Length), true
	return nil
}

// finishFrame takes memory as the bytes come, and not as the header promises them.
func (r *Reader) finishFrame() error {
	for r.missing > 0 {
		held := len(r.message.Payload)
		payload := slices.Grow(r.message.Payload, min(r.missing, bufferBytes))
		n, err := r.from.Read(payload[held:min(cap(payload), held+r.missing)])
		ws.Cipher(payload[held:held+n], r.frame.Mask, int(r.frame.Length)-r.missing)
		if r.message.Payload, r.missing = payload[:held+n], r.missing-n; err != nil && r.missing > 0 {
			return err
		}
	}
	r.inFrame = false
	return nil
}

func (r *Reader) skip(peeked int) { _, _ = r.from.Discard(peeked) }

// Rest gives the stream from the first byte that [Reader.Next] has not given out, unexamined.
// Call it after a message or an [*Ending].
func (r *Reader) Rest() io.Reader {
	r.begun.Store(0)
	if r.fragments == 0 {
		return r.from
	}
	held := r.message.fragment(r.frame.Fin)
	r.message.Payload = nil
	return io.MultiReader(bytes.NewReader(held), r.from)
}
