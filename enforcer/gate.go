// Package enforcer is levee's gate. It carries out decisions and quotas as [net/http] middleware or as a reverse proxy.
//
// A [Gate] answers from memory and fails open. Give it decisions with [Gate.Put], or let the package
// [github.com/levee/levee/follower] bring it those of a running levee. What it sees goes to [Options.Events].
package enforcer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/levee/levee/enforcer/internal/challenge"
	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/enforcer/internal/outbox"
	"github.com/levee/levee/enforcer/internal/redisvalues"
	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/redisconn"
	"github.com/levee/levee/internal/reference"
	"github.com/levee/levee/internal/timing"
)

const minSecretBytes = 16

// Gate judges requests. All its methods are safe for concurrent use.
type Gate struct {
	door
	options Options
	policy  atomic.Pointer[policy]
	// pause is nil before the first order.
	pause atomic.Pointer[control.Pause]
	// reloading orders Reload and Close.
	reloading sync.Mutex
	closed    bool

	decisions  *match.Table
	limiter    *limit.Limiter
	keys       keyspaces
	inFlight   *limit.Caps
	pages      *knownPages
	references *reference.Codec
	counters   counters
	log        throttledLog
	notices    noticeBudget
	admission  admissionState
	breaking   breaking
	sockets    socketSet

	verdictTimes *timing.Histogram

	// outbox is nil without Events.
	outbox *outbox.Outbox
	// These are nil without Redis.
	redis  *redisconn.Conn
	syncer *limit.Syncer
	claims challenge.Claims
	values *redisvalues.Values

	stop    context.CancelFunc
	workers sync.WaitGroup
}

// door leads levee's own commands to the controls. The alias keeps the embedded field unexported.
type door = backstage.Door[Policy]

// controls has the methods that are not public. [backstage.Controls] describes them.
type controls struct{ *Gate }

// New checks the options and starts the gate's background work, which [Gate.Close] ends. It waits for no server.
func New(o Options) (*Gate, error) {
	if len(o.Secret) < minSecretBytes {
		return nil, fmt.Errorf("the gate's secret has %d bytes, and needs at least %d", len(o.Secret), minSecretBytes)
	}
	if o.MaxDecisions < 0 || o.MaxKeys < 0 {
		return nil, errors.New("the gate's MaxDecisions and MaxKeys cannot be negative")
	}
	if o.Now == nil {
		o.Now = time.Now
	}
	o.MaxDecisions = cmp.Or(o.MaxDecisions, defaultMaxDecisions)
	references, err := reference.New(o.Secret, o.RetiredSecrets...)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	g := &Gate{
		options: o, references: references, stop: stop, verdictTimes: timing.NewHistogram(verdictBounds...),
		decisions: match.NewTable(o.MaxDecisions),
		limiter:   limit.New(o.MaxKeys), keys: newKeyspaces(o.Secret), inFlight: limit.NewCaps(o.MaxKeys), pages: newKnownPages(),
		log: throttledLog{logger: cmp.Or(o.Logger, slog.Default())},
	}
	g.door = backstage.NewDoor[Policy](controls{g})
	for _, secret := range append([][]byte{o.Secret}, o.RetiredSecrets...) {
		g.decisions.Visitors.Accept(secret)
	}
	if err = g.useRedis(); err == nil {
		err = g.Reload(o.Policy)
	}
	if err != nil {
		g.Close()
		return nil, err
	}
	if o.Events != nil {
		g.outbox = outbox.New(o.Events, func(err error) { g.warn(lostEvents, "error", err) })
	}
	if g.syncer != nil {
		g.workers.Go(func() { g.syncer.Run(ctx, o.Now, g.sharingChanged) })
		g.workers.Go(func() { g.shareValues(ctx) })
	}
	g.prepareBreakers(ctx)
	g.workers.Go(func() { g.sweep(ctx) })
	g.followFeeds(nil, g.policy.Load())
	return g, nil
}

// Reload replaces the policy, or leaves the old one and says why. Decisions, counts and passes stay.
func (g *Gate) Reload(fresh Policy) error { return controls{g}.ReloadWithTrial(fresh, nil) }

func (g controls) ReloadWithTrial(fresh Policy, tried *backstage.Trial[Policy]) error {
	g.reloading.Lock()
	defer g.reloading.Unlock()
	if g.closed {
		return errors.New("the gate is closed")
	}
	old := g.policy.Load()
	next, err := g.compile(&fresh, tried, old)
	if err != nil {
		return err
	}
	next.paused = next.enforcingNothing()
	g.applyAdmission(next)
	g.policy.Store(next)
	g.startBreakers(next)
	if old != nil {
		g.followFeeds(old, next)
	}
	if old != nil && old.tokens != nil && old.tokens != next.tokens {
		old.tokens.Close()
	}
	return nil
}

// Close sends the events that are queued, and ends the background work within a few seconds.
// Handlers go on answering from memory.
func (g *Gate) Close() {
	g.reloading.Lock()
	defer g.reloading.Unlock()
	if g.closed {
		return
	}
	g.closed = true
	g.stop()
	g.followFeeds(g.policy.Load(), nil)
	if g.redis != nil {
		g.redis.Close()
	}
	g.workers.Wait()
	if p := g.policy.Load(); p != nil && p.tokens != nil {
		p.tokens.Close()
	}
	if g.outbox != nil {
		g.outbox.Close()
	}
}
