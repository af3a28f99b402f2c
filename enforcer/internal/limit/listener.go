package limit

import (
	"crypto/rand"
	"net"
	"net/netip"
	"sync"

	"github.com/levee/levee/enforcer/internal/netwrap"
	"github.com/levee/levee/internal/forwarded"
)

// ListenerOptions say whose connections are capped.
type ListenerOptions struct {
	// PerAddress is the most connections from one IPv4 address or IPv6 /64. If it is not positive there is no cap.
	PerAddress int
	// Exempt, if set, names peers without a cap, such as trusted proxies. It is asked once for each connection.
	Exempt func(netip.Addr) bool
	// Refused, if set, hears of each connection that was closed. Neither function may block.
	Refused func(netip.Addr)
}

// Listen wraps a listener so that it resets connections beyond the cap as they arrive. It goes below TLS.
// Peers without an IP address, as on a Unix socket, have no cap.
func Listen(inner net.Listener, options ListenerOptions) net.Listener {
	return &listener{Listener: inner, options: options, caps: NewCaps(0), hasher: NewHasher([]byte(rand.Text()))}
}

type listener struct {
	net.Listener
	options ListenerOptions
	caps    *Caps
	hasher  Hasher
}

func (l *listener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		peer, isTCP := conn.RemoteAddr().(*net.TCPAddr)
		if !isTCP || l.options.PerAddress <= 0 {
			return conn, nil
		}
		addr := forwarded.Unmap(peer.AddrPort().Addr().WithZone(""))
		if l.options.Exempt != nil && l.options.Exempt(addr) {
			return conn, nil
		}
		if hold, ok := l.caps.Acquire(l.hasher.Address(addr).Key(), l.options.PerAddress); ok {
			return &heldConn{Conn: netwrap.Conn{Conn: conn}, hold: hold}, nil
		}
		if l.options.Refused != nil {
			l.options.Refused(addr)
		}
		if tcp, ok := conn.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0) // a reset leaves no socket in TIME_WAIT
		}
		conn.Close()
	}
}

// heldConn gives its place back when it is closed.
type heldConn struct {
	netwrap.Conn
	hold Hold
	once sync.Once
}

func (c *heldConn) Close() error {
	c.once.Do(c.hold.Release)
	return c.Conn.Close()
}
