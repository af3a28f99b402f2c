package forwarded

import (
	"net/netip"
	"strings"
)

// maxPortBytes is generous, since only the address matters.
const maxPortBytes = 20

// Address reads an IP address, with or without brackets and a port. It unmaps IPv4 and drops any zone.
func Address(s string) (netip.Addr, bool) {
	if addr, n := IPv4Prefix(s); n > 0 && (n == len(s) || isPort(s[n:])) {
		return addr, true
	}
	if strings.HasPrefix(s, "[") {
		end := strings.IndexByte(s, ']')
		if end < 0 || end+1 < len(s) && !isPort(s[end+1:]) {
			return netip.Addr{}, false
		}
		s = s[1:end]
	}
	// Most other text fails here, before ParseAddr allocates an error.
	if strings.Count(s, ":") < 2 {
		return netip.Addr{}, false
	}
	s, zone, _ := strings.Cut(s, "%")
	addr, err := netip.ParseAddr(s)
	return Unmap(addr), err == nil && !strings.ContainsAny(zone, " ,\"")
}

// translated is where NAT64 and SIIT put the IPv4 internet (RFC 6052). As one /64 it would be one client.
var translated = netip.MustParsePrefix("64:ff9b::/96")

// Unmap gives the IPv4 address that a mapped or a translated address stands for.
// No translator may give a private one, so such a source cannot pose as a trusted proxy.
func Unmap(addr netip.Addr) netip.Addr {
	if translated.Contains(addr) {
		bytes := addr.As16()
		if inner := netip.AddrFrom4([4]byte(bytes[12:])); inner.IsGlobalUnicast() && !inner.IsPrivate() {
			return inner
		}
	}
	return addr.Unmap()
}

// IPv4Prefix reads the IPv4 address that s begins with, and returns its length or 0.
func IPv4Prefix(s string) (netip.Addr, int) {
	var octets [4]byte
	i := 0
	for part := range octets {
		if part > 0 {
			if i == len(s) || s[i] != '.' {
				return netip.Addr{}, 0
			}
			i++
		}
		start, value := i, 0
		for ; i < len(s) && i < start+3 && isDigit(s[i]); i++ {
			value = value*10 + int(s[i]-'0')
		}
		if i == start || value > 255 || s[start] == '0' && i > start+1 {
			return netip.Addr{}, 0
		}
		octets[part] = byte(value)
	}
	return netip.AddrFrom4(octets), i
}

func isPort(s string) bool {
	if len(s) < 2 || len(s) > maxPortBytes || s[0] != ':' {
		return false
	}
	for i := 1; i < len(s); i++ {
		if !isDigit(s[i]) {
			return false
		}
	}
	return true
}

func isDigit(c byte) bool { return c-'0' <= 9 }

// CutPort removes a final ":port". Use it where a port is always logged, so that IPv6 needs no brackets.
func CutPort(s string) (host string, found bool) {
	if i := strings.LastIndexByte(s, ':'); i >= 0 && isPort(s[i:]) {
		return s[:i], true
	}
	return s, false
}

// IsPrivate reports whether an address cannot be that of a client on the internet.
func IsPrivate(addr netip.Addr) bool {
	carrierNAT := netip.PrefixFrom(netip.AddrFrom4([4]byte{100, 64}), 10)
	return addr.IsPrivate() || addr.IsLoopback() || addr.IsLinkLocalUnicast() || addr.IsUnspecified() || carrierNAT.Contains(addr)
}

// IsHostName reports whether s has the form of a DNS name, which a damaged address has not.
func IsHostName(s string) bool {
	if s == "" || len(s) > 254 || s[0] == '-' || s[0] == '.' {
		return false
	}
	lastLabelHasLetter := false
	for i := range len(s) {
		switch c := s[i]; {
		case c|0x20 >= 'a' && c|0x20 <= 'z':
			lastLabelHasLetter = true
		case c == '.':
			lastLabelHasLetter = lastLabelHasLetter && i == len(s)-1
		case !isDigit(c) && c != '-' && c != '_':
			return false
		}
	}
	return lastLabelHasLetter
}

// Site turns a Host header into a site name: lower case, with no port, brackets or final dot.
func Site(host string) string {
	if i := strings.IndexByte(host, ':'); i >= 0 {
		if end := strings.IndexByte(host, ']'); host[0] == '[' && end > 0 && strings.Count(host[:end], ":") > 1 {
			host = host[1:end]
		} else if strings.IndexByte(host[i+1:], ':') < 0 {
			host = host[:i]
		}
	}
	for host != "" && host[len(host)-1] == '.' {
		host = host[:len(host)-1]
	}
	if host == "-" || host == "_" {
		return ""
	}
	return strings.ToLower(host)
}
