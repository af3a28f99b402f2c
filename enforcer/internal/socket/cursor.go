package socket

import (
	"bytes"

	"github.com/gobwas/ws"
)

// Stage is how far the origin has got with its answer.
type Stage uint8

const (
	// Handshake is before the end of the answer's header.
	Handshake Stage = iota
	// Frames is after it.
	Frames
	// Opaque takes no frame from the gate: it is no WebSocket, or the origin has said goodbye.
	Opaque
)

// cursor follows what the origin writes, to know where a frame may be put in.
type cursor struct {
	stage Stage
	// start holds the start of the status line, and later of a frame's header.
	start [ws.MaxHeaderSize]byte
	held  int
	// lineBytes is the length so far of a line of the handshake.
	lineBytes int
	// missing is the rest of a frame's payload.
	missing    int64
	fragmented bool
}

func (c *cursor) betweenFrames() bool { return c.stage == Frames && c.held == 0 && c.missing == 0 }

func (c *cursor) betweenMessages() bool { return c.betweenFrames() && !c.fragmented }

func (c *cursor) advance(p []byte) {
	for len(p) > 0 {
		p = p[c.step(p):]
	}
}

// step takes bytes up to the end of the handshake or of a frame, and tells how many.
func (c *cursor) step(p []byte) (n int) {
	if c.stage == Handshake {
		return c.stepHandshake(p)
	}
	for c.stage == Frames && c.missing == 0 && n < len(p) {
		c.start[c.held] = p[n]
		if c.held, n = c.held+1, n+1; c.held >= 2 && c.held == headerSize(c.start[1]) {
			c.readHeader()
			break
		}
	}
	if c.stage == Opaque {
		return len(p)
	}
	payload := min(c.missing, int64(len(p)-n))
	c.missing -= payload
	return n + int(payload)
}

func (c *cursor) readHeader() {
	raw := c.start
	header, err := ws.ReadHeader(bytes.NewReader(raw[:c.held]))
	switch c.held, c.missing = 0, header.Length; {
	case err != nil, header.OpCode == ws.OpClose:
		c.stage = Opaque
	case header.OpCode.IsData():
		c.fragmented = !header.Fin
	}
}

func (c *cursor) stepHandshake(p []byte) int {
	c.held += copy(c.start[c.held:], p)
	for i, b := range p {
		switch {
		case b == '\r':
		case b != '\n':
			c.lineBytes++
		case c.lineBytes > 0:
			c.lineBytes = 0
		default:
			// Some libraries take the connection first, and then refuse the handshake.
			if c.stage, c.held = Opaque, 0; bytes.Contains(c.start[:], []byte(" 101")) {
				c.stage = Frames
			}
			return i + 1
		}
	}
	return len(p)
}
