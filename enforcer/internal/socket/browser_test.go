package socket_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/internal/testenv/browser"
	"github.com/levee/levee/schemas"
)

// Chromium offers compression, and sends the large message in fragments.
const caller = `<!doctype html><body><script>
const show = text => document.body.append(text + '; ')
const large = JSON.stringify({type: 'offer', sdp: 'é'.repeat(150000)}), join = '{"type":"join"}'
const socket = new WebSocket('ws://' + location.host + '/ws')
socket.onopen = () => { show('extensions [' + socket.extensions + ']'); [join, large, join].forEach(m => socket.send(m)) }
socket.onmessage = ({data}) => show(data == large ? 'intact' : JSON.parse(data).error_code ?? 'joined')
socket.onclose = e => show('closed ' + e.code + ' ' + e.reason + ', clean: ' + e.wasClean)
</script>`

func TestChromiumTalksThroughTheGuard(t *testing.T) {
	origin := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/ws" {
			w.Header().Set("Content-Type", "text/html; charset=utf-8")
			fmt.Fprint(w, caller)
			return
		}
		conn, err := (&websocket.Upgrader{EnableCompression: true}).Upgrade(w, r, nil)
		if err != nil {
			return
		}
		defer conn.Close()
		for kind, data, err := conn.ReadMessage(); err == nil; kind, data, err = conn.ReadMessage() {
			_ = conn.WriteMessage(kind, data)
		}
	}))
	defer origin.Close()
	deliberate := make(chan bool, 16)
	gate, err := enforcer.New(enforcer.Options{
		Secret: []byte("a secret of the test"), MaxKeys: 1024,
		Policy: enforcer.Policy{
			Enforce: schemas.Ban, WebSockets: enforcer.WebSockets{Routes: []string{"/ws"}, MaxMessageBytes: 1 << 20},
			Quotas: []enforcer.Quota{{Name: "joins", MessageTypes: []string{"join"}, Limit: 1, Per: time.Hour}},
		},
		Events: func(_ context.Context, batch []schemas.Event) error {
			for i := range batch {
				if batch[i].MessageType != "" {
					deliberate <- batch[i].Deliberate
				}
			}
			return nil
		},
	})
	if err != nil {
		t.Fatal(err)
	}
	defer gate.Close()
	proxy, err := gate.Proxy(origin.URL)
	if err != nil {
		t.Fatal(err)
	}
	front := httptest.NewServer(proxy)
	defer front.Close()

	tab := browser.Start(t, browser.Options{}).Tab(t)
	tab.Go(front.URL)
	for _, text := range []string{"extensions []", "joined", "intact", "rate_limited"} {
		tab.Await(text)
	}
	if !<-deliberate {
		t.Error("the site's own page counts as foreign")
	}
	now := time.Now()
	gate.Put(&schemas.Decision{
		ID: "d", Site: "default", Subject: schemas.AddressSubject(netip.MustParseAddr("127.0.0.1")), Action: schemas.Ban, Start: now, Expires: now.Add(time.Hour),
	})
	tab.Await("closed 1008 banned, clean: true")
}
