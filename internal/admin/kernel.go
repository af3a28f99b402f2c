package admin

import "github.com/levee/levee/internal/xdp"

// Kernel describes this levee's packet filter.
type Kernel struct {
	xdp.Status
	// Unattached is why there is no filter, in which case the status has only the interface.
	Unattached string `json:"unattached,omitempty"`
	// BurstsSent counts the reports of excess SYNs that went to detection, and BurstsLost those that failed to.
	BurstsSent uint64 `json:"bursts_sent"`
	BurstsLost uint64 `json:"bursts_lost"`
}

// Enforcement says where a decision is carried out.
type Enforcement struct {
	ID string `json:"id"`
	// Layer is the first that a client meets.
	Layer xdp.Layer `json:"layer"`
	// Text is a sentence for people, which also says why it is no earlier layer.
	Text string `json:"text"`
}

func (m emitter) kernel(k *Kernel) {
	if k == nil {
		return
	}
	emit := func(name, help string, value float64, labels ...string) {
		m.emit("kernel_"+name, help, value, append(labels, "interface", k.Interface)...)
	}
	if emit("attached", "1 if the packet filter could be attached.", oneIf(k.Unattached == "")); k.Unattached != "" {
		return
	}
	emit("mode", "1 for the mode that the filter got.", 1, "mode", k.Mode)
	emit("in_step", "0 from a failed write until the kernel is repaired.", oneIf(k.Failure == ""))
	emit("paused", "1 while the switch that stops all dropping is on.", oneIf(k.Paused))
	emit("bans_wanted", "Bans that belong in the kernel.", float64(k.Wanted))
	emit("bans_in_force", "Those of them that are there.", float64(k.InForce))
	emit("bans_overflow", "Bans that found their map full.", float64(k.Overflow))
	emit("allowed", "Prefixes that are never dropped.", float64(k.Allowed))
	emit("repairs_total", "Entries that differed from the decisions.", float64(k.Repairs))
	for cause, count := range map[string]uint64{"ban": k.BanDrops, "syn": k.SYNDrops} {
		emit("drops_total", "Packets dropped since the filter was first attached.", float64(count), "cause", cause)
	}
	for limit, count := range map[string]uint64{"address": k.AddressExcess, "network": k.NetworkExcess, "overall": k.OverallExcess} {
		emit("excess_syns_total", "SYNs by the first limit that they exceeded.", float64(count), "limit", limit)
	}
	emit("bursts_sent_total", "Reports of excess SYNs that went to detection.", float64(k.BurstsSent))
	emit("bursts_lost_total", "Reports of excess SYNs that did not reach it.", float64(k.BurstsLost))
	if !k.ReconciledAt.IsZero() {
		emit("reconciled_timestamp_seconds", "When the kernel was last compared with the decisions.", float64(k.ReconciledAt.Unix()))
	}
}
