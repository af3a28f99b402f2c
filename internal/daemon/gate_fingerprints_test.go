package daemon

import (
	"net/http"
	"testing"
)

func TestFingerprintsShowInTheStatusAndTheMetrics(t *testing.T) {
	t.Parallel()
	r := newRig(t, "gate: {listen: '127.0.0.1:0', identity: {fingerprint: {header: X-JA4}}}").start()
	for _, fingerprint := range []string{"t13d_first", "t13d_second", "-"} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+r.daemon.gate.listener.Addr().String()+"/caddy", nil)
		check(t, err)
		request.Header = http.Header{"X-Forwarded-For": {scanner}, "X-Forwarded-Method": {"GET"}, "X-Forwarded-Uri": {"/"}, "X-Ja4": {fingerprint}}
		r.send(request)
	}
	r.until("all are counted", func() bool { return r.metric(`levee_gate_fingerprint_requests_total{fingerprint="absent"}`) == 1 })
	wantEqual(t, "those with one", r.metric(`levee_gate_fingerprint_requests_total{fingerprint="present"}`), 2)
	wantEqual(t, "the latest", r.status().Gate.Fingerprints.Latest, "t13d_second")
}
