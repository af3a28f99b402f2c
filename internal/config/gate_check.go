package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// MaxQuotas is how many quotas a gate can have.
const MaxQuotas = 64

const (
	maxQuotaEntries   = 256
	maxContactBytes   = 300
	minJWTSecretBytes = 32
)

func (d *decoder) checkGate(g *Gate, sites []Site) {
	if g.Upstream != "" {
		if err := cmp.Or(CheckUpstream(g.Upstream), g.CheckLoop()); err != nil {
			d.report("gate.upstream", "%v", err)
		}
	}
	d.requireBoth("gate", "tls_cert", g.TLSCert, "tls_key", g.TLSKey)
	d.requireWith("gate.tls_cert", g.TLSCert, "identity.fingerprint.handshake", g.Identity.Fingerprint.Handshake)
	d.checkHashKey("gate.secret", g.Secret)
	for i, secret := range g.RetiredSecrets {
		d.checkHashKey(at("gate.retired_secrets", i), secret)
	}
	if len(g.Contact) > maxContactBytes {
		d.report("gate.contact", "is longer than %d bytes", maxContactBytes)
	}
	for i, peer := range g.Hooks.Peers {
		if peer.Bits() == 0 {
			d.report(at("gate.hooks.peers", i), "%s would let anyone speak for any client; list only your gateways", peer)
		}
	}
	d.checkJWT(&g.Identity.JWT)
	d.checkMessageQuotas(g)
	d.checkQuotas(g.Quotas, sites)
	d.checkHotKeys(g, sites)
	d.checkDevices(g)
	d.checkBreakers(g.Breakers, sites)
	d.checkAdmission(&g.Admission, sites)
	d.checkFeeds(g.Feeds, sites)
	d.checkWebSockets(&g.WebSockets, sites)
	d.checkRoutes("gate.websockets.routes", g.WebSockets.Routes)
	captcha := &g.Challenge.Captcha
	d.requireWith("gate.challenge.captcha.site_key", captcha.SiteKey, "provider", captcha.Provider)
	d.requireWith("gate.challenge.captcha.secret", captcha.Secret.Reveal(), "provider", captcha.Provider)
	d.requireWith("gate.challenge.captcha.provider", captcha.Provider, "site_key", captcha.SiteKey)
}

// CheckUpstream says why the gate could not proxy to a URL. It quotes nothing, since the URL may hold a password.
func CheckUpstream(text string) error {
	target, err := url.Parse(text)
	if err != nil || target.Scheme != "http" && target.Scheme != "https" || target.Hostname() == "" || target.User != nil || target.RawQuery != "" {
		return errors.New("must be a URL such as http://127.0.0.1:3000, with no password or query")
	}
	return nil
}

func checkHeaderName(name string) error {
	if !httpguts.ValidHeaderFieldName(name) {
		return fmt.Errorf("%.80q is not the name of a header, such as X-User", name)
	}
	return nil
}

func (d *decoder) checkJWT(j *JWT) {
	const key = "gate.identity.jwt"
	sources := 0
	for _, name := range [...]string{"secret", "public_key", "jwks_file", "jwks_url"} {
		sources += min(d.lines[join(key, name)], 1)
	}
	if sources > 1 || sources == 0 && *j != (JWT{}) {
		d.report(key, "needs exactly one of secret, public_key, jwks_file and jwks_url")
	}
	if size := len(j.Secret.Reveal()); size > 0 && size < minJWTSecretBytes {
		d.report(key+".secret", "needs at least %d bytes", minJWTSecretBytes)
	}
	d.requireWith(key+".issuer", j.Issuer, "jwks_url", j.JWKSURL)
	d.requireWith(key+".audience", j.Audience, "jwks_url", j.JWKSURL)
	if j.JWKSURL != "" && !isPrivateChannel(j.JWKSURL) {
		d.report(key+".jwks_url", "must be an https URL, or http on loopback")
	}
}

