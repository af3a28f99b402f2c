package feeds

import (
	"errors"
	"math"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

var (
	errAddress = errors.New("no address, network or range")
	errScore   = errors.New("a score that is no number from 0 to 100, or to fields.max_score")
	errExpiry  = errors.New("an expiry that is neither like 2030-01-31T12:00:00Z nor in Unix seconds")
	errLong    = errors.New("more than 4 KiB")
)

// appendNetworks reads an address with or without a port, a network, or a range such as 192.0.2.1-192.0.2.9.
func appendNetworks(to []netip.Prefix, text string) (_ []netip.Prefix, ok bool) {
	if from, until, isRange := strings.Cut(text, "-"); isRange {
		first, okFirst := readAddress(strings.TrimSpace(from))
		last, okLast := readAddress(strings.TrimSpace(until))
		if !okFirst || !okLast || first.Is4() != last.Is4() || last.Less(first) {
			return to, false
		}
		return appendRange(to, first, last), true
	}
	if !strings.Contains(text, "/") {
		addr, ok := readAddress(text)
		return append(to, netip.PrefixFrom(addr, addr.BitLen())), ok
	}
	prefix, err := netip.ParsePrefix(text)
	return append(to, prefix), err == nil
}

func holdsNetworks(text string) bool {
	_, ok := appendNetworks(nil, text)
	return ok
}

func readAddress(text string) (netip.Addr, bool) {
	addr, err := netip.ParseAddr(text)
	if err != nil {
		var withPort netip.AddrPort
		withPort, err = netip.ParseAddrPort(text)
		addr = withPort.Addr()
	}
	return addr.Unmap(), err == nil && addr.Zone() == ""
}

// appendRange covers a range exactly, with the fewest networks.
func appendRange(to []netip.Prefix, first, last netip.Addr) []netip.Prefix {
	for first.IsValid() && !last.Less(first) {
		prefix := netip.PrefixFrom(first, first.BitLen())
		for prefix.Bits() > 0 {
			wider := netip.PrefixFrom(first, prefix.Bits()-1)
			if wider.Masked() != wider || last.Less(lastOf(wider)) {
				break
			}
			prefix = wider
		}
		to, first = append(to, prefix), lastOf(prefix).Next()
	}
	return to
}

func lastOf(prefix netip.Prefix) netip.Addr {
	raw, hostBits := prefix.Addr().As16(), prefix.Addr().BitLen()-prefix.Bits()
	for i := len(raw) - 1; hostBits > 0; i, hostBits = i-1, hostBits-8 {
		raw[i] |= 0xff >> max(8-hostBits, 0)
	}
	if prefix.Addr().Is4() {
		return netip.AddrFrom16(raw).Unmap()
	}
	return netip.AddrFrom16(raw)
}

// readNumber also takes 85% and 85,5.
func readNumber(text string) (float64, bool) {
	number, err := strconv.ParseFloat(strings.Replace(strings.TrimSpace(strings.TrimSuffix(text, "%")), ",", ".", 1), 64)
	return number, err == nil && number >= 0 && !math.IsInf(number, 0)
}

// readExpiry gives Unix seconds, or 0 for none. A time without a zone is in UTC.
func readExpiry(text string) (int64, bool) {
	// A smaller number is a length of time, or a spreadsheet's day. A greater one is in milliseconds.
	const earliest, latest = 1e9, 1e11
	if text == "" || text == "0" || strings.EqualFold(text, "never") {
		return 0, true
	}
	if number, ok := readNumber(text); ok {
		if number >= latest {
			number /= 1000
		}
		return int64(min(number, latest)), number >= earliest && number < latest
	}
	text = strings.Replace(strings.TrimSuffix(text, " UTC"), " ", "T", 1)
	for _, layout := range [...]string{
		time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05Z07", "2006-01-02T15:04", time.DateOnly,
	} {
		if at, err := time.Parse(layout, text); err == nil {
			return max(at.Unix(), 1), true
		}
	}
	return 0, false
}
