// Package filter is the contract between the enforcer and the kernel's packet filters, XDP and nftables.
package filter

import (
	"net/netip"
	"time"
)

// Mode names a way of dropping packets.
type Mode string

// The modes, fastest first.
const (
	Native   Mode = "native"
	Generic  Mode = "generic"
	NFTables Mode = "nftables"
)

// List is one of the kernel's lists of prefixes.
type List uint8

// The lists. An entry of Allowed beats all others.
const (
	Allowed List = iota
	// Addresses holds single clients: IPv4 addresses and IPv6 /64s.
	Addresses
	// Networks holds wider prefixes.
	Networks
	NumLists
)

// Capacity is the most entries in each list.
type Capacity [NumLists]int

// Forever is the life of an entry that does not expire. It fits every clock and every kernel's timeouts.
const Forever = 10 * 365 * 24 * time.Hour

// Entry is a masked prefix of at most 64 bits, and the time that it has left.
type Entry struct {
	Prefix netip.Prefix
	Left   time.Duration
}

// Scope is what one limit on SYNs counts.
type Scope uint8

// The scopes, in the order in which a SYN is checked.
const (
	PerAddress Scope = iota
	PerNetwork
	Overall
	NumScopes
)

// Limit is a token bucket.
type Limit struct {
	PerSecond float64
	Burst     int
}

// Rules say which packets the lists and limits apply to.
type Rules struct {
	// Ports are the protected ones. Without any, all are protected, and echo requests too.
	Ports []uint16
	// Spared ports are never protected.
	Spared []uint16
	// Local is the first and last port of the host's own connections. Unless Ports names it, only a SYN is dropped there.
	Local [2]uint16

	// DropBans gives the bans effect.
	DropBans bool
	// CountSYNs turns the limits on, and DropSYNs gives them effect.
	CountSYNs, DropSYNs bool
	Limits              [NumScopes]Limit
}

// Counters count packets since the kernel's state was made.
type Counters struct {
	// Banned counts the packets dropped by bans.
	Banned uint64
	// Excess counts SYNs by the first limit that they exceeded, and SYNDrops those of them that were dropped.
	Excess   [NumScopes]uint64
	SYNDrops uint64
}

// Burst counts the SYNs by which an address or a network exceeded its limit.
type Burst struct {
	Prefix netip.Prefix
	Excess uint64
}

// State is what can be told of a filter without owning it.
type State struct {
	Mode   Mode
	Paused bool
	Counters
}

// Filter is one interface's packet filter. Its state outlives it. It is not safe for concurrent use.
type Filter interface {
	// Capacity may be less than was asked for.
	Capacity() Capacity
	// Put adds entries, or replaces their expiry.
	Put(list List, entries []Entry) error
	// Delete ignores prefixes that are absent.
	Delete(list List, prefixes []netip.Prefix) error
	// Scan hands over a list in parts, which may be empty. The visitor may change the list, and may or may not then be shown its changes.
	Scan(list List, visit func([]Entry)) error
	// Apply puts rules in force, takes over from an earlier process's filter, and repairs what was removed.
	// Until the first call, that earlier filter stays in force.
	Apply(rules Rules) error
	State() (State, error)
	// TakeBursts gives the bursts since the last call.
	TakeBursts() ([]Burst, error)
	// Close leaves the kernel as it is.
	Close() error
}

// ClientBits is the length of one client's prefix.
func ClientBits(addr netip.Addr) int { return min(addr.BitLen(), 64) }

// NetworkBits is the length of the prefixes that PerNetwork counts.
func NetworkBits(addr netip.Addr) int {
	if addr.Is4() {
		return 24
	}
	return 48
}

// BanList is the list that a ban on the prefix belongs in.
func BanList(prefix netip.Prefix) List {
	if prefix.Bits() == ClientBits(prefix.Addr()) {
		return Addresses
	}
	return Networks
}

// Inspect gives a filter's state, and counts the unexpired entries of each list.
func Inspect(f Filter) (_ *State, live [NumLists]int, err error) {
	for list := range NumLists {
		err := f.Scan(list, func(entries []Entry) {
			for _, entry := range entries {
				if entry.Left > 0 {
					live[list]++
				}
			}
		})
		if err != nil {
			return nil, live, err
		}
	}
	state, err := f.State()
	return &state, live, err
}
