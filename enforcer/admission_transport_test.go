package enforcer

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func withPlaces(places int) func(*Options) {
	return func(o *Options) { o.Policy.Admission = Admission{InFlight: places, MaxWait: 20 * time.Second} }
}

func TestAPlaceIsKeptWhileTheOriginWorksForAClientThatLeft(t *testing.T) {
	r, finish := newRig(t, withPlaces(1)), make(chan struct{})
	var reached atomic.Int64
	address := r.proxyTo(func(w http.ResponseWriter, _ *http.Request) {
		reached.Add(1)
		<-finish
		fmt.Fprint(w, "done")
	}, Server{})
	letFinish := sync.OnceFunc(func() { close(finish) })
	defer letFinish()
	first := dial(t, address, "GET / HTTP/1.1\nHost: a\n\n")
	eventually(t, "the origin has the first", func() bool { return reached.Load() == 1 })
	first.Close()
	// A form that waits leaves with its client too.
	form := dial(t, address, "POST / HTTP/1.1\nHost: a\nContent-Length: 2\n\nab")
	next := dial(t, address, "GET / HTTP/1.1\nHost: a\n\n")
	eventually(t, "both wait", func() bool { return r.Stats().Admission.Waiting == 2 })
	form.Close()
	eventually(t, "the form has left", func() bool { return r.Stats().Admission.Reasons["client_left"] == 1 })
	if reached.Load() != 1 {
		t.Errorf("the origin has %d requests", reached.Load())
	}
	letFinish()
	next.until("done")
}

func TestAWebSocketHoldsNoPlace(t *testing.T) {
	r := newRig(t, withPlaces(1))
	address := r.proxyTo(func(w http.ResponseWriter, _ *http.Request) {
		conn, buffered, _ := http.NewResponseController(w).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, _ = buffered.WriteTo(conn)
	}, Server{})
	var sockets []*wire
	for range 3 {
		socket := dial(t, address, "GET / HTTP/1.1\nHost: a\nConnection: Upgrade\nUpgrade: websocket\n\n")
		if got := socket.until("\r\n\r\n"); !strings.Contains(got, " 101 ") {
			t.Fatal(got)
		}
		sockets = append(sockets, socket)
	}
	sockets[0].say("echo").until("echo")
}

func TestTheProxyRetriesOnceWithinItsBudget(t *testing.T) {
	r := newRig(t, withPlaces(8))
	var reached, failures atomic.Int64
	var together sync.WaitGroup
	address := r.proxyTo(func(_ http.ResponseWriter, request *http.Request) {
		if request.URL.Path == "/together" {
			together.Done()
			together.Wait()
		} else if reached.Add(1); failures.Add(-1) >= 0 {
			panic(http.ErrAbortHandler)
		}
	}, Server{})
	try := func(method string, failing int64) string {
		reached.Store(0)
		failures.Store(failing)
		status := dial(t, address, method+" / HTTP/1.1\nHost: a\n\n").until("\r\n")
		return fmt.Sprint(strings.Fields(status)[1], " after ", reached.Load())
	}
	got := []string{try("GET", 1), try("POST", 1), try("GET", 9)}
	// With kept connections, the transport by itself would try one after another.
	together.Add(4)
	var clients []*wire
	for range 4 {
		clients = append(clients, dial(t, address, "GET /together HTTP/1.1\nHost: a\n\n"))
	}
	for _, client := range clients {
		client.until("\r\n\r\n")
	}
	if got := strings.Join(append(got, try("GET", 9)), ", "); got != "200 after 2, 502 after 1, 502 after 2, 502 after 2" {
		t.Error(got)
	}
	for range 12 {
		try("GET", 9)
	}
	if s := r.Stats().Admission; s.ProxyRetries != 10 || s.ProxyRetriesDenied != 5 || try("GET", 1) != "502 after 1" {
		t.Errorf("the stats are %+v", s)
	}
}
