package enforcer

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/schemas"
)

func TestSuspectsHaveBreakersOfTheirOwn(t *testing.T) {
	f := newFused(t, upstreamBreaker, withQuotas(Quota{Name: "search", Routes: []string{"/search"}, Limit: 1, Per: time.Hour}))
	for i := range 10 {
		client := fmt.Sprint("203.0.113.", i)
		if i%2 == 0 {
			f.impose(client, schemas.Limit)
		} else {
			f.admitted(12, client, "GET /search")
		}
	}
	for i := range 10 {
		client := fmt.Sprint("203.0.113.", i)
		f.admitted(7, client, "GET /")
		for range 3 {
			f.expect("up to 3 of 10", f.via(client, "GET /broken"), 500)
		}
		f.expect("then", f.via(client, "GET /"), 503)
	}
	if s := f.breaker("upstream"); s.State != BreakerClosed || s.SubjectsOpen != 10 || s.SubjectsRefused != 10 || s.Refused != 0 {
		t.Fatalf("%+v", s)
	}
	f.advance(5 * time.Second)
	if got := f.admitted(3, "203.0.113.1", "GET /"); got != 3 {
		t.Errorf("after its own probe, %d of 3 pass", got)
	}
	f.advance(time.Minute + time.Second)
	f.trip()
	f.advance(5 * time.Second)
	f.expect("a suspect as the probe", f.via("203.0.113.0", "GET /"), 503)
	f.expect("a limited client as the probe", f.via("203.0.113.1", "GET /"), 503)
	f.recovers("an honest probe")
	if got := f.breakerNotices(); got != strings.Repeat("subject ", 10)+"opened closed" {
		t.Errorf("notices: %s", got)
	}
}

func TestABreakerTightensItsRequestsQuotasUntilItHasClosed(t *testing.T) {
	f := newFused(t, withBreakers(Breaker{Name: "api", Routes: []string{"/api", "/broken"}}), withQuotas(Quota{Name: "all", Limit: 10, Per: time.Hour}))
	f.crowd(20, "GET /broken")
	f.advance(5 * time.Second)
	if related, other := f.admitted(20, f.stranger(), "GET /api"), f.admitted(20, f.stranger(), "GET /"); related != 5 || other != 10 {
		t.Errorf("during the ramp %d related and %d other requests pass", related, other)
	}
	f.advance(time.Minute)
	if got := f.admitted(20, f.stranger(), "GET /api"); got != 10 {
		t.Errorf("afterwards %d pass", got)
	}
}

func TestAnOpenBreakerClosesIdleConnectionsSooner(t *testing.T) {
	f := newFused(t, upstreamBreaker)
	conn, err := net.Dial("tcp", f.serve(f.handler, Server{IdleTimeout: time.Hour}))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	reader := bufio.NewReader(conn)
	idlesFor := func(length time.Duration) {
		t.Helper()
		fmt.Fprint(conn, "HEAD / HTTP/1.1\r\nHost: example.com\r\n\r\n")
		answer, err := http.ReadResponse(reader, &http.Request{Method: http.MethodHead})
		if err != nil {
			t.Fatalf("the connection was closed too soon: %v", err)
		}
		answer.Body.Close()
		eventually(t, "the connection is idle", func() bool {
			l := &f.breaking.idle
			l.mu.Lock()
			defer l.mu.Unlock()
			for _, since := range l.idle {
				return since.at.Equal(f.options.Now())
			}
			return false
		})
		f.advance(length)
		f.tend(false)
	}
	idlesFor(59 * time.Minute)
	f.advance(time.Second)
	idlesFor(0)
	if err := f.OpenBreaker("upstream", "alice", "", time.Time{}); err != nil {
		t.Fatal(err)
	}
	idlesFor(29 * time.Minute)
	idlesFor(30 * time.Minute)
	_ = conn.SetReadDeadline(time.Now().Add(20 * time.Second))
	if _, err := reader.ReadByte(); !errors.Is(err, io.EOF) {
		t.Errorf("after half the timeout: %v", err)
	}
}
