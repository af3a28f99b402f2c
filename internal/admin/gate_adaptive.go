package admin

import "time"

// AdaptiveQuota is an adaptive quota on one site. What is not known is 0.
type AdaptiveQuota struct {
	Quota           string  `json:"quota"`
	Site            string  `json:"site"`
	Ratio           float64 `json:"ratio"`
	BaselineSeconds float64 `json:"baseline_seconds"`
	P95Seconds      float64 `json:"p95_seconds"`
	ErrorRate       float64 `json:"error_rate"`
}

// HotKey is a rule for hot keys on one site. Its figures are those of enforcer.HotKeyStats.
type HotKey struct {
	Name      string  `json:"name"`
	Site      string  `json:"site"`
	Threshold float64 `json:"threshold"`
	Peers     int     `json:"peers"`
	Found     uint64  `json:"found"`
	Excess    uint64  `json:"excess"`
}

// Devices has the figures of enforcer.DeviceStats.
type Devices struct {
	Scored      int       `json:"scored"`
	Established int       `json:"established"`
	Reduced     uint64    `json:"reduced"`
	Passes      uint64    `json:"passes"`
	GraceUntil  time.Time `json:"grace_until,omitzero"`
}

func (m emitter) adaptive(g *Gate) {
	for _, q := range g.Adaptive {
		emit := func(name, help string, value float64) {
			m.emit("gate_adaptive_"+name, help, value, "quota", q.Quota, "site", q.Site)
		}
		emit("ratio", "What an adaptive quota's limit is multiplied by.", q.Ratio)
		emit("baseline_seconds", "The p95 at which its limit is as written, or 0 until that is learned.", q.BaselineSeconds)
		emit("p95_seconds", "The p95 of its requests in the last period, or 0 without data.", q.P95Seconds)
		emit("error_ratio", "The share of its requests that failed in the last period.", q.ErrorRate)
	}
	for _, k := range g.HotKeys {
		emit := func(name, help string, value float64) {
			m.emit("gate_hot_key_"+name, help, value, "name", k.Name, "site", k.Site)
		}
		emit("threshold", "Requests in a period to which an id is held, or 0 with too few peers.", k.Threshold)
		emit("found_total", "Ids that became hot.", float64(k.Found))
		emit("excess_total", "Requests for hot ids that were refused, or would have been.", float64(k.Excess))
	}
	if d := g.Devices; d != nil {
		const help = "Devices with a score in the gate's memory, by whether it reaches the threshold."
		m.emit("gate_devices", help, float64(d.Established), "standing", "established")
		m.emit("gate_devices", help, float64(d.Scored-d.Established), "standing", "low")
		m.emit("gate_device_reduced_total", "Requests that had a share of their quotas for their device's score.", float64(d.Reduced))
		m.emit("gate_device_passes_total", "Passed challenges that counted for a device.", float64(d.Passes))
	}
}
