package main

import (
	"slices"

	"github.com/levee/levee/internal/admin"
)

func showKernel(field statusField, k *admin.Kernel) {
	switch {
	case k == nil:
		return
	case k.Unattached != "":
		field("Kernel", "%s: not attached; the warning below says why", k.Interface)
		return
	case k.Why != "":
		field("Kernel", "%s: %s mode (%s)", k.Interface, k.Mode, k.Why)
	default:
		field("Kernel", "%s: %s mode, the fastest", k.Interface, k.Mode)
	}
	if k.ReconciledAt.IsZero() && k.Failure == "" {
		field("", "bans: any from an earlier run hold until the decisions are known")
	} else {
		field("", "bans: %s wanted, %s in force, %s without room; %s repairs",
			comma(uint64(k.Wanted)), comma(uint64(k.InForce)), comma(uint64(k.Overflow)), comma(k.Repairs))
	}
	field("", "packets dropped: %s by bans, %s by limits on SYNs", comma(k.BanDrops), comma(k.SYNDrops))
	if k.AddressExcess+k.NetworkExcess+k.OverallExcess > 0 {
		field("", "SYNs in excess: %s by address, %s by network, %s overall; %s reports sent",
			comma(k.AddressExcess), comma(k.NetworkExcess), comma(k.OverallExcess), comma(k.BurstsSent))
	}
}

// enforcement says where a decision is carried out, if that is known.
func (s *screen) enforcement(indent, id string, layers []admin.Enforcement) {
	if i := slices.IndexFunc(layers, func(e admin.Enforcement) bool { return e.ID == id }); i >= 0 {
		s.line(indent, "%s", layers[i].Text)
	}
}
