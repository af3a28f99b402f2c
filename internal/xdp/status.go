package xdp

import (
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/xdp/internal/filter"
	"github.com/levee/levee/schemas"
)

// Status says whether the kernel does what the decisions ask. Bans are counted by prefix, and an expired one
// leaves the counts at the next reconciliation. The counts of packets are up to a second old.
type Status struct {
	Interface string `json:"interface"`
	// Mode is "native", "generic" or "nftables", and Why says why it is no faster one.
	Mode string `json:"mode"`
	Why  string `json:"why,omitempty"`
	// Paused says that the switch which stops all dropping is on.
	Paused bool `json:"paused"`

	// Wanted counts the bans that belong in the kernel, and InForce those of them that are there.
	Wanted  int `json:"bans_wanted"`
	InForce int `json:"bans_in_force"`
	// Overflow counts the bans that are left to the gate because their list is full.
	Overflow int `json:"bans_overflow"`
	// Allowed counts the prefixes that are never dropped.
	Allowed int `json:"allowed"`

	// BanDrops and SYNDrops count packets. They outlive the process, as do the counts of excess.
	BanDrops uint64 `json:"ban_drops"`
	SYNDrops uint64 `json:"syn_drops"`
	// The counts of excess are SYNs by the first limit that they exceeded, whether dropped or not.
	AddressExcess uint64 `json:"syn_excess_address"`
	NetworkExcess uint64 `json:"syn_excess_network"`
	OverallExcess uint64 `json:"syn_excess_overall"`

	// ReconciledAt is when the kernel was last compared with the decisions, and Repairs counts the entries found to differ.
	ReconciledAt time.Time `json:"reconciled_at,omitzero"`
	Repairs      uint64    `json:"repairs"`
	// Failure is set from a failure until a reconciliation succeeds.
	Failure string `json:"failure,omitempty"`

	dropsBans bool
}

func statusOf(device string, state filter.State) Status {
	return Status{
		Interface: device, Mode: string(state.Mode), Paused: state.Paused, BanDrops: state.Banned, SYNDrops: state.SYNDrops,
		AddressExcess: state.Excess[filter.PerAddress], NetworkExcess: state.Excess[filter.PerNetwork], OverallExcess: state.Excess[filter.Overall],
	}
}

// Status never waits.
func (e *Enforcer) Status() Status { return *e.status.Load() }

func (e *Enforcer) publish() {
	s, allowed := statusOf(e.options.Settings.XDP.Interface, e.state), e.mirrors[filter.Allowed]
	s.Why, s.ReconciledAt, s.Allowed, s.Repairs = e.kernel.why, e.reconciledAt, allowed.inForce, allowed.repairs
	s.dropsBans = e.applied != nil && e.applied.DropBans && !s.Paused
	for _, m := range e.mirrors[filter.Addresses:] {
		s.Wanted, s.Repairs = s.Wanted+m.wanted, s.Repairs+m.repairs
		if s.dropsBans {
			s.InForce += m.inForce
		}
		s.Overflow += max(m.wanted-e.kernel.Capacity()[m.list], 0)
	}
	if room := e.kernel.Capacity()[filter.Allowed]; allowed.wanted > room {
		s.Failure = fmt.Sprintf("%d prefixes are allowed and the kernel has room for %d, so it drops nothing", allowed.wanted, room)
	} else if e.err != nil {
		s.Failure = oneLine(e.err)
	}
	if last := e.status.Swap(&s); last != nil && last.Overflow == 0 && s.Overflow > 0 {
		e.options.Log.Warn("the kernel's list of bans is full, so the gate alone enforces further ones; see xdp.max_addresses and xdp.max_networks")
	}
	if s.Failure != "" && s.Failure != e.loggedErr {
		e.loggedErr = s.Failure
		e.options.Log.Warn("the kernel's packet filter is out of step; the gate goes on enforcing", "error", s.Failure)
	}
}

func oneLine(err error) string { return strings.ReplaceAll(err.Error(), "\n", "; ") }

// Layer is where a decision is enforced.
type Layer string

// The layers. A gate also enforces what the kernel does.
const (
	LayerNone     Layer = "none"
	LayerGate     Layer = "gate"
	LayerXDP      Layer = "xdp"
	LayerNFTables Layer = "nftables"
	// LayerKernel is either of those two, on another host.
	LayerKernel Layer = "kernel"
)

// Layer gives the first layer that enforces a decision now. Unless that is the kernel, it also says why not.
// LayerGate does not say that a gate is running.
func (e *Enforcer) Layer(d *schemas.Decision) (layer Layer, why string) {
	p, status, now := e.policy.Load(), e.Status(), e.options.Now()
	list, prefix, fit := placeOf(d)
	switch {
	case d.Observed:
		return LayerNone, "it was made while levee only observed"
	case !d.InForce(now):
		return LayerNone, "it has ended, or not yet begun"
	case d.Action == schemas.Allow:
		return LayerNone, "an allow stops nobody"
	case !p.enforcesAny(d.Site):
		return LayerNone, "enforce is off"
	case !fit:
		return LayerGate, unfit(d)
	case p.lookup.LookupPrefix(prefix) || e.isAllowed(prefix, now):
		return LayerGate, "the address is allowed, a proxy's or the host's own, so the kernel never drops it"
	case p.ceiling < schemas.Ban:
		return LayerGate, "enforce is below ban on a site that the interface serves"
	case status.Paused:
		return LayerGate, "the kernel's filter is paused"
	}
	switch wanted, held := e.mirrors[list].lookUp(prefix); {
	case held > now.UnixNano() && status.dropsBans && status.Mode == string(filter.NFTables):
		return LayerNFTables, ""
	case held > now.UnixNano() && status.dropsBans:
		return LayerXDP, ""
	case wanted <= now.UnixNano() && !holdsOnAll(d, p.sites):
		return LayerGate, notEverySite
	case status.Failure != "":
		return LayerGate, status.Failure
	case status.Overflow > 0:
		return LayerGate, "the kernel's list is full"
	}
	return LayerGate, "it has not yet reached the kernel"
}

const notEverySite = "it does not hold for every site that the interface serves"

func holdsOnAll(d *schemas.Decision, sites []string) bool {
	return d.Site == schemas.AllSites || len(sites) == 1 && sites[0] == d.Site
}

// Unfit says why a decision would by itself stay out of a kernel under these settings, or gives "".
func Unfit(d *schemas.Decision, settings *config.Config) string {
	if why := unfit(d); why != "" || holdsOnAll(d, settings.XDPSites()) {
		return why
	}
	return notEverySite
}

// Drops reports whether the kernel drops the packets of a whole prefix, by a ban on it or on a wider one.
func (e *Enforcer) Drops(prefix netip.Prefix) bool {
	now := e.options.Now()
	if !e.Status().dropsBans || e.isAllowed(prefix, now) {
		return false
	}
	for bits := range prefix.Bits() + 1 {
		wider := netip.PrefixFrom(prefix.Addr(), bits).Masked()
		if _, held := e.mirrors[filter.BanList(wider)].lookUp(wider); held > now.UnixNano() {
			return true
		}
	}
	return false
}

// isAllowed reports whether an allow covers the whole of a prefix.
func (e *Enforcer) isAllowed(prefix netip.Prefix, now time.Time) bool {
	for bits := range prefix.Bits() + 1 {
		if wanted, _ := e.mirrors[filter.Allowed].lookUp(netip.PrefixFrom(prefix.Addr(), bits).Masked()); wanted > now.UnixNano() {
			return true
		}
	}
	return false
}
