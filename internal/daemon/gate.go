package daemon

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/enforcer/tracing"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/crawlers"
	"github.com/levee/levee/internal/gateconfig"
	"github.com/levee/levee/internal/otlp"
	"github.com/levee/levee/schemas"
)

// outlet takes a gate's events to the pipeline.
type outlet interface {
	send(ctx context.Context, batch []schemas.Event) error
	// close is called after the last batch.
	close()
}

// gate is the [layer] that answers requests: a reverse proxy, or the auth hooks.
type gate struct {
	*enforcer.Gate
	backstage.Controls[enforcer.Policy]
	// settings are those of the start. Its addresses need a restart to change.
	settings *config.Config
	own      []netip.Addr
	verifier *crawlers.Verifier
	gateways backstage.Gateways
	handler  http.Handler
	// outlet is nil at an edge without Kafka.
	outlet outlet
	// spoe is nil unless HAProxy is expected.
	listener, spoe net.Listener
	// These are nil without traces.
	spans  *otlp.Provider
	tracer *tracing.Tracer
	// trial goes with the next settings.
	trial       *backstage.Trial[enforcer.Policy]
	feedsFolder string
}

func (d *Daemon) openGate(settings *config.Config, ranges *crawlers.Ranges) (_ *gate, err error) {
	g := &gate{settings: settings, own: d.own(), verifier: d.verifier, gateways: gateconfig.Gateways(settings, d.readsLogs())}
	g.feedsFolder = filepath.Join(d.folder.path, feedsFolder)
	options := enforcer.Options{Logger: d.log, Now: d.now}
	if options.Redis, err = d.gateRedis(settings); err != nil {
		return nil, err
	}
	if g.outlet, err = d.openOutlet(); err != nil {
		return nil, err
	}
	if g.outlet != nil {
		options.Events = g.outlet.send
	}
	derived := d.folder.derivedGateSecrets()
	options.Secret, options.RetiredSecrets = derived[0], derived[1:]
	if traces := &settings.Traces; traces.Endpoint != "" {
		if g.spans, err = otlp.New(traces.Endpoint, traces.Token.Reveal(), admin.Version()); err != nil {
			return nil, fmt.Errorf("traces: %w", err)
		}
		g.tracer = tracing.New(g.spans, traces.Share, traces.PerSecond)
		options.Tracer = g.tracer
	}
	if g.Gate, err = gateconfig.New(settings, g.host(ranges), options); err != nil {
		g.closeSpans()
		return nil, fmt.Errorf("gate: %w", err)
	}
	if g.Controls = backstage.Of(g.Gate); g.isProxy() {
		g.handler, err = g.Proxy(settings.Gate.Upstream)
	} else {
		g.handler, err = g.Hooks(g.gateways)
	}
	if err != nil {
		g.abandon()
		return nil, fmt.Errorf("gate: %w", err)
	}
	return g, nil
}

// derivedGateSecrets serve where gate.secret is not set. The first is the present one.
func (f *folder) derivedGateSecrets() (secrets [][]byte) {
	for _, key := range f.hashKeys {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte("gate secret"))
		secrets = append(secrets, mac.Sum(nil))
	}
	return secrets
}

func (g *gate) isProxy() bool { return g.settings.Gate.Upstream != "" }

func (g *gate) host(ranges *crawlers.Ranges) gateconfig.Host {
	return gateconfig.Host{Own: g.own, Trial: g.trial, FeedsFolder: g.feedsFolder, IsCrawler: func(addr netip.Addr) bool {
		_, listed := ranges.Lookup(addr)
		return listed || g.verifier != nil && g.verifier.Confirmed(addr)
	}}
}

func (g *gate) describe() string {
	if g.isProxy() {
		return "the reverse proxy on " + g.listener.Addr().String()
	}
	return "the auth hooks on " + g.listener.Addr().String()
}

func (g *gate) configure(settings *config.Config, ranges *crawlers.Ranges) error {
	return gateconfig.Reload(g.Gate, settings, g.host(ranges))
}

func (g *gate) start() (err error) {
	section := &g.settings.Gate
	if section.TLSCert != "" {
		if _, err := tls.LoadX509KeyPair(section.TLSCert, section.TLSKey); err != nil {
			return fmt.Errorf("gate.tls_cert and tls_key: %w", err)
		}
	}
	if g.listener, err = net.Listen("tcp", section.Listen); err != nil {
		return fmt.Errorf("the gate's listener: %w; choose another address with --listen", err)
	}
	if section.Hooks.SPOEListen != "" {
		if g.spoe, err = net.Listen("tcp", section.Hooks.SPOEListen); err != nil {
			return fmt.Errorf("gate.hooks.spoe_listen: %w", err)
		}
	}
	return nil
}

// run lets the requests under way finish, and then sends their events.
func (g *gate) run(ctx context.Context) error {
	defer g.abandon()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return g.Serve(ctx, g.listener, g.handler, gateconfig.Server(g.settings)) })
	if g.spoe != nil {
		group.Go(func() error { return g.ServeSPOE(ctx, g.spoe, g.gateways) })
	}
	return group.Wait()
}

func (g *gate) abandon() {
	for _, listener := range [...]net.Listener{g.listener, g.spoe} {
		if listener != nil {
			listener.Close()
		}
	}
	if g.Close(); g.outlet != nil {
		g.outlet.close()
	}
	g.closeSpans()
}

func (g *gate) closeSpans() {
	if g.spans != nil {
		g.spans.Close()
	}
}

// readsLogs reports whether gateways' logs reach the pipeline by some other way than the gate. A topic is taken to hold them.
func (d *Daemon) readsLogs() bool {
	sources := &d.settings.Load().Sources
	return d.options.Fleet != nil || d.options.Edge != nil || d.options.Stdin != nil || len(sources.Tail)+len(sources.Syslog)+len(sources.HTTP) > 0
}

// own gives the addresses that are never acted on for being this host's.
func (d *Daemon) own() []netip.Addr {
	if d.settings.Load().Gate.JudgesLoopback() {
		return slices.DeleteFunc(slices.Clone(d.options.Own), netip.Addr.IsLoopback)
	}
	return d.options.Own
}

// checkGate refuses settings under which a gate would not do what it seems to.
func (o *Options) checkGate() error {
	switch gate, fed := &o.Settings.Gate, o.Settings.Redis.URL != ""; {
	case gate.Listen == "" && o.Edge != nil && o.Settings.XDP.Interface == "":
		return errors.New("the gate role needs an address to serve on; add --listen ADDR, or --xdp INTERFACE")
	case gate.Listen == "" && gate.Upstream != "":
		return errors.New("an upstream needs an address for the reverse proxy; add --listen ADDR")
	case gate.Listen == "" && gate.Hooks.SPOEListen != "":
		return errors.New("HAProxy fetches its refusals from the auth hooks, so gate.hooks.spoe_listen needs --listen ADDR too")
	case gate.Upstream != "" && gate.Hooks.SPOEListen != "":
		return errors.New("gate.hooks.spoe_listen belongs to the auth hooks, which a levee with an upstream does not serve")
	case !fed && o.Edge != nil:
		return errors.New("the gate role makes no decisions, and gets them from Redis; add --redis URL")
	case !fed && o.Fleet != nil && gate.Listen != "":
		return errors.New("a worker's gate gets its decisions from Redis, since the judge may be on another worker; add --redis URL")
	case !fed && o.Fleet != nil && o.Settings.XDP.Interface != "":
		return errors.New("a worker's packet filter gets its decisions from Redis, since the judge may be on another worker; add --redis URL")
	}
	return nil
}
