// Package crawlers tells search crawlers from those who only claim to be one: by the operators' published
// address ranges, or by forward-confirmed reverse DNS.
package crawlers

import (
	_ "embed"
	"fmt"
	"io"
	"net/netip"
	"os"
	"sync"

	"github.com/gaissmai/bart"
)

// builtinCSV holds the operators' published ranges, as listed by TecharoHQ/anubis in August 2026.
//
//go:embed ranges.csv
var builtinCSV []byte

// Whoever is in a range is never acted on, so a range wider than any crawler needs is a mistake or an attack.
const (
	widestIPv4   = 16
	widestIPv6   = 32
	maxFileBytes = 8 << 20
)

// entry is one range of one crawler.
type entry struct {
	crawler string
	prefix  netip.Prefix
}

// Ranges maps addresses to the crawlers that own them. It never changes, so goroutines may share it.
// A nil Ranges holds nothing.
type Ranges struct {
	table   bart.Table[string]
	entries []entry
}

func newRanges(entries []entry) *Ranges {
	r := &Ranges{entries: entries}
	for _, e := range entries {
		r.table.Insert(e.prefix, e.crawler)
	}
	return r
}

// Builtin returns the ranges that ship in the binary.
func Builtin() *Ranges { return builtin() }

var builtin = sync.OnceValue(func() *Ranges {
	entries, err := parseCSV(builtinCSV)
	if err != nil {
		panic(fmt.Errorf("built-in crawler ranges: %w", err))
	}
	return newRanges(entries)
})

// LoadRanges reads a CSV file of crawler,range. The error for a missing file wraps fs.ErrNotExist.
func LoadRanges(path string) (*Ranges, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("crawler ranges: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("crawler ranges: %w", err)
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("crawler ranges %s: the file is larger than %d MiB", path, maxFileBytes>>20)
	}
	entries, err := parseCSV(data)
	if err != nil {
		return nil, fmt.Errorf("crawler ranges %s: %w", path, err)
	}
	return newRanges(entries), nil
}

// Lookup names the crawler whose range holds the address. It does not allocate.
func (r *Ranges) Lookup(addr netip.Addr) (name string, ok bool) {
	if r == nil || !addr.IsValid() {
		return "", false
	}
	return r.table.Lookup(addr.Unmap().WithZone(""))
}

// Overlaps says whether any address of the network belongs to a crawler.
func (r *Ranges) Overlaps(network netip.Prefix) bool {
	return r != nil && network.IsValid() && r.table.OverlapsPrefix(canonical(network))
}

// Networks gives every range.
func (r *Ranges) Networks() (networks []netip.Prefix) {
	for i := range r.Len() {
		networks = append(networks, r.entries[i].prefix)
	}
	return networks
}

// Len is the number of ranges.
func (r *Ranges) Len() int {
	if r == nil {
		return 0
	}
	return len(r.entries)
}

// canonical clears the host bits and turns an IPv4-mapped network into an IPv4 one.
func canonical(p netip.Prefix) netip.Prefix {
	const mappedBits = 96
	if p.Addr().Is4In6() && p.Bits() >= mappedBits {
		p = netip.PrefixFrom(p.Addr().Unmap(), p.Bits()-mappedBits)
	}
	return p.Masked()
}

// parseRange reads a network or a single address, and refuses one that is too wide.
func parseRange(text string) (netip.Prefix, error) {
	prefix, err := readPrefix(text)
	if err != nil {
		return netip.Prefix{}, err
	}
	widest := widestIPv6
	if prefix.Addr().Is4() {
		widest = widestIPv4
	}
	if prefix.Bits() < widest {
		return netip.Prefix{}, fmt.Errorf("%s is wider than /%d, too wide for a crawler", prefix, widest)
	}
	return prefix, nil
}

func readPrefix(text string) (netip.Prefix, error) {
	if prefix, err := netip.ParsePrefix(text); err == nil {
		return canonical(prefix), nil
	}
	if addr, err := netip.ParseAddr(text); err == nil && addr.Zone() == "" {
		return canonical(netip.PrefixFrom(addr, addr.BitLen())), nil
	}
	return netip.Prefix{}, fmt.Errorf("%.60q is not an address or a range such as 192.0.2.0/24", text)
}