func isPrivateChannel(text string) bool {
	target, err := url.Parse(text)
	if err != nil || target.Host == "" {
		return false
	}
	addr, _ := netip.ParseAddr(target.Hostname())
	return target.Scheme == "https" || target.Scheme == "http" && (addr.IsLoopback() || target.Hostname() == "localhost")
}

func (d *decoder) checkQuotas(quotas []Quota, sites []Site) {
	if len(quotas) > MaxQuotas {
		d.report("gate.quotas", "has more than %d; a quota can list several routes", MaxQuotas)
	}
	names := map[string]string{}
	for i := range quotas {
		q, key := &quotas[i], at("gate.quotas", i)
		d.claim(names, q.Name, key+".name")
		if q.Burst != 0 && q.Algorithm == "sliding_window" {
			d.report(key+".burst", "means nothing to a sliding window; remove it, or use token_bucket")
		}
		if max(len(q.Routes), len(q.Costs), len(q.Tenants)) > maxQuotaEntries {
			d.report(key, "has more than %d routes or costs, or as many tenants", maxQuotaEntries)
		}
		d.checkQuotaTerms(q, key)
		d.checkAdapting(q, key)
		d.checkSitesAndMethods(key, q.Sites, q.Methods, sites)
		d.checkRoutes(key+".routes", q.Routes)
		for j, cost := range q.Costs {
			d.checkRoute(at(key+".costs", j)+".route", cost.Route)
			d.checkMethod(at(key+".costs", j)+".method", cost.Method)
		}
	}
}

// checkMessageQuotas finds the quotas that nothing can fit. Only a message that is sent over HTTP has both a type and a method.
func (d *decoder) checkMessageQuotas(g *Gate) {
	for i := range g.Quotas {
		if q := &g.Quotas[i]; len(q.MessageTypes) > 0 && len(q.Methods) > 0 && g.Identity.Headers.MessageType == "" {
			d.report(at("gate.quotas", i)+".methods", "with message_types fits nothing, since a WebSocket's message has no method; "+
				"remove it, or set gate.identity.headers.message_type for messages over HTTP")
		}
	}
}

func (d *decoder) checkSitesAndMethods(key string, names, methods []string, sites []Site) {
	d.checkSiteNames(key+".sites", names, sites)
	for j, method := range methods {
		if !httpguts.ValidHeaderFieldName(method) {
			d.report(at(key+".methods", j), "%.40q is not one method; put a list in [brackets]", method)
		}
		d.checkMethod(at(key+".methods", j), method)
	}
}

func (d *decoder) checkQuotaTerms(q *Quota, key string) {
	if (q.ExtraBurst != 0 || len(q.Hourly.ExtraBurst) > 0) && q.Algorithm == "sliding_window" {
		d.report(key+".extra_burst", "means nothing to a sliding window; remove it, or use token_bucket")
	}
	for i, list := range [...][]float64{q.Hourly.Limit, q.Hourly.Alert, q.Hourly.ExtraBurst} {
		if len(list) != 0 && len(list) != hoursPerDay {
			d.report(key+".hourly."+[...]string{"limit", "alert", "extra_burst"}[i], "has %d numbers, and needs one for each of the 24 hours", len(list))
		}
	}
}

// CheckLoop refuses an upstream that is plainly the gate itself, where one request would go round until memory ran out.
func (g *Gate) CheckLoop() error {
	target, urlErr := url.Parse(g.Upstream)
	host, port, listenErr := net.SplitHostPort(g.Listen)
	if urlErr != nil || listenErr != nil || port != cmp.Or(target.Port(), map[string]string{"http": "80", "https": "443"}[target.Scheme]) {
		return nil
	}
	named := func(host string) string { return strings.Replace(host, "localhost", "127.0.0.1", 1) }
	to := named(target.Hostname())
	addr, _ := netip.ParseAddr(to)
	if everywhere := host == "" || host == "0.0.0.0" || host == "::"; named(host) == to || everywhere && (addr.IsLoopback() || addr.IsUnspecified()) {
		return errors.New("is the address that the gate itself listens on; name the site's own port")
	}
	return nil
}
