package admin

// Fingerprints has the fields of enforcer.FingerprintStats.
type Fingerprints struct {
	With    uint64 `json:"with"`
	Without uint64 `json:"without"`
	Latest  string `json:"latest,omitempty"`
}

func (m emitter) fingerprints(f *Fingerprints) {
	if f == nil {
		return
	}
	for state, count := range map[string]uint64{"present": f.With, "absent": f.Without} {
		m.emit("gate_fingerprint_requests_total", "Requests with and without a TLS fingerprint.", float64(count), "fingerprint", state)
	}
}
