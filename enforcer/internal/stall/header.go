// Package stall ends requests that are sent too slowly to be meant, and tells them from connections that are just idle.
package stall

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"os"
	"sync/atomic"

	"github.com/levee/levee/enforcer/internal/netwrap"
)

// Listen wraps a listener, below TLS, so that [HeaderCutOff] can tell what became of its connections.
func Listen(inner net.Listener) net.Listener { return listener{inner} }

type listener struct{ net.Listener }

func (l listener) Accept() (net.Conn, error) {
	inner, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &conn{Conn: netwrap.Conn{Conn: inner}}, nil
}

type conn struct {
	netwrap.Conn
	// timedOut is about the latest read.
	timedOut atomic.Bool
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.timedOut.Store(errors.Is(err, os.ErrDeadlineExceeded))
	return n, err
}

// HeaderCutOff reports, within [http.Server.ConnState], whether a request's header was begun and not finished in time.
// The server calls a connection active once it has stopped reading a header of which anything came, so a
// browser's spare connection never counts.
func HeaderCutOff(c net.Conn, state http.ConnState) bool {
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	watched, ok := c.(*conn)
	return ok && state == http.StateActive && watched.timedOut.Load()
}
