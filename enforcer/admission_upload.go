package enforcer

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/levee/levee/enforcer/internal/admission"
)

const (
	maxReadAhead = 64 << 10
	// uploadGrace is how long, in all, an upload may keep its place idle.
	uploadGrace = 100 * time.Millisecond
	// uploadPatience has an end, because the origin's workers may all be waiting for such uploads.
	uploadPatience = 5 * time.Second
)

// readAhead takes in a small body before its request asks for a place, and reports whether nothing is left to upload.
// It also lets an HTTP/1 server notice that a waiting client has gone.
func readAhead(r *http.Request) (whole bool) {
	if r.Body == nil || r.Body == http.NoBody {
		return true
	}
	if r.ContentLength <= 0 || r.ContentLength > maxReadAhead || len(r.Header["Expect"]) > 0 {
		return false
	}
	text, err := io.ReadAll(io.LimitReader(r.Body, maxReadAhead+1))
	r.Body = &readBody{ReadCloser: r.Body, ahead: bytes.NewReader(text), err: err}
	return true
}

// readBody gives what was read ahead, and then the error that ended it.
type readBody struct {
	io.ReadCloser
	ahead *bytes.Reader
	err   error
}

func (b *readBody) Read(p []byte) (int, error) {
	switch {
	case b.ahead.Len() > 0:
		return b.ahead.Read(p)
	case b.err != nil:
		return 0, b.err
	case b.ahead.Size() > maxReadAhead:
		// An outer handler has unpacked the body, and left its length.
		return b.ReadCloser.Read(p)
	}
	return 0, io.EOF
}

// upload gives up its place while the client is slow. Its last bytes, which set the origin to work, wait for a place again.
type upload struct {
	io.ReadCloser
	ctx    context.Context
	gate   *Gate
	ticket *admission.Ticket
	// unread is negative if the length is unknown.
	unread int64
	grace  time.Duration
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.readOrPark(p)
	if u.unread -= int64(n); u.unread == 0 || errors.Is(err, io.EOF) {
		queue, now := &u.gate.admission.queue, u.gate.options.Now
		if turn := queue.Resume(now(), u.ticket); turn != nil {
			awaitTurn(u.ctx, turn, uploadPatience)
			queue.Insist(now(), u.ticket)
		}
	}
	return n, err
}

func (u *upload) readOrPark(p []byte) (int, error) {
	if u.grace <= 0 {
		return u.ReadCloser.Read(p)
	}
	began, parked := time.Now(), make(chan struct{})
	timer := time.AfterFunc(u.grace, func() {
		defer close(parked)
		u.gate.admission.queue.Park(u.gate.options.Now(), u.ticket)
	})
	n, err := u.ReadCloser.Read(p)
	if u.grace = max(u.grace-time.Since(began), 1); !timer.Stop() {
		<-parked
		u.grace = 0
	}
	return n, err
}
