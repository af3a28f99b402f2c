package forwarded

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/levee/levee/schemas"
)

func FuzzAddress(f *testing.F) {
	for _, seed := range []string{"192.0.2.1", "192.0.2.1:80", "01.2.3.4", "[2001:db8::1]:443", "fe80::1%eth0", "::ffff:192.0.2.1", "64:ff9b::10.0.0.1", "Example.COM.:8080"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, ok := Address(text)
		want, err := netip.ParseAddr(text)
		if withPort, portErr := netip.ParseAddrPort(text); portErr == nil && len(text)-strings.LastIndexByte(text, ':') <= maxPortBytes {
			want, err = withPort.Addr(), nil
		}
		if err == nil && want.Zone() == "" && (!ok || got != Unmap(want)) {
			t.Errorf("got %v, %t; net/netip reads %v", got, ok, want)
		}
		if again, _ := Address(got.String()); ok && (again != got || got.Is4In6() || got.Zone() != "" || IsHostName(text)) {
			t.Errorf("got %v, and from that %v", got, again)
		}
		if addr, n := IPv4Prefix(text); n > 0 && addr.String() != text[:n] {
			t.Errorf("it does not begin with %v", addr)
		}
		if site := Site(text); IsHostName(text) && (Site(text+":443") != site || Site(strings.ToUpper(text)+".") != site) {
			t.Errorf("the site %q depends on the port or the spelling", site)
		}
	})
}

// FuzzFollow wants nothing that a client sends ahead of its own entry to count.
func FuzzFollow(f *testing.F) {
	f.Add("10.0.0.2, 198.51.100.1")
	f.Add(`unknown,,"[::1]:80" , 10.0.0.3:1`)
	proxies, peer, client := Proxies{netip.MustParsePrefix("10.0.0.0/8")}, netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("203.0.113.7")
	f.Fuzz(func(t *testing.T, list string) {
		relayed, direct, bare := schemas.Event{Client: peer}, schemas.Event{Client: client}, schemas.Event{Client: peer}
		proxies.Follow(&relayed, list+", 203.0.113.7,10.0.0.9")
		proxies.Follow(&direct, list)
		proxies.Follow(&bare, list)
		if relayed.Client != client || relayed.Proxy != peer || direct.Client != client || direct.Proxy.IsValid() {
			t.Errorf("the client passes for %v through a proxy, and for %v without", relayed.Client, direct.Client)
		}
		if !bare.Client.IsValid() || bare.Client != peer && bare.Proxy != peer {
			t.Errorf("got %v through %v", bare.Client, bare.Proxy)
		}
	})
}
