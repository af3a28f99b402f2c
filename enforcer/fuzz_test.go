package enforcer

import (
	"bufio"
	"context"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/schemas"
)

// FuzzRequest sends any request that net/http takes to the middleware and to the hooks, from a banned client and from its gateway.
func FuzzRequest(f *testing.F) {
	for _, head := range []string{
		"GET /rooms/7/a%2fb;c?ID=1&id=%zz HTTP/1.1\r\nAccept: text/html\r\nCookie: levee_pass=AQ; jwt=a.b.c\r\nX-User: ann\r\nX-Device: d\r\nX-Ja4: t13d",
		"GET http://example.com?id=2 HTTP/1.1\r\nX-Forwarded-For: 10.0.0.1, 203.0.113.8\r\nAccept: text/html\r\nX_Traffic_Class: a\r\nConnection: x-traffic-class",
		"POST /.levee/challenge/verify?ticket=AQ&answer=1.2 HTTP/1.1\r\nAuthorization: Bearer a.b.c\r\nReferer: http://example.com/",
		"GET /nginx HTTP/1.1\r\nX-Real-Ip: 203.0.113.8\r\nX-Original-Method: GET\r\nX-Original-Uri: /api/feed?format=rss\r\nAccept: text/html",
		"GET /traefik HTTP/1.1\r\nX-Forwarded-For: 203.0.113.7\r\nX-Forwarded-Method: GET\r\nX-Forwarded-Uri: //a/../b\r\nX-Forwarded-Host: [::1]:80",
		"GET /envoy/../.levee/ HTTP/1.1\r\nX-Real-Ip: unix:\r\nOrigin: https://a.example\r\nUpgrade: websocket\r\nSec-Fetch-Dest: document",
	} {
		f.Add(head)
	}
	r := newRig(f, func(o *Options) {
		o.Events = func(context.Context, []schemas.Event) error { return nil }
		id := &o.Policy.Identity
		id.Fingerprint.Header, id.JWT = "X-Ja4", JWT{Secret: secret, Cookie: "jwt"}
		o.Policy.Quotas = []Quota{{Name: "q", By: []Key{ByAddress, ByRoute}, Routes: []string{"/api/**"}, Limit: 5, Per: time.Second}}
		o.Policy.HotKeys = []HotKey{{Name: "room", Route: "/rooms/*/**"}, {Name: "item", Query: "id"}}
	})
	r.impose(suspect, schemas.Ban)
	r.impose("203.0.113.8", schemas.Challenge)
	middleware := r.handler
	r.useHooks(backstage.Gateways{Peers: []netip.Prefix{netip.MustParsePrefix(proxyAddr + "/32")}})
	f.Fuzz(func(t *testing.T, head string) {
		serve := func(handler http.Handler, peer string) int {
			request, err := http.ReadRequest(bufio.NewReader(strings.NewReader(head + "\r\nHost: example.com\r\n\r\n")))
			if err != nil {
				t.Skip("no server would pass it on")
			}
			w := httptest.NewRecorder()
			request.RemoteAddr = peer + ":1234"
			handler.ServeHTTP(w, request)
			return w.Code
		}
		served := r.served.Load()
		if status := serve(middleware, suspect); r.served.Load() != served {
			t.Errorf("the banned client reached the origin, and got %d", status)
		}
		if status := max(serve(middleware, proxyAddr), serve(r.handler, proxyAddr)); status >= 500 || r.counters.panics.Swap(0) > 0 {
			t.Errorf("the gate panicked, or answered %d", status)
		}
	})
}

// FuzzIDInQuery wants the ids that an origin with net/url reads to be counted.
func FuzzIDInQuery(f *testing.F) {
	f.Add("id=1&ID=2&id=%zz&i%64=a+b&id=3;x&id=")
	k := &hotKey{HotKey: HotKey{Query: "id"}, hasher: newKeyspaces(secret).hot}
	f.Fuzz(func(t *testing.T, query string) {
		values, _ := url.ParseQuery(query)
		read, got := slices.DeleteFunc(values["id"], func(id string) bool { return id == "" }), k.inQuery(query)
		for i, id := range read {
			if (i == 0 || i == len(read)-1) && !slices.Contains(got[:], withFolded(k.hasher, id).Key()) {
				t.Errorf("the id %q is not counted", id)
			}
		}
	})
}
