package enforcer

import (
	"bufio"
	"bytes"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/gobwas/ws"
)

// endlessClient sends one frame for ever.
type endlessClient struct {
	net.Conn
	*httptest.ResponseRecorder
	frame []byte
	rest  bytes.Reader
}

func (c *endlessClient) Write(p []byte) (int, error) { return len(p), nil }
func (c *endlessClient) Close() error                { return nil }

func (c *endlessClient) Read(p []byte) (int, error) {
	if c.rest.Len() == 0 {
		c.rest.Reset(c.frame)
	}
	return c.rest.Read(p)
}

func (c *endlessClient) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	return c, bufio.NewReadWriter(bufio.NewReader(c), bufio.NewWriter(c)), nil
}

func (r *rig) openEndless(frame []byte) (conn net.Conn) {
	r.Middleware(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		conn, _, _ = http.NewResponseController(w).Hijack()
	})).ServeHTTP(&endlessClient{ResponseRecorder: httptest.NewRecorder(), frame: frame}, newRequest(suspect, "GET /ws", "Upgrade", "websocket"))
	r.t.Cleanup(func() { conn.Close() })
	return conn
}

func withoutEvents(o *Options) { o.Events = nil }

func BenchmarkSocketMessage(b *testing.B) {
	for name, text := range map[string]string{
		"candidate": `{"type":"candidate","candidate":{"candidate":"candidate:1 1 udp 2122260223 192.0.2.1 54400 typ host","sdpMid":"0"}}`,
		"offer":     `{"type":"offer","sdp":"` + strings.Repeat(`a=rtpmap:111 opus/48000/2\r\n`, 200) + `"}`,
	} {
		b.Run(name, func(b *testing.B) {
			frame := clientFrame(ws.OpText, true, text)
			conn := newRig(b, guarding(), withoutEvents, withQuotas(Quota{Name: "q", MessageTypes: []string{"*"}, Limit: 1e9, Per: time.Hour})).openEndless(frame)
			b.ReportAllocs()
			for got := make([]byte, len(frame)); b.Loop(); {
				if _, err := io.ReadFull(conn, got); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

// BenchmarkSocketPatrol is one second's look at 10,000 sockets, and gives the memory of each.
func BenchmarkSocketPatrol(b *testing.B) {
	const count = 10_000
	r := newRig(b, guarding(), withoutEvents)
	var before, after runtime.MemStats
	// The second collection empties the pools of earlier benchmarks.
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&before)
	for range count {
		r.openEndless(nil)
	}
	runtime.GC()
	runtime.ReadMemStats(&after)
	for b.Loop() {
		r.patrol()
	}
	b.ReportMetric(float64(after.HeapAlloc-before.HeapAlloc)/count, "B/socket")
}
