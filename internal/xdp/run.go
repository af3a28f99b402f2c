package xdp

import (
	"context"
	"errors"
	"net/netip"
	"reflect"
	"time"

	"github.com/levee/levee/internal/xdp/internal/filter"
	"github.com/levee/levee/schemas"
)

// tick is the period of counters, of bursts, and of retries. A ban may take effect this much early,
// so that one from a clock slightly ahead need not wait for the next.
const tick = time.Second

// worker is the part of an Enforcer that belongs to Run.
type worker struct {
	readOwn func() ([]netip.Addr, error)
	own     []netip.Addr
	local   [2]uint16
	// horizon is the expiry of what does not expire.
	horizon time.Time

	byID table[string, *schemas.Decision]
	// syncs are closed once what has been absorbed is written.
	syncs []chan struct{}
	// upcoming have a ban that has not begun.
	upcoming map[netip.Prefix]bool
	// informed says that the decisions are known, so that what the kernel holds beyond them may go.
	informed bool
	// applied is nil until this process's filter is in force.
	applied *filter.Rules
	retired bool

	state        filter.State
	reconciledAt time.Time
	// err is the first failure since the latest reconciliation began, and loggedErr the latest one logged.
	err       error
	loggedErr string
}

// Run writes to the kernel until the context ends. Call it once. After a failure it tries again each second.
func (e *Enforcer) Run(ctx context.Context) {
	ticks, reconciles := time.NewTicker(tick), time.NewTicker(e.options.Settings.XDP.ReconcileEvery)
	defer ticks.Stop()
	defer reconciles.Stop()
	for e.step(); ; e.step() {
		select {
		case <-ctx.Done():
			// An unban just before a shutdown must not be left in the kernel.
			e.step()
			return
		case <-e.wake:
		case <-reconciles.C:
			e.reconcile()
		case <-ticks.C:
			e.everyTick()
		}
	}
}

// step takes the inbox and writes what follows from it.
func (e *Enforcer) step() {
	if e.applied != nil {
		e.serve()
	} else if e.absorb(); e.err == nil {
		e.reconcile()
	}
	e.publish()
	e.endSyncs()
}

func (e *Enforcer) endSyncs() {
	for _, done := range e.syncs {
		close(done)
	}
	e.syncs = nil
}

func (e *Enforcer) everyTick() {
	for prefix := range e.upcoming {
		e.mirrors[filter.BanList(prefix)].touch(prefix)
	}
	clear(e.upcoming)
	if e.fail(e.readState()); e.err != nil {
		e.reconcile()
	}
	e.fail(e.reportBursts())
}

func (e *Enforcer) readState() error {
	state, err := e.kernel.State()
	if err == nil {
		e.state = state
	}
	return err
}

func (e *Enforcer) fail(err error) {
	if e.err == nil {
		e.err = err
	}
}

// reconcile compares the kernel with the decisions and repairs it. The first time, it then takes over from the earlier process.
func (e *Enforcer) reconcile() {
	e.err = nil
	if now := e.options.Now(); e.horizon.Sub(now) < filter.Forever/2 {
		// The host has booted with a clock that was years behind.
		e.horizon = now.Add(filter.Forever)
	}
	// Until the decisions are known the earlier bans stay, unless none may be in the kernel. Allows need not wait.
	if !e.informed && e.policy.Load().ceiling >= schemas.Ban {
		e.writeAllows()
		return
	}
	if err := e.readHost(); err != nil {
		if e.fail(err); e.applied == nil {
			return
		}
	}
	for _, m := range e.mirrors {
		pause := e.serve
		if e.applied == nil {
			// Until a list has been read, nobody knows how much room it has.
			pause = func() {}
		}
		e.fail(m.reconcile(pause))
	}
	if e.serve(); e.err != nil && e.applied == nil && e.policy.Load().ceiling >= schemas.Ban {
		// The earlier filter is better than a part of this one.
		return
	}
	if e.apply(e.rules()); e.applied != nil && !e.retired {
		err := e.kernel.retire()
		if e.retired = true; err != nil {
			e.options.Log.Warn("an earlier packet filter may still be attached; levee xdp detach removes it", "error", err)
		}
	}
	if e.fail(e.readState()); e.err == nil {
		e.reconciledAt = e.options.Now()
	}
}

// readHost looks up the host's addresses, gateways and ports, which can change at any time.
func (e *Enforcer) readHost() error {
	own, ownErr := e.readOwn()
	local, portsErr := e.kernel.localPorts()
	if err := errors.Join(ownErr, portsErr); err != nil {
		return err
	}
	e.own, e.local = own, local
	e.setPolicy(newPolicy(e.policy.Load().settings, own))
	return nil
}

func (e *Enforcer) rules() filter.Rules {
	return e.policy.Load().rules(e.local, e.mirrors[filter.Allowed].short == 0)
}

func (e *Enforcer) apply(rules filter.Rules) {
	err := e.kernel.Apply(rules)
	if e.fail(err); err == nil {
		e.applied = &rules
	}
}

// serve writes all that is pending. Allows and switches go first, and new decisions are taken between batches.
func (e *Enforcer) serve() {
	for more := true; more; e.publish() {
		e.absorb()
		e.writeAllows()
		if rules := e.rules(); e.applied != nil && !reflect.DeepEqual(rules, *e.applied) {
			e.apply(rules)
		}
		more = false
		for _, m := range e.mirrors[filter.Addresses:] {
			if len(m.pending) > 0 {
				e.fail(m.writeBatch(e.forget))
				more = true
			}
		}
	}
	if e.applied != nil {
		e.endSyncs()
	}
}

func (e *Enforcer) writeAllows() {
	for allowed := e.mirrors[filter.Allowed]; len(allowed.pending) > 0; {
		e.fail(allowed.writeBatch(e.forget))
	}
}

func (e *Enforcer) forget(ended *schemas.Decision) { e.byID.delete(ended.ID) }
