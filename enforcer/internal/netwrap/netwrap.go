// Package netwrap is the base of the gate's wrappers around a connection.
package netwrap

import (
	"errors"
	"io"
	"net"
)

// Conn passes on the methods that net/http and tunnels look for beyond [net.Conn].
type Conn struct{ net.Conn }

// CloseWrite lets them end one direction without losing an answer.
func (c Conn) CloseWrite() error {
	if half, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return errors.ErrUnsupported
}

// ReadFrom keeps sendfile and splice within reach.
func (c Conn) ReadFrom(r io.Reader) (int64, error) { return io.Copy(c.Conn, r) }
