package xdp

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/hostaddr"
	"github.com/levee/levee/internal/wake"
	"github.com/levee/levee/internal/xdp/internal/filter"
	"github.com/levee/levee/schemas"
)

// maxAllowed bounds the kernel's allowlist. Beyond it nothing is dropped.
const maxAllowed = 65536

// Options are what an [Enforcer] needs. Only Settings is required.
type Options struct {
	// Settings must not change afterwards. XDP.Interface names the interface.
	Settings *config.Config
	// OnBursts is told each second of the senders furthest beyond their limits on SYNs, the furthest first, in an
	// event for each site. It is called from Run, and must not block.
	OnBursts func([]schemas.Event)
	Log      *slog.Logger
	Now      func() time.Time
}

// Enforcer keeps one interface's packet filter in step with the decisions. It is a redisstore.Sink.
// Its methods are safe for concurrent use, and none but Run and Close calls the kernel.
type Enforcer struct {
	options Options
	kernel  *attachment
	mirrors [filter.NumLists]*mirror
	policy  atomic.Pointer[policy]
	status  atomic.Pointer[Status]

	mu    sync.Mutex
	inbox inbox
	wake  chan struct{}

	worker
}

// inbox holds what Run has not yet taken. It has at most one change for each decision.
type inbox struct {
	settings *config.Config
	isReset  bool
	reset    []*schemas.Decision
	// changes holds nil for a lift.
	changes map[string]*schemas.Decision
	// sync is closed once all this is written. It is nil unless someone waits for that.
	sync chan struct{}
}

// attachment is a filter, and what only its system knows.
type attachment struct {
	filter.Filter
	// why says why no faster mode was taken.
	why string
	// retire removes what an earlier process left in the other kind of filter.
	retire func() error
	// localPorts gives the range of the host's own connections.
	localPorts func() ([2]uint16, error)
	lock       io.Closer
}

// Open attaches to the interface in the fastest mode that works, or takes over what an earlier process left there.
// Those bans stay until the first call of Reset. Without privileges the error wraps [os.ErrPermission] and names
// the capabilities, and on other systems than Linux it wraps [errors.ErrUnsupported].
func Open(options Options) (*Enforcer, error) {
	x := options.Settings.XDP
	kernel, err := attach(x, filter.Capacity{filter.Allowed: maxAllowed, filter.Addresses: x.MaxAddresses, filter.Networks: x.MaxNetworks})
	if err != nil {
		return nil, err
	}
	e := newEnforcer(options, kernel, hostaddr.Read)
	status := e.Status()
	attributes := []any{"interface", status.Interface, "mode", status.Mode}
	if status.Why != "" {
		attributes = append(attributes, "why", status.Why)
	}
	e.options.Log.Info("the kernel's packet filter is attached", attributes...)
	return e, nil
}

func newEnforcer(options Options, kernel *attachment, readOwn func() ([]netip.Addr, error)) *Enforcer {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	if options.Now == nil {
		options.Now = time.Now
	}
	e := &Enforcer{options: options, kernel: kernel, wake: make(chan struct{}, 1), inbox: inbox{settings: options.Settings}}
	e.worker = worker{
		readOwn: readOwn, horizon: options.Now().Add(filter.Forever),
		upcoming: map[netip.Prefix]bool{},
	}
	for list := range filter.NumLists {
		e.mirrors[list] = &mirror{list: list, kernel: kernel, now: options.Now, wantedUntil: e.bannedUntil}
	}
	e.mirrors[filter.Allowed].wantedUntil = e.allowedUntil
	e.setPolicy(newPolicy(options.Settings, nil))
	e.fail(e.readState())
	e.publish()
	return e
}

// Close leaves the kernel as it is, so bans hold until they expire. Call it after Run has returned.
func (e *Enforcer) Close() error { return errors.Join(e.kernel.Close(), e.kernel.lock.Close()) }

// Reset replaces all decisions.
func (e *Enforcer) Reset(decisions []*schemas.Decision) {
	decisions = slices.Clone(decisions)
	e.post(func(in *inbox) { in.isReset, in.reset, in.changes = true, decisions, nil })
}

// Put adds a decision, or replaces the one with its id. The decision must not change afterwards.
func (e *Enforcer) Put(decision *schemas.Decision) { e.change(decision.ID, decision) }

// Lift removes a decision.
func (e *Enforcer) Lift(id string) { e.change(id, nil) }

// Configure takes reloaded settings: how far to enforce, and the allowlist. They must not change afterwards.
func (e *Enforcer) Configure(settings *config.Config) {
	e.post(func(in *inbox) { in.settings = settings })
}

// Sync waits until Run has tried to write all that it was given before. [Status] and [Enforcer.Layer] then say what came of it.
func (e *Enforcer) Sync(ctx context.Context) error {
	var done chan struct{}
	e.post(func(in *inbox) {
		if in.sync == nil {
			in.sync = make(chan struct{})
		}
		done = in.sync
	})
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (e *Enforcer) change(id string, to *schemas.Decision) {
	e.post(func(in *inbox) {
		if in.changes == nil {
			in.changes = map[string]*schemas.Decision{}
		}
		in.changes[id] = to
	})
}

func (e *Enforcer) post(change func(*inbox)) {
	e.mu.Lock()
	change(&e.inbox)
	e.mu.Unlock()
	wake.Nudge(e.wake)
}

func (e *Enforcer) takeInbox() (taken inbox) {
	e.mu.Lock()
	defer e.mu.Unlock()
	taken, e.inbox = e.inbox, inbox{}
	return taken
}
