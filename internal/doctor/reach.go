package doctor

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"os"
	"strings"
	"syscall"
	"time"
)

// handshakeWait is how long a port gets to show that it speaks TLS.
const handshakeWait = 2 * time.Second

// server is what a remedy for a failed connection needs to know.
type server struct {
	address string
	tls     bool
	// key sets the address. The others are remedies in the terms of that server's settings.
	key, tlsOn, tlsOff, trust, rename, identify string
}

// remedy is empty if the cause lies above TCP and TLS.
func (s *server) remedy(ctx context.Context, err error) string {
	if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
		return "renew the server's certificate, or correct this host's clock"
	}
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return "use a name that its certificate holds in " + s.key + s.rename
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return s.trust
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "correct the name in " + s.key + ", or make it resolve on this host"
	}
	op, _ := errors.AsType[*net.OpError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		return "start the server, or correct the host and port in " + s.key
	case op != nil && op.Op == "dial":
		return "open the way to " + s.address + " in routes and firewalls, or correct " + s.key
	case op != nil && op.Op == "remote error" && strings.Contains(op.Err.Error(), "certificate"):
		return s.identify
	case notTLS:
		return s.tlsOff
	case ctx.Err() != nil:
		return s.silence()
	}
	switch speaks := s.speaksTLS(ctx); {
	case speaks && !s.tls:
		return s.tlsOn
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, os.ErrDeadlineExceeded):
		return s.silence()
	case s.tls && !speaks:
		return s.tlsOff
	}
	return ""
}

func (s *server) silence() string {
	remedy := "look for a hung or overloaded server at " + s.address + ", another program on that port, or a firewall that drops packets"
	if s.tls {
		remedy += "; if that port has no TLS, " + s.tlsOff
	}
	return remedy
}

// speaksTLS begins a handshake that trusts nobody, so it ends at the server's certificate.
func (s *server) speaksTLS(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, handshakeWait)
	defer cancel()
	conn, err := (&tls.Dialer{Config: &tls.Config{MinVersion: tls.VersionTLS12, RootCAs: x509.NewCertPool()}}).DialContext(ctx, "tcp", s.address)
	if err == nil {
		conn.Close()
	}
	_, shown := errors.AsType[*tls.CertificateVerificationError](err)
	return shown
}

func took(d time.Duration) string {
	if d < time.Millisecond {
		return "under 1ms"
	}
	return d.Round(time.Millisecond).String()
}
