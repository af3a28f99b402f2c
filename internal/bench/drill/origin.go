//go:build linux

package main

import (
	"io"
	"net"
	"net/http"
	"net/netip"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"
)

const (
	// The origin works on originWorkers requests at once, and refuses any beyond originRoom that are open.
	originWorkers, originRoom = 8, 1024

	// hotPath is the costly page, of which the origin can make 80 a second.
	hotPath, formPath, socketPath = "/offers", "/contact", "/ws"
	hotCost, pageCost, assetCost  = 100 * time.Millisecond, 10 * time.Millisecond, time.Millisecond
)

var originText = strings.Repeat("<p>The shop's own text.</p>\n", 300)

// origin is a site of finite capacity. Like most, it finishes a request whose client has left.
type origin struct {
	workers chan struct{}
	open    atomic.Int64
	// attack, if set, counts the arrivals from its range.
	attack atomic.Pointer[meter]
}

func (o *origin) serve() error {
	listener, err := net.Listen("tcp", originAddress)
	if err != nil {
		return err
	}
	o.workers = make(chan struct{}, originWorkers)
	go http.Serve(listener, o) //nolint:errcheck // It ends with the process, and requests to a dead server fail.
	return nil
}

func (o *origin) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	client, _ := netip.ParseAddr(r.Header.Get("X-Real-IP"))
	if attack := o.attack.Load(); attack != nil && attack.from.Contains(client) {
		attack.add(0, 1)
	}
	defer o.open.Add(-1)
	if o.open.Add(1) > originRoom {
		w.Header().Set("Connection", "close")
		w.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	if r.URL.Path == socketPath {
		echo(w, r)
		return
	}
	if _, err := io.Copy(io.Discard, r.Body); err != nil {
		return
	}
	cost, kind := pageCost, "text/html"
	switch at := r.URL.Path; {
	case at == hotPath:
		cost = hotCost
		w.Header().Set("Cache-Control", "public")
	case path.Ext(at) == ".css" || path.Ext(at) == ".jpg":
		cost, kind = assetCost, "application/octet-stream"
	case at != "/" && at != formPath && path.Dir(at) != "/items":
		http.NotFound(w, r)
		return
	}
	o.workers <- struct{}{}
	time.Sleep(cost)
	<-o.workers
	w.Header().Set("Content-Type", kind)
	_, _ = io.WriteString(w, originText) // The client may have gone.
}

func echo(w http.ResponseWriter, r *http.Request) {
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer socket.CloseNow() //nolint:errcheck // The client may have gone.
	for {
		kind, message, err := socket.Read(r.Context())
		if err != nil || socket.Write(r.Context(), kind, message) != nil {
			return
		}
	}
}
