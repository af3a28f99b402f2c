package enforcer

import (
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// idleConnections are those of [Gate.Serve] that wait for a further request. A server's own timeout cannot change while it runs.
type idleConnections struct {
	// used spares the lock to a gate without breakers.
	used atomic.Bool
	mu   sync.Mutex
	idle map[net.Conn]idleSince
}

type idleSince struct {
	at      time.Time
	timeout time.Duration
}

// noteIdle is told of each change in a connection's state.
func (g *Gate) noteIdle(c net.Conn, state http.ConnState, timeout time.Duration) {
	l := &g.breaking.idle
	watches := state == http.StateIdle && len(g.policy.Load().breakers.all) > 0
	if !watches && !l.used.Load() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if !watches {
		delete(l.idle, c)
		return
	}
	if !l.used.Swap(true) {
		l.idle = map[net.Conn]idleSince{}
	}
	l.idle[c] = idleSince{g.options.Now(), timeout}
}

// closeAfter closes the connections that have been idle for this share of their timeout.
func (l *idleConnections) closeAfter(now time.Time, share float64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for c, since := range l.idle {
		if float64(now.Sub(since.at)) >= share*float64(since.timeout) {
			delete(l.idle, c)
			// Closing TLS writes to the peer, which can take seconds.
			go c.Close()
		}
	}
}
