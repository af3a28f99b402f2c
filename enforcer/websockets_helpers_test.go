package enforcer

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gobwas/ws"
	"github.com/gobwas/ws/wsutil"
	gorilla "github.com/gorilla/websocket"
)

const (
	aJoin      = `{"type":"join"}`
	aCandidate = `{"type":"candidate"}`
)

// signalling allows three joins, or thirty candidates.
var signalling = Quota{
	Name: "signalling", MessageTypes: []string{"*"}, By: []Key{ByUser}, Limit: 30, Per: time.Hour,
	Costs: []Cost{{MessageType: "join", Cost: 10}, {MessageType: "candidate", Cost: 1}},
}

// guarding guards /ws, and makes loopback a trusted proxy.
func guarding(changes ...func(*WebSockets)) func(*Options) {
	return func(o *Options) {
		o.Policy.TrustedProxies = append(o.Policy.TrustedProxies, netip.MustParsePrefix("127.0.0.1/32"))
		o.Policy.WebSockets = WebSockets{Routes: []string{"/ws"}, Types: []string{"offer"}}
		for _, change := range changes {
			change(&o.Policy.WebSockets)
		}
	}
}

// echoMessages is an origin that would compress if it were asked to.
func echoMessages(w http.ResponseWriter, r *http.Request) {
	upgrader := gorilla.Upgrader{EnableCompression: true, CheckOrigin: func(*http.Request) bool { return true }}
	conn, err := upgrader.Upgrade(w, r, nil)
	if err != nil {
		return
	}
	defer conn.Close()
	for {
		kind, data, err := conn.ReadMessage()
		if err != nil || conn.WriteMessage(kind, data) != nil {
			return
		}
	}
}

// caller is a WebSocket client that sends exactly what it is told.
type caller struct {
	net.Conn
	t         testing.TB
	from      *bufio.Reader
	handshake *http.Response
}

// call opens a socket for a client behind loopback. The header Early is bytes that follow the handshake at once.
func call(t testing.TB, address, client, target string, headers ...string) *caller {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	text, early := "GET "+target+" HTTP/1.1\r\nHost: rtc.example\r\nConnection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"+
		"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\nX-Forwarded-For: "+client+"\r\n", ""
	for pair := range slices.Chunk(headers, 2) {
		if pair[0] == "Early" {
			early = pair[1]
		} else {
			text += pair[0] + ": " + pair[1] + "\r\n"
		}
	}
	c := &caller{Conn: conn, t: t, from: bufio.NewReader(conn)}
	if c.handshake, err = http.ReadResponse(c.raw([]byte(text+"\r\n"+early)).from, nil); err != nil { //nolint:bodyclose // The connection is closed.
		t.Fatal(err)
	}
	return c
}

func clientFrame(op ws.OpCode, last bool, payload string) []byte {
	return ws.MustCompileFrame(ws.MaskFrame(ws.NewFrame(op, last, []byte(payload))))
}

func (c *caller) raw(frames ...[]byte) *caller {
	c.t.Helper()
	if _, err := c.Write(slices.Concat(frames...)); err != nil {
		c.t.Fatal(err)
	}
	return c
}

// next gives a message, a pong's payload, or a close frame as "closed CODE REASON".
func (c *caller) next() string {
	c.t.Helper()
	messages, err := wsutil.ReadServerMessage(c.from, nil)
	if err != nil {
		c.t.Fatal(err)
	}
	if messages[0].OpCode != ws.OpClose {
		return string(messages[0].Payload)
	}
	if _, err := c.from.ReadByte(); err != io.EOF {
		c.t.Errorf("after the close frame: %v", err)
	}
	code, reason := ws.ParseCloseFrameData(messages[0].Payload)
	return fmt.Sprint("closed ", code, " ", reason)
}

// ask sends a text, and gives "echo", an error's code and cause, or whatever else comes back.
func (c *caller) ask(text string) string {
	c.t.Helper()
	got := c.raw(clientFrame(ws.OpText, true, text)).next()
	var refusal struct {
		Code  string `json:"error_code"`
		Cause string `json:"cause"`
	}
	switch {
	case got == text:
		return "echo"
	case json.Unmarshal([]byte(got), &refusal) == nil && refusal.Code != "":
		return strings.TrimSpace(refusal.Code + " " + refusal.Cause)
	}
	return got
}

func (c *caller) want(text, want string) *caller {
	c.t.Helper()
	if got := c.ask(text); got != want {
		c.t.Fatalf("%.80s got %.200q, want %q", text, got, want)
	}
	return c
}

func (c *caller) wantNext(want string) {
	c.t.Helper()
	if got := c.next(); got != want {
		c.t.Fatalf("got %.200q, want %.200q", got, want)
	}
}

// passing counts how many times in a row a text passes, up to 500.
func (c *caller) passing(text string) (count int) {
	for count < 500 && c.ask(text) == "echo" {
		count++
	}
	return count
}

type checkerFunc func(Message) error

func (f checkerFunc) CheckMessage(m Message) error { return f(m) }

type lockedText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *lockedText) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *lockedText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
