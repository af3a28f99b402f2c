package enforcer

import (
	"crypto/tls"
	"net/http"
	"net/netip"
	"regexp"
	"strings"
	"testing"

	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/schemas"
)

func withFingerprint(f Fingerprint) func(*Options) {
	return func(o *Options) { o.Policy.Identity.Fingerprint = f }
}

// overTLS sends one request to a new server.
func (r *rig) overTLS(change func(*tls.Config), headers ...string) (status int) {
	r.t.Helper()
	var options Server
	trust := writeCertificate(r.t.(*testing.T), &options).Clone()
	change(trust)
	transport := &http.Transport{TLSClientConfig: trust, ForceAttemptHTTP2: true}
	defer transport.CloseIdleConnections()
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodGet, "https://"+r.serve(r.handler, options), nil)
	if err != nil {
		r.t.Fatal(err)
	}
	request.Header = newRequest(suspect, "GET /", headers...).Header
	response, err := transport.RoundTrip(request)
	if err != nil {
		r.t.Fatal(err)
	}
	response.Body.Close()
	return response.StatusCode
}

func asItIs(*tls.Config) {}

func TestTheHandshakeGivesTheFingerprint(t *testing.T) {
	for kind, form := range map[string]string{"": `^$`, "ja3": `^[0-9a-f]{32}$`, "ja4": `^t13i\d{4}h2_[0-9a-f]{12}_[0-9a-f]{12}$`} {
		r := newRig(t, withFingerprint(Fingerprint{Header: "X-JA4", Handshake: kind}))
		r.overTLS(asItIs, "X-JA4", "forged")
		if got := r.reported()[0].TLSFingerprint; !regexp.MustCompile(form).MatchString(got) {
			t.Errorf("with %q the fingerprint is %q", kind, got)
		}
	}
}

func TestADecisionOnAFingerprintSparesOtherPrograms(t *testing.T) {
	seen := newRig(t, withFingerprint(Fingerprint{Handshake: "ja4"}))
	seen.overTLS(asItIs)
	r := newRig(t, withFingerprint(Fingerprint{Handshake: "ja4"}))
	r.impose("campaign:c1", schemas.Challenge, func(d *schemas.Decision) { d.Traits.TLSFingerprint = seen.reported()[0].TLSFingerprint })
	same := r.overTLS(asItIs, browser...)
	other := r.overTLS(func(c *tls.Config) { c.MinVersion = tls.VersionTLS13 }, browser...)
	if same == http.StatusOK || other != http.StatusOK {
		t.Errorf("the same program got %d, and another %d", same, other)
	}
}

func TestOnlyATrustedProxyNamesAFingerprint(t *testing.T) {
	const ja4 = "t13d1516h2_8daaf6152771_d8a2da3f94cd"
	r := newRig(t, withFingerprint(Fingerprint{Header: "x-ja4", Handshake: "ja4"}), func(o *Options) {
		o.Policy.TrustedProxies = append(o.Policy.TrustedProxies, netip.MustParsePrefix("127.0.0.0/8"))
	})
	r.via(suspect, "GET /", "X-JA4", "forged", "X-JA4", ja4)
	r.send(suspect, "GET /", "X-JA4", ja4)
	for _, odd := range []string{"-", "<b> x", strings.Repeat("a", 65)} {
		r.via(suspect, "GET /", "X-JA4", odd)
	}
	// The proxy's own handshake says nothing of its client.
	r.overTLS(asItIs, forwardedFor, suspect)
	var got []string
	for _, e := range r.reported() {
		got = append(got, e.TLSFingerprint)
	}
	if strings.Join(got, ",") != ja4+",,,,," {
		t.Errorf("got %q", got)
	}
	if stats := *r.Figures().Fingerprints; stats != (backstage.Fingerprints{With: 1, Without: 5, Latest: ja4}) || newRig(t).Figures().Fingerprints != nil {
		t.Errorf("the stats are %+v, and should be there only with the setting", stats)
	}
}

func TestBadFingerprintSettingsAreNamed(t *testing.T) {
	for want, f := range map[string]Fingerprint{`not "JA5"`: {Handshake: "JA5"}, "not the name of a header": {Header: "X JA4"}} {
		if _, err := New(Options{Secret: secret, Policy: Policy{Identity: Identity{Fingerprint: f}}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v", f, err)
		}
	}
}
