package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/levee/levee/internal/admin"
)

// listener is an address that levee would take.
type listener struct {
	// key is the flag or the config's key that sets it.
	key, network, address string
	// held reports whether a running levee has it for the same purpose.
	held func(*runningLevee) bool
}

func (e *exam) listeners() []listener {
	settings := e.settings
	all := []listener{{"--admin", "tcp", settings.Admin.Listen, func(l *runningLevee) bool { return samePort(l.url, settings.Admin.Listen) }}}
	add := func(key, network, address string, held func(*admin.Status) bool) {
		if address != "" {
			all = append(all, listener{key, network, address, func(l *runningLevee) bool { return held(&l.status) }})
		}
	}
	add("--listen", "tcp", settings.Gate.Listen, func(s *admin.Status) bool { return s.Gate != nil && samePort(s.Gate.Listen, settings.Gate.Listen) })
	add("gate.hooks.spoe_listen", "tcp", settings.Gate.Hooks.SPOEListen, func(s *admin.Status) bool { return s.Gate != nil && s.Gate.Upstream == "" })
	if e.Edge != nil {
		return all
	}
	reads := func(name string) func(*admin.Status) bool {
		return func(s *admin.Status) bool {
			return slices.ContainsFunc(s.Sources, func(source admin.Source) bool { return source.Name == name })
		}
	}
	for _, source := range settings.Sources.Syslog {
		add("sources.syslog", "tcp", source.Listen, reads("syslog "+source.Listen))
		add("sources.syslog", "udp", source.Listen, reads("syslog "+source.Listen))
	}
	for _, source := range settings.Sources.HTTP {
		add("sources.http", "tcp", source.Listen, reads("http "+source.Listen))
	}
	return all
}

func portOf(address string) string { return address[strings.LastIndexByte(address, ':')+1:] }

func samePort(a, b string) bool { return portOf(a) == portOf(b) }

func (l *listener) open() (io.Closer, error) {
	if l.network == "udp" {
		return net.ListenPacket(l.network, l.address)
	}
	return net.Listen(l.network, l.address)
}

// checkListeners holds the addresses all at once, as levee would, and only for that moment.
func (e *exam) checkListeners(_ context.Context, r *report) {
	levee, unanswered := e.running()
	var taken []listener
	for _, l := range e.listeners() {
		s, another := r.on("listen", l.network+" "+l.address), "choose another address with "+l.key
		if levee != nil && l.held(levee) {
			s.ok("the running levee has it, for %s", l.key)
			taken = append(taken, l)
			continue
		}
		socket, err := l.open()
		twin := slices.IndexFunc(taken, func(other listener) bool { return other.network == l.network && samePort(other.address, l.address) })
		switch busy := errors.Is(err, syscall.EADDRINUSE); {
		case err == nil:
			defer socket.Close()
			s.ok("it is free for %s", l.key)
			taken = append(taken, l)
		case busy && twin >= 0:
			s.fail(another, "both %s and %s ask for it", taken[twin].key, l.key)
		case busy && levee != nil && unanswered != nil:
			s.skip("it is in use, and the running levee does not say whether by itself")
		case l.key == "--admin" && e.AdminMayMove:
			s.warn("choose a fixed one with --admin, so that probes and scrapers find it", "the default admin address is busy, so levee takes a free port")
		case busy:
			s.fail("stop the program that ss -lnp 'sport = :"+portOf(l.address)+"' names, or "+another, "it is in use, and not by a levee on this data folder")
		case errors.Is(err, syscall.EACCES):
			s.fail("give levee CAP_NET_BIND_SERVICE, or "+another, "this user may not listen on that port")
		default:
			s.fail(another+"; ip address lists this host's", "%v", err)
		}
	}
}

// checkUpstream connects, and sends no request.
func (e *exam) checkUpstream(ctx context.Context, r *report) {
	target, err := url.Parse(e.settings.Gate.Upstream)
	if err != nil || target.Host == "" {
		r.on("upstream", "").skip("levee is no reverse proxy")
		return
	}
	secure := target.Scheme == "https"
	address := net.JoinHostPort(target.Hostname(), cmp.Or(target.Port(), map[bool]string{false: "80", true: "443"}[secure]))
	var seen peerCertificate
	dial, began := new(net.Dialer).DialContext, time.Now()
	if secure {
		dial = (&tls.Dialer{Config: &tls.Config{MinVersion: tls.VersionTLS12, VerifyConnection: seen.note}}).DialContext
	}
	conn, err := dial(ctx, "tcp", address)
	s := r.on("upstream", target.Scheme+"://"+address)
	if err != nil {
		site := server{
			address: address, tls: secure, key: "--upstream", tlsOff: "begin --upstream with http://",
			trust: "add its authority to the system's, or name that in SSL_CERT_FILE",
		}
		s.fail(cmp.Or(site.remedy(ctx, err), "check the scheme, host and port in --upstream"), "%v", err)
		return
	}
	conn.Close()
	s.ok("it takes connections, in %s", took(time.Since(began)))
	seen.check(r.on("certificate", address))
}
