// Package surges holds harmless surges and odd but honest traffic. Every step that levee takes in one of them is a mistake.
package surges

import (
	"net/netip"
	"slices"

	"github.com/levee/levee/internal/sim"
)

// All lists the cases.
var All = slices.Concat(crowds, intermediaries, mishaps, media, forms, lookups, machines, apps, calls, repeaters, pastimes, skimmers, deadEnds, burdens)

// audience hands out browsers as networks place them: a fifth on IPv6, and a tenth behind their carriers' gateways.
func audience(w *sim.World, kind string) func() sim.Client {
	gateways := make([]netip.Addr, 30)
	for i := range gateways {
		gateways[i] = w.Address()
	}
	return func() sim.Client {
		person := w.Person().As(w.CommonBrowser()).OfKind(kind)
		if draw := w.Float64(); draw < 0.2 {
			person.Addr = w.Address6()
		} else if draw < 0.3 {
			person.Addr = gateways[w.IntN(len(gateways))]
		}
		return person
	}
}

// beside gives another client at the same address.
func beside(w *sim.World, c sim.Client, kind string) sim.Client {
	other := w.Person().OfKind(kind)
	other.Addr = c.Addr
	return other
}

// pool hands out the addresses that one operator has in a few /24s, any of them at any time.
func pool(w *sim.World, networks, hostsEach int) func() netip.Addr {
	bases := make([][4]byte, networks)
	for i := range bases {
		bases[i] = w.Address().As4()
	}
	return func() netip.Addr {
		bytes := bases[w.IntN(networks)]
		bytes[3] = byte(1 + w.IntN(hostsEach))
		return netip.AddrFrom4(bytes)
	}
}
