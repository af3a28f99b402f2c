package format

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/levee/levee/internal/forwarded"
	"github.com/levee/levee/schemas"
)

// setPeer takes the client from the field in which the gateway reports its peer.
func (p *Parser) setPeer(e *schemas.Event, peer string) error {
	var ok bool
	if e.Client, ok = forwarded.Address(peer); ok {
		return nil
	}
	e.Client = netip.Addr{}
	name := strings.ToLower(strings.TrimSuffix(peer, "."))
	switch {
	case name == "unix:" || name == "unix":
		// A peer on a Unix socket is on the gateway's own host.
		e.Client = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	case strings.Contains(peer, ","):
		return p.setFromList(e, peer)
	case forwarded.IsHostName(peer):
		e.ClientName = name
	default:
		return errClient
	}
	return nil
}

// setFromList takes the client from a forwarded list whose sender is not logged, so anyone may have written it.
func (p *Parser) setFromList(e *schemas.Event, list string) error {
	last, rest := forwarded.LastHop(list)
	addr, ok := forwarded.Address(last)
	if !ok {
		return errClient
	}
	e.Client, e.ClientName, e.ClientUnverified = addr, "", true
	p.follow(e, rest)
	return nil
}

// follow reads a forwarded list from the right for as long as the hop that wrote the entry is trusted.
func (p *Parser) follow(e *schemas.Event, list string) {
	if list == "" || list == "-" {
		return
	}
	if len(p.proxies) == 0 {
		p.Forwarding.note(e.Client, list)
		return
	}
	p.proxies.Follow(e, list)
}

// fewPeers is the most public peers that are still taken for a set of proxies.
const fewPeers = 8

// Forwarding gathers signs that a log was written behind a proxy that nobody declared.
type Forwarding struct {
	lines       int64 // with a public forwarded address other than the peer
	fromPrivate int64
	peers       [fewPeers + 1]netip.Addr
	peerCount   int
}

func (f *Forwarding) note(peer netip.Addr, list string) {
	hop, _ := forwarded.LastHop(list)
	if addr, ok := forwarded.Address(hop); !ok || addr == peer || forwarded.IsPrivate(addr) || !peer.IsValid() {
		return
	}
	f.lines++
	if forwarded.IsPrivate(peer) {
		f.fromPrivate++
	}
	if f.peerCount < len(f.peers) && !slices.Contains(f.peers[:f.peerCount], peer) {
		f.peers[f.peerCount] = peer
		f.peerCount++
	}
}

// Suspicious returns how many lines seem to have come through a proxy, if they are most of the events.
// A few prove nothing, since any client can send the header.
func (f *Forwarding) Suspicious(events int64) int64 {
	lines := f.fromPrivate
	if f.peerCount <= fewPeers {
		lines = f.lines
	}
	if lines*2 <= events {
		return 0
	}
	return lines
}
