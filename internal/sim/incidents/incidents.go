// Package incidents holds attacks and surges after what operators report of real sites, written without regard to the detector.
package incidents

import (
	"net/netip"
	"slices"

	"github.com/levee/levee/internal/sim"
)

// All is the attacks, then the surges.
var All = slices.Concat(pageAttacks, serviceAttacks, pageSurges, serviceSurges)

const (
	onset = sim.Onset
	end   = sim.End
)

// phone gives an honest app, at an address that is drawn as a visitor's is.
func phone(w *sim.World, kind string) sim.Client { return w.Visitor(kind).As(w.App().Agent) }

// bot gives an abuser under an agent that real visitors have.
func bot(w *sim.World, kind string, onStop sim.Reaction) sim.Client {
	c := w.Bot().As(w.CommonBrowser()).OfKind(kind)
	c.OnStop = onStop
	return c
}

// neighbours gives up to 250 addresses of one /24.
func neighbours(w *sim.World, n int) []netip.Addr {
	network, addrs := w.Address().As4(), make([]netip.Addr, n)
	for i, host := range w.Perm(250)[:n] {
		network[3] = byte(2 + host)
		addrs[i] = netip.AddrFrom4(network)
	}
	return addrs
}

func scattered(w *sim.World, n int) []netip.Addr {
	addrs := make([]netip.Addr, n)
	for i := range addrs {
		addrs[i] = w.Address()
	}
	return addrs
}

func behind(w *sim.World, c sim.Client, addrs []netip.Addr) sim.Client {
	c.Addr = addrs[w.IntN(len(addrs))]
	return c
}

// postBare posts without a referer, as apps and scripts do.
func postBare(c sim.Client, at float64, target string, status int, bytes int64) {
	c.Send(at, sim.Request{Method: "POST", Target: target, Status: status, Bytes: bytes})
}
