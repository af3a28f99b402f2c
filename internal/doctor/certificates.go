package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/levee/levee/internal/admin"
)

// renewWithin is when a certificate is near its end, or a quarter of its life before if that is less: short-lived ones
// are renewed with a third to go.
const renewWithin = 14 * 24 * time.Hour

func (e *exam) checkCertificateFiles(_ context.Context, r *report) {
	s := e.settings
	type pair struct{ name, cert, key string }
	pairs := []pair{{"gate.tls_cert", s.Gate.TLSCert, s.Gate.TLSKey}, {"admin.tls_cert", s.Admin.TLSCert, s.Admin.TLSKey}}
	for i, source := range s.Sources.HTTP {
		if e.Edge == nil {
			pairs = append(pairs, pair{fmt.Sprintf("sources.http[%d].tls_cert", i), source.TLSCert, source.TLSKey})
		}
	}
	if e.kafkaOptions() != nil {
		pairs = append(pairs, pair{"kafka.tls.cert", s.Kafka.TLS.Cert, s.Kafka.TLS.Key})
	}
	for _, p := range append(pairs, pair{"redis.tls.cert", s.Redis.TLS.Cert, s.Redis.TLS.Key}) {
		if p.cert == "" {
			continue
		}
		loaded, err := tls.LoadX509KeyPair(p.cert, p.key)
		var chain []*x509.Certificate
		for i := 0; i < len(loaded.Certificate) && err == nil; i++ {
			var certificate *x509.Certificate
			certificate, err = x509.ParseCertificate(loaded.Certificate[i])
			chain = append(chain, certificate)
		}
		if err != nil {
			r.on("certificate", p.cert).fail("give "+p.name+" and its key a matching pair of PEM files that this user can read", "%v", err)
		} else {
			checkExpiry(r.on("certificate", p.cert), chain)
		}
	}
}

// checkExpiry judges a chain by the certificate that ends first.
func checkExpiry(s subject, chain []*x509.Certificate) {
	first := chain[0]
	for _, certificate := range chain {
		if certificate.NotAfter.Before(first.NotAfter) {
			first = certificate
		}
	}
	remedy := fmt.Sprintf("renew the certificate of %.80q", cmp.Or(first.Subject.CommonName, strings.Join(first.DNSNames, ", ")))
	switch left, day := time.Until(first.NotAfter), first.NotAfter.UTC().Format(time.DateOnly); {
	case time.Until(chain[0].NotBefore) > 0:
		s.fail("correct this host's clock, or wait", "it is not valid for another %s", admin.Roughly(time.Until(chain[0].NotBefore)))
	case left <= 0:
		s.fail(remedy, "it expired on %s", day)
	case left < min(renewWithin, first.NotAfter.Sub(first.NotBefore)/4):
		s.warn(remedy, "it expires in %s, on %s", admin.Roughly(left), day)
	default:
		s.ok("it is valid until %s", day)
	}
}

// peerCertificate keeps the certificates of the servers that a client has met.
type peerCertificate struct {
	mu    sync.Mutex
	chain []*x509.Certificate
}

func (p *peerCertificate) note(state tls.ConnectionState) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(state.VerifiedChains) > 0 {
		p.chain = append(p.chain, state.VerifiedChains[0]...)
	}
	return nil
}

func (p *peerCertificate) check(s subject) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.chain) > 0 {
		checkExpiry(s, p.chain)
	}
}
