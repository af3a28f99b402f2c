package socket

import (
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gobwas/ws"

	"github.com/levee/levee/enforcer/internal/netwrap"
)

const (
	// maxReplyBytes may wait for a gap between the origin's messages.
	maxReplyBytes = 16 << 10
	// replyTimeout closes a socket whose client does not take the gate's frames.
	replyTimeout = 10 * time.Second
	// A client has closeGrace to read a close frame. Up to maxDrainBytes are thrown away meanwhile,
	// since closing with bytes unread would reset the connection and lose the frame.
	closeGrace    = time.Second
	maxDrainBytes = 1 << 20
)

// Conn is a hijacked connection as its handler sees it, to whose client the gate can speak too.
type Conn struct {
	net.Conn
	from io.Reader
	gone func()

	ending atomic.Pointer[Ending]
	// done is closed when the gate has said goodbye, or the connection is closed.
	done     chan struct{}
	markDone func()

	// writing is held around each write, and guards out.
	writing sync.Mutex
	out     cursor

	mu      sync.Mutex
	replies []byte
	// flushing says that a goroutine is on its way to write the replies.
	flushing bool
	// writeDeadline is the handler's, which does not hold while the gate is speaking.
	writeDeadline time.Time
	speaking      bool
}

// NewConn gives the handler what it reads from a source of the caller's. It calls gone once, when the connection is closed.
func NewConn(raw net.Conn, from io.Reader, stage Stage, gone func()) *Conn {
	c := &Conn{Conn: raw, from: from, gone: sync.OnceFunc(gone), out: cursor{stage: stage}, done: make(chan struct{})}
	c.markDone = sync.OnceFunc(func() { close(c.done) })
	return c
}

// Ended gives the [*Ending], or nil while the gate has not closed the socket.
func (c *Conn) Ended() error {
	if e := c.ending.Load(); e != nil {
		return e
	}
	return nil
}

func (c *Conn) Read(p []byte) (int, error) {
	if err := c.Ended(); err != nil {
		return 0, err
	}
	n, err := c.from.Read(p)
	if ended := c.Ended(); ended != nil {
		return 0, ended
	}
	return n, err
}

func (c *Conn) Write(p []byte) (written int, err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	for {
		waiting := c.speak()
		if written == len(p) {
			return written, nil
		}
		rest := p[written:]
		if ended := c.Ended(); ended != nil && c.out.stage == Opaque {
			return written, ended
		}
		if waiting {
			ahead := c.out
			rest = rest[:ahead.step(rest)]
		}
		n, err := c.Conn.Write(rest)
		c.out.advance(rest[:n])
		if written += n; err != nil {
			return written, err
		}
	}
}

// Reply sends a text message as soon as the origin is between two of its own. It does not wait, and drops what finds no room.
func (c *Conn) Reply(text []byte) {
	frame := encode(ws.Header{Fin: true, OpCode: ws.OpText}, text)
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.replies)+len(frame) > maxReplyBytes {
		return
	}
	if c.replies = append(c.replies, frame...); !c.flushing {
		c.flushing = true
		go c.flush()
	}
}

func (c *Conn) flush() {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.mu.Lock()
	c.flushing = false
	c.mu.Unlock()
	c.speak()
}

// speak writes those of the gate's frames that may go now, and reports whether others wait. It needs c.writing.
func (c *Conn) speak() (waiting bool) {
	var frames []byte
	ending := c.ending.Load()
	c.mu.Lock()
	if c.out.betweenMessages() {
		frames, c.replies = c.replies, nil
	}
	if ending != nil && c.out.betweenFrames() {
		frames = append(frames, encode(ws.Header{Fin: true, OpCode: ws.OpClose}, ws.NewCloseFrameBody(ending.Code, ending.Reason))...)
		c.out.stage = Opaque
	}
	waiting, c.speaking = ending != nil || len(c.replies) > 0, len(frames) > 0
	c.mu.Unlock()
	if len(frames) > 0 {
		c.send(frames)
	}
	if ending != nil && c.out.stage == Opaque {
		c.markDone()
	}
	return waiting
}

func (c *Conn) send(frames []byte) {
	// Setting a deadline fails only on a connection that is gone, as the write then does.
	_ = c.Conn.SetWriteDeadline(time.Now().Add(replyTimeout))
	if _, err := c.Conn.Write(frames); err != nil {
		// Half a frame may have gone out.
		_ = c.drop()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.speaking = false
	_ = c.Conn.SetWriteDeadline(c.writeDeadline)
}

// End lets nothing more through to the handler, says goodbye to the client, and closes the connection within a second.
// It does not wait, and reports false if the socket was ended before.
func (c *Conn) End(why *Ending) bool {
	if !c.ending.CompareAndSwap(nil, why) {
		return false
	}
	go func() {
		defer time.AfterFunc(closeGrace, func() { _ = c.drop() }).Stop()
		c.flush()
		<-c.done
		_ = netwrap.Conn{Conn: c.Conn}.CloseWrite() // The close frame says as much.
		_, _ = io.CopyN(io.Discard, c.Conn, maxDrainBytes)
		_ = c.drop()
	}()
	return true
}

// Close leaves a socket that the gate has ended to finish its goodbye.
func (c *Conn) Close() error {
	if c.Ended() != nil {
		return nil
	}
	return c.drop()
}

func (c *Conn) drop() error {
	c.markDone()
	c.gone()
	return c.Conn.Close()
}

// CloseWrite lets a proxy pass on the end of the origin's stream.
func (c *Conn) CloseWrite() error {
	if err := c.Ended(); err != nil {
		return err
	}
	return netwrap.Conn{Conn: c.Conn}.CloseWrite()
}

// SetDeadline sets both deadlines.
func (c *Conn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

// SetWriteDeadline holds for the handler's writes alone. Libraries leave a deadline in place after it has passed.
func (c *Conn) SetWriteDeadline(t time.Time) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.writeDeadline = t; c.speaking {
		return nil
	}
	return c.Conn.SetWriteDeadline(t)
}
