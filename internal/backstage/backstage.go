// Package backstage gives levee's own commands what they need of a gate beyond its public API.
//
// The gate embeds a [Door], whose method only this package can call, so nothing here is promised to other programs.
// Policy is always enforcer.Policy, which cannot be named here because enforcer imports this package.
package backstage

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"time"

	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/internal/timing"
	"github.com/levee/levee/schemas"
)

// Controls are safe for concurrent use.
type Controls[Policy any] interface {
	// Hooks answers gateways at /nginx, /traefik, /caddy, /envoy/… and /lua, writes refusals at /nginx/refusal and
	// /haproxy/refusal, and serves /healthz and the gate's own URLs under /.levee/. Each endpoint reads only what its gateway
	// overwrites; docs/hooks.md has the contracts. Do not put it behind an [http.ServeMux], which redirects odd paths.
	Hooks(Gateways) (http.Handler, error)
	// ServeSPOE answers HAProxy's offload engine until the context ends, and closes the listener. HAProxy fetches
	// the refusals themselves from Hooks.
	ServeSPOE(context.Context, net.Listener, Gateways) error

	// SetPause and SetBreakerOrder take an order that was given elsewhere, unless the gate has had a later one.
	SetPause(control.Pause)
	SetBreakerOrder(control.BreakerOrder)
	// PutVisitors takes and keeps a page of the visitors whom levee has found established.
	// One that was made with a secret which the gate lacks is logged and left out.
	PutVisitors(page []byte)
	// ReloadWithTrial is the gate's Reload, with other terms for some clients unless the trial is nil.
	ReloadWithTrial(Policy, *Trial[Policy]) error

	// Rehearse charges a logged request to the quotas as if it arrived at the given time, having met the given step.
	// It spends real counts, so use a gate that serves nobody. A challenge or a ban stops a request before any quota.
	Rehearse(e *schemas.Event, at time.Time, met schemas.Action) Rehearsal
	// RehearseMessage reads and checks a text message as the guard of a WebSocket would, with no quotas, and gives the type that it read.
	// The sender's Site is a site's name. An error is the checker's, or an *enforcer.MessageError for a type that cannot be read.
	RehearseMessage(sender *schemas.Event, text []byte) (messageType string, err error)

	Figures() Figures
}

// Owner is a gate, or anything that embeds one.
type Owner[Policy any] interface{ open() Controls[Policy] }

// Door makes an [Owner] of whatever embeds it.
type Door[Policy any] struct{ controls Controls[Policy] }

// NewDoor leads to the given controls.
func NewDoor[Policy any](controls Controls[Policy]) Door[Policy] { return Door[Policy]{controls} }

func (d Door[Policy]) open() Controls[Policy] { return d.controls } //nolint:unused // Of calls it, through an interface.

// Of gives a gate's controls.
func Of[Policy any](gate Owner[Policy]) Controls[Policy] { return gate.open() }

// Gateways says who calls the auth hooks.
type Gateways struct {
	// Peers are the gateways' addresses. The default is [Loopback]. A hook believes all that they say of a request.
	// Anyone else is told to let it through, and is counted in [Figures.UnreadChecks].
	Peers []netip.Prefix
	// Logged says that the gateways' access logs feed levee. The hooks then send only notes of their own outcomes,
	// so that no request counts twice. Otherwise they send every request, without the origin's answer.
	Logged bool
}

// Loopback gives the peers on this host, which cover Unix sockets.
func Loopback() []netip.Prefix {
	return []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")}
}

// Trial replaces part of a policy for some clients. A quota that both name has one count.
type Trial[Policy any] struct {
	// Covers is asked for every request, so it must be quick.
	Covers func(client netip.Addr) bool
	// Only the candidate's Enforce, Sites, Allow and Quotas count.
	Candidate Policy
}

// Rehearsal is what the quotas made of a logged request.
type Rehearsal struct {
	// Site names the request's site.
	Site string
	// RefusedBy names the quota that refused it.
	RefusedBy string
	// Alerted says that it passed beyond an alert threshold, or over a quota that only alerts.
	Alerted bool
}

// Figures are what levee's status and metrics show of a gate beside its Stats.
type Figures struct {
	// VerdictTimes has the time that one request in 64 took to be read and judged.
	VerdictTimes                  timing.Durations
	MaxDecisions, MaxEventsQueued int
	// UnreadChecks counts calls to a hook that passed unjudged, being from an unknown peer or lacking a header.
	UnreadChecks uint64
	// Fingerprints is nil while the policy names no source of them.
	Fingerprints *Fingerprints
}

// Fingerprints show whether TLS fingerprints arrive.
type Fingerprints struct {
	// With and Without count requests.
	With, Without uint64
	// Latest is that of one of the latest requests that had one.
	Latest string
}
