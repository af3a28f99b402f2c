//go:build linux

package deployments

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/internal/testenv/netns"
)

// network is a bridge, as Docker makes one. Its hub has the gateway's address, and no way out.
type network struct {
	t       *testing.T
	hub     *netns.Namespace
	gateway netip.Prefix
	next    netip.Addr
	// hostsFile is each container's /etc/hosts.
	hostsFile string
	hosts     map[string]*host
}

type host struct {
	*netns.Namespace
	name, address string
	network       *network
}

func newNamespace(t *testing.T) *netns.Namespace {
	namespace, err := netns.New()
	check(t, err)
	t.Cleanup(func() { check(t, namespace.Close()) })
	return namespace
}

func newNetwork(t *testing.T, gateway netip.Prefix, first netip.Addr) *network {
	testenv.NeedRoot(t)
	testenv.Need(t, "ip")
	n := &network{t: t, hub: newNamespace(t), gateway: gateway, next: first, hostsFile: filepath.Join(t.TempDir(), "hosts"), hosts: map[string]*host{}}
	check(t, n.hub.IP("link add hub address 02:00:00:00:00:01 type bridge", "address add "+gateway.String()+" dev hub", "link set hub up"))
	write(t, n.hostsFile, "127.0.0.1 localhost\n")
	return n
}

// join adds a host, at the next free address unless it has one.
func (n *network) join(name, address string) *host {
	if address == "" {
		n.next = n.next.Next()
		address = n.next.String()
	}
	h := &host{Namespace: newNamespace(n.t), name: name, address: address, network: n}
	port := fmt.Sprint("port", len(n.hosts))
	check(n.t, h.Do(func() error {
		return n.hub.IP(fmt.Sprintf("link add %s type veth peer name eth0 netns %d", port, unix.Gettid()), "link set "+port+" master hub up")
	}))
	check(n.t, h.IP(fmt.Sprintf("address add %s/%d dev eth0", address, n.gateway.Bits()), "link set eth0 up", "route add default via "+n.gateway.Addr().String()))
	n.hosts[name] = h
	h.alias(name)
	return h
}

func (h *host) alias(name string) {
	n := h.network
	write(n.t, n.hostsFile, read(n.t, n.hostsFile)+h.address+" "+name+"\n")
}

// forward makes a server on the machine's loopback answer at one of the host's ports.
func (h *host) forward(port, url string) {
	_, target, _ := strings.Cut(url, "://")
	listener, err := h.Listen("0.0.0.0:" + port)
	check(h.network.t, err)
	h.network.t.Cleanup(func() { listener.Close() })
	pump := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // Either end may hang up.
		to.Close()
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", target); err == nil {
				go pump(client, server)
				go pump(server, client)
			}
		}
	}()
}

// get asks a host from the gateway's address. Without an answer, the status is 0 and the body is the cause.
func (h *host) get(port int, path string, headers ...string) (status int, body string) {
	request, err := http.NewRequest(http.MethodGet, fmt.Sprintf("http://%s:%d%s", h.address, port, path), nil)
	check(h.network.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	dial := func(ctx context.Context, _, target string) (net.Conn, error) {
		return h.network.hub.Dial(ctx, "", target)
	}
	client := http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}, Timeout: 30 * time.Second}
	response, err := client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(h.network.t, err)
	return response.StatusCode, string(text)
}
