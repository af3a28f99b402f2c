//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/http"
	"net/netip"
	"os"

	"github.com/levee/levee/internal/testenv/netns"
)

// Each kind of client has a reserved range, so an address shows who it is.
var (
	visitorRange  = netip.MustParsePrefix("240.0.0.0/8")
	visitorRange6 = netip.MustParsePrefix("2001:db8::/33")
	botRange      = netip.MustParsePrefix("241.0.0.0/8")
	slowRange     = netip.MustParsePrefix("242.0.0.0/8")
	// forgedRange has the bystanders in whose name SYNs are sent.
	forgedRange = netip.MustParsePrefix("243.0.0.0/8")
	// orderRange has the addresses that the operator bans. They send nothing.
	orderRange = netip.MustParsePrefix("244.0.0.0/8")
)

func isInnocent(subject netip.Prefix) bool {
	return subject.Overlaps(visitorRange) || subject.Overlaps(visitorRange6) || subject.Overlaps(forgedRange)
}

// addressIn picks at random. In IPv6 that gives a /64 of its own.
func addressIn(within netip.Prefix) netip.Addr {
	address := within.Addr().AsSlice()
	for i := (within.Bits() + 7) / 8; i < len(address); i++ {
		address[i] = byte(1 + rand.IntN(254))
	}
	addr, _ := netip.AddrFromSlice(address)
	return addr
}

// network is this process's namespace, which has the site, and the clients' one. Neither has a route to anywhere else.
type network struct{ *netns.Pair }

func openNetwork() (network, error) {
	pair, err := netns.NewPairHere()
	if err != nil {
		return network{}, err
	}
	server := []string{"route del default via " + netns.GatewayIPv4, "route del default via " + netns.GatewayIPv6}
	// The bystanders send no reset, so the connections that are opened in their name stay half open.
	client := []string{fmt.Sprintf("rule add from %s blackhole", forgedRange)}
	for _, clients := range []netip.Prefix{visitorRange, visitorRange6, botRange, slowRange, forgedRange} {
		gateway := netns.GatewayIPv4
		if clients.Addr().Is6() {
			gateway = netns.GatewayIPv6
		}
		server, client = append(server, fmt.Sprintf("route add %s via %s", clients, gateway)), append(client, fmt.Sprintf("route add local %s dev lo", clients))
	}
	return network{pair}, errors.Join(pair.Server.IP(server...), pair.Client.IP(client...),
		pair.Client.Do(func() error { return os.WriteFile("/proc/sys/net/ipv6/ip_nonlocal_bind", []byte("1"), 0) }))
}

// site is a port of the server's side of the link.
type site struct {
	network
	port string
}

// siteURL has a name that is never looked up.
const siteURL = "http://shop.example"

func (s site) dial(ctx context.Context, from netip.Addr) (net.Conn, error) {
	host := netns.ServerIPv4
	if from.Is6() {
		host = netns.ServerIPv6
	}
	return s.Client.Dial(ctx, from.String(), net.JoinHostPort(host, s.port))
}

// transport connects from one address to the site, whatever the URL.
func (s site) transport(from netip.Addr) *http.Transport {
	return &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		// A transport's dial outlives its request.
		ctx, cancel := context.WithTimeout(ctx, longestWait)
		defer cancel()
		return s.dial(ctx, from)
	}}
}
