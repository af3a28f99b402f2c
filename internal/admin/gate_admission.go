package admin

// Admission describes the cap on requests at the origin. The counts are those of enforcer.AdmissionStats.
type Admission struct {
	InFlight int `json:"in_flight"`
	// MaxInFlight is 0 without a cap.
	MaxInFlight int  `json:"max_in_flight"`
	Waiting     int  `json:"waiting"`
	Shedding    bool `json:"shedding"`
	// Admitted and Shed are by line.
	Admitted   map[string]uint64 `json:"admitted"`
	Shed       map[string]uint64 `json:"shed"`
	Reasons    map[string]uint64 `json:"reasons"`
	Unenforced uint64            `json:"unenforced"`

	ProxyRetries       uint64 `json:"proxy_retries"`
	ProxyRetriesDenied uint64 `json:"proxy_retries_denied"`
	Fallbacks          uint64 `json:"fallbacks"`
	LastGood           uint64 `json:"last_good"`
	KeptURLs           int    `json:"kept_urls"`
	KeptBytes          int    `json:"kept_bytes"`
}

func (m emitter) admission(a *Admission) {
	if a == nil {
		return
	}
	m.emit("gate_admission_in_flight", "Requests that await the origin's answer.", float64(a.InFlight))
	m.emit("gate_admission_places", "The cap on them, or 0.", float64(a.MaxInFlight))
	m.emit("gate_admission_waiting", "Requests that wait for a place.", float64(a.Waiting))
	for line, count := range a.Admitted {
		const help = "Requests by their line, and whether they got a place."
		m.emit("gate_admission_requests_total", help, float64(count), "line", line, "result", "admitted")
		m.emit("gate_admission_requests_total", help, float64(a.Shed[line]), "line", line, "result", "shed")
	}
	for reason, count := range a.Reasons {
		m.emit("gate_admission_shed_total", "Requests by why they got no place.", float64(count), "reason", reason)
	}
	m.emit("gate_admission_unenforced_total", "Requests that would have waited or been shed, were levee enforcing.", float64(a.Unenforced))
	for result, count := range map[string]uint64{"made": a.ProxyRetries, "denied": a.ProxyRetriesDenied} {
		m.emit("gate_proxy_retries_total", "The proxy's second tries, by whether the budget allowed them.", float64(count), "result", result)
	}
	for kind, count := range map[string]uint64{"fallback": a.Fallbacks, "last_good": a.LastGood} {
		m.emit("gate_stand_ins_total", "Answers given in the origin's stead.", float64(count), "kind", kind)
	}
	m.emit("gate_last_good_bytes", "Memory that the last good answers take.", float64(a.KeptBytes))
}
