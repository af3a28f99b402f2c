package daemon

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/levee/levee/internal/admin"
)

// gateStatus is nil without a gate. Call it only once there is a snapshot.
func (d *Daemon) gateStatus() *admin.Gate {
	g := d.gate
	if g == nil {
		return nil
	}
	s, figures := g.Stats(), g.Figures()
	status := &admin.Gate{
		Listen: g.listener.Addr().String(), Upstream: g.settings.Gate.Upstream, Reports: g.reports(),
		Outcomes: s.Outcomes, Exempt: s.Exempt, Alerts: s.Alerts, BadAnswers: s.BadAnswers, ConnectionsRefused: s.ConnectionsRefused,
		UpstreamFailures: s.UpstreamFailures, Decisions: s.Decisions, DecisionsRefused: s.DecisionsRefused,
		KeysEvicted: s.KeysEvicted, Uncounted: s.Uncounted, EventsSent: s.EventsSent, EventsDropped: s.EventsDropped,
		Panics: s.Panics, UnreadChecks: figures.UnreadChecks, KeyFailures: s.KeyFailures, UnreadVisitors: s.UnreadVisitors, Sharing: s.Sharing, Gates: s.Gates,
	}
	status.Admission = (*admin.Admission)(s.Admission)
	status.Feeds = feedStatus(s.Feeds)
	status.WebSockets = admin.WebSockets(s.WebSockets)
	status.Fingerprints = (*admin.Fingerprints)(figures.Fingerprints)
	addAdaptiveStatus(status, &s)
	if topic, ok := g.outlet.(*topicOutlet); ok {
		if failure := topic.failure.Load(); failure != nil {
			status.EventsFailure = (*failure).Error()
		}
	}
	return status
}

func (g *gate) reports() string {
	switch {
	case g.outlet == nil:
		return admin.ReportsNothing
	case g.isProxy() || !g.gateways.Logged:
		return admin.ReportsRequests
	}
	return admin.ReportsNotes
}

// followerStatus is nil unless this process's enforcers follow Redis.
func (d *Daemon) followerStatus() *admin.Follower {
	if d.enforcers.follower == nil {
		return nil
	}
	s := d.enforcers.follower.Status()
	status := &admin.Follower{InSync: s.InSync, StaleSeconds: seconds(s.Stale), Loaded: s.Snapshots > 0}
	if s.Err != nil {
		status.Failure = s.Err.Error()
	}
	return status
}

// minExempt requests, all exempt, point to a trial from this host or to a proxy that hides the clients.
const minExempt = 20

func (d *Daemon) addGateWarnings(l *warningList) {
	if f := d.followerStatus(); f != nil && !f.Loaded {
		l.add("unloaded", "no decision has come from Redis yet, so only quotas and bans left in the kernel are enforced here%s", becauseOf(f.Failure))
	} else if f != nil && f.StaleSeconds >= admin.StaleSeconds {
		l.add("stale", "Redis has not been heard for %.0f seconds, so the decisions from before hold here until they end%s", f.StaleSeconds, becauseOf(f.Failure))
	}
	g := d.gateStatus()
	if g == nil {
		d.addIdleFeedsWarning(l)
		return
	}
	l.addFeeds(g.Feeds, d.now())
	if g.Exempt >= minExempt && g.Exempt >= g.Requests() {
		l.add("exempt", "all %d requests so far came from this host, a trusted proxy or the allowlist, which are never acted on. %s", g.Exempt, loopbackHint)
	}
	d.addAdmissionWarnings(l, g.Admission)
	d.addWebSocketWarnings(l)
	addAdaptiveWarnings(l, g)
	if g.EventsFailure != "" {
		l.add("", "the gate's events do not reach Kafka: %s", g.EventsFailure)
	}
	if spans := d.gate.spans; spans != nil && spans.Counts().Failure != "" {
		l.add("traces", "the gate's spans do not reach traces.endpoint: %s", spans.Counts().Failure)
	}
	if g.EventsDropped > 0 {
		l.add("", "the gate has dropped events (%d), so detection has not seen those requests", g.EventsDropped)
	}
	if g.DecisionsRefused > 0 {
		l.add("gate full", "the gate had no room for some decisions (%d)", g.DecisionsRefused)
	}
	if g.UnreadChecks > 0 {
		l.add("", "checks (%d) passed unjudged, being incomplete or from an address that is not in gate.hooks.peers", g.UnreadChecks)
	}
	if g.UnreadVisitors > 0 {
		l.add("", "some established visitors in Redis were written under another secret, so campaigns' decisions may meet them here; compare audit.hash_key and gate.secret")
	}
	if g.Panics > 0 {
		l.add("", "the gate has panicked (%d times), and let those requests through; its log has the cause", g.Panics)
	}
}

const loopbackHint = "To try levee from this host, set gate.loopback: judge, or add --trusted-proxy 127.0.0.1 and send X-Forwarded-For."

func (d *Daemon) announceGate() {
	g := d.gate
	if g == nil {
		return
	}
	address := g.listener.Addr().String()
	switch reports := g.reports(); {
	case reports == admin.ReportsNothing:
		d.log.Info("the gate is serving; without --kafka it reports nothing, so detection needs the site's log", "listen", address)
	case g.isProxy():
		d.log.Info("the gate is serving as a reverse proxy", "listen", address, "upstream", g.settings.Gate.Upstream)
	case reports == admin.ReportsNotes:
		d.log.Info("the gate is serving auth hooks, and leaves counting requests to the gateway's log; see gate.hooks.events", "listen", address)
	default:
		d.log.Info("the gate is serving auth hooks, and counts their requests; with the gateway's log, levee would see the answers too", "listen", address)
	}
	if g.isProxy() && d.readsLogs() && d.options.Fleet == nil && d.options.Edge == nil {
		d.log.Warn("the proxy reports its own requests, so they count twice if a source logs them too")
	}
	if proxies := g.settings.TrustedProxies; g.settings.Gate.JudgesLoopback() && !slices.ContainsFunc(proxies, holdsLoopback) {
		d.log.Info("loopback clients are judged like any other; if a proxy on this host forwards to levee, name it with --trusted-proxy 127.0.0.1")
	}
}

func (d *Daemon) announceMode() {
	switch layers, settings := d.enforcers.describe(), d.settings.Load(); {
	case d.pauser.inForce() != nil:
		d.log.Warn("paused: nothing is stopped until the pause ends, or levee resume")
	case modeOf(settings) == admin.Observing && d.options.Edge != nil:
		d.log.Info("only observing: every request passes; to carry out decisions and quotas, run with --enforce")
	case modeOf(settings) == admin.Observing:
		d.log.Info("only observing: decisions are recorded and never take effect; to put new ones in force, run with --enforce")
	case len(layers) > 0:
		d.log.Info("enforcing: decisions take effect at " + strings.Join(layers, " and "))
	case settings.Redis.URL != "":
		d.log.Info("enforcing: decisions take effect at the gates that follow Redis, which levee status lists; this process stops no request itself")
	default:
		d.log.Warn("enforcing, but " + admin.NoEnforcer)
	}
}

func holdsLoopback(prefix netip.Prefix) bool { return prefix.Addr().IsLoopback() }
