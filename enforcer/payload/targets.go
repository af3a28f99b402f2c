package payload

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/levee/levee/internal/lazyregexp"
)

// targets says where a candidate may point.
type targets struct {
	classes map[string]bool
	// networks has the narrowest first.
	networks []network
	ports    [][2]uint16
}

type network struct {
	netip.Prefix
	allowed bool
}

func newTargets(o *Candidates, m *mistakes) targets {
	t := targets{classes: map[string]bool{
		"public": true, "private": true, "mdns": true,
		"loopback": false, "link_local": false, "metadata": false, "multicast": false, "reserved": false, "hostname": false,
	}}
	listed := map[string]bool{}
	t.list("candidates.allow", o.Allow, true, listed, m)
	t.list("candidates.deny", o.Deny, false, listed, m)
	slices.SortFunc(t.networks, func(a, b network) int { return cmp.Compare(b.Bits(), a.Bits()) })
	for i, text := range orElse(o.Ports, "443", "1024-65535") {
		low, high, isRange := strings.Cut(strings.ReplaceAll(text, "–", "-"), "-")
		if !isRange {
			high = low
		}
		first, firstOK := portOf(strings.TrimSpace(low))
		last, lastOK := portOf(strings.TrimSpace(high))
		if !firstOK || !lastOK || first > last {
			m.add(at("candidates.ports", i), "%.40q is neither a port nor a range such as 1024-65535", text)
		}
		t.ports = append(t.ports, [2]uint16{first, last})
	}
	return t
}

func (t *targets) list(place string, entries []string, allowed bool, listed map[string]bool, m *mistakes) {
	const mostNetworks = 256
	if m.tooMany(place, len(entries), mostNetworks) {
		return
	}
	for i, text := range entries {
		name := strings.ReplaceAll(strings.ToLower(strings.TrimSpace(text)), "-", "_")
		if _, isClass := t.classes[name]; isClass {
			t.classes[name] = allowed
		} else if prefix, ok := parseNetwork(name); ok {
			name, t.networks = prefix.String(), append(t.networks, network{prefix, allowed})
		} else {
			m.add(at(place, i), "%.60q is neither a network such as 10.0.0.0/8 nor one of "+
				"public, private, mdns, loopback, link_local, metadata, multicast, reserved and hostname", text)
			continue
		}
		if other, twice := listed[name]; twice && other != allowed {
			m.add(at(place, i), "%s is both allowed and denied", name)
		}
		listed[name] = allowed
	}
}

func parseNetwork(text string) (netip.Prefix, bool) {
	prefix, err := netip.ParsePrefix(text)
	if addr, addrErr := netip.ParseAddr(text); addrErr == nil {
		prefix, err = addr.Prefix(addr.BitLen())
	}
	if prefix.Addr().Is4In6() && prefix.Bits() >= 96 {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix.Masked(), err == nil
}

func (t *targets) allowsPort(port uint16) bool {
	return slices.ContainsFunc(t.ports, func(span [2]uint16) bool { return span[0] <= port && port <= span[1] })
}

// A browser's name for itself is a UUID. Any other name under .local is some device on the peer's network.
var mdnsName = lazyregexp.New(`^(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\.local$`)

func (t *targets) allowsAddress(text string) bool {
	addr, err := netip.ParseAddr(text)
	if err != nil {
		if mdnsName.MatchString(text) {
			return t.classes["mdns"]
		}
		// So are 0x7f.1 and 2130706433, which a resolver reads as addresses.
		return t.classes["hostname"]
	}
	addr = reached(addr)
	for _, n := range t.networks {
		if n.Contains(addr) {
			return n.allowed
		}
	}
	return t.classes[classOf(addr)]
}

// reached gives the IPv4 address that a mapped or a NAT64 address stands for.
func reached(addr netip.Addr) netip.Addr {
	octets := addr.As16()
	if [12]byte(octets[:12]) == [12]byte{0, 0x64, 0xff, 0x9b} {
		return netip.AddrFrom4([4]byte(octets[12:]))
	}
	return addr.WithZone("").Unmap()
}

type class struct {
	name     string
	networks []netip.Prefix
}

// classes is in order: the clouds' metadata services lie inside other classes.
var classes = sync.OnceValue(func() (all []class) {
	for _, row := range [][2]string{
		{"metadata", "169.254.169.254/32 169.254.170.0/24 100.100.100.200/32 168.63.129.16/32 192.0.0.192/32 fd00:ec2::/64 fd20:ce::254/128"},
		{"loopback", "127.0.0.0/8 ::1/128"},
		{"link_local", "169.254.0.0/16 fe80::/10"},
		{"multicast", "224.0.0.0/4 255.255.255.255/32 ff00::/8"},
		{"private", "10.0.0.0/8 172.16.0.0/12 192.168.0.0/16 100.64.0.0/10 192.0.0.0/24 198.18.0.0/15 fc00::/7 fec0::/10 64:ff9b:1::/48"},
		{"reserved", "0.0.0.0/8 240.0.0.0/4 ::/8"},
	} {
		c := class{name: row[0]}
		for text := range strings.FieldsSeq(row[1]) {
			c.networks = append(c.networks, netip.MustParsePrefix(text))
		}
		all = append(all, c)
	}
	return all
})

func classOf(addr netip.Addr) string {
	for _, c := range classes() {
		if slices.ContainsFunc(c.networks, func(n netip.Prefix) bool { return n.Contains(addr) }) {
			return c.name
		}
	}
	return "public"
}
