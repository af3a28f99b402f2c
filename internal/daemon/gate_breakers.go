package daemon

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/breakerstore"
	"github.com/levee/levee/internal/control"
)

// Breakers implements [admin.Backend].
func (d *Daemon) Breakers(ctx context.Context) ([]admin.Breaker, error) {
	err := d.breakers.share(ctx)
	list := d.breakerStatus()
	if len(list) == 0 && err != nil {
		return nil, admin.Errorf(http.StatusServiceUnavailable, "the gates' breakers cannot be read: %v", err)
	}
	return append([]admin.Breaker{}, list...), nil
}

// breakerStatus lists the own gate's breakers, and then those that Redis last had, the config names or an order holds.
func (d *Daemon) breakerStatus() (list []admin.Breaker) {
	k, now := d.breakers, d.now()
	if gate := k.gate.Load(); gate != nil {
		for _, s := range gate.Stats().Breakers {
			list = append(list, describeOwn(&s))
		}
	}
	others := map[string]breakerstore.Circuit{}
	for _, b := range d.settings.Load().Gate.Breakers {
		others[b.Name] = breakerstore.Circuit{}
	}
	maps.Copy(others, *k.circuits.Load())
	// Until Redis answers, another gate may have any breaker.
	unused, knowsAll := map[string]bool{}, k.redis == nil || k.redisErr.Load() != nil && problemOf(&k.redisErr) == nil
	for _, order := range k.orders.All() {
		if _, used := others[order.Name]; !used && order.InForce(now) {
			others[order.Name], unused[order.Name] = breakerstore.Circuit{}, knowsAll
		}
	}
	for _, name := range slices.Sorted(maps.Keys(others)) {
		if !slices.ContainsFunc(list, func(b admin.Breaker) bool { return b.Name == name }) {
			b := describeShared(name, others[name].State, k.orders.Of(name), now)
			b.Unused = unused[name]
			list = append(list, b)
		}
	}
	return list
}

func describeOwn(s *enforcer.BreakerStats) admin.Breaker {
	b := admin.Breaker{Name: s.Name, State: control.BreakerState(s.State), Since: s.Since.UTC(), Cause: s.Cause, Clients: s.Clients, Here: &admin.BreakerCounts{
		Concurrency: s.Concurrency, Opens: s.Opens, Refused: s.Refused, WouldRefuse: s.WouldRefuse,
		SubjectsOpen: s.SubjectsOpen, SubjectsRefused: s.SubjectsRefused, Shared: s.Shared,
	}}
	if o := s.Forced; o != nil {
		b.Forced = &control.BreakerOrder{Name: b.Name, Force: b.State, At: o.At, Until: o.Until, Author: o.Author, Reason: o.Reason}
	}
	return b
}

func describeShared(name string, s breakerstore.State, order control.BreakerOrder, now time.Time) admin.Breaker {
	switch {
	case order.InForce(now):
		return admin.Breaker{Name: name, State: order.Force, Since: order.At, Forced: &order}
	case s.State == "" || s.Order < order.At.UnixMicro():
		return admin.Breaker{Name: name, State: control.BreakerClosed, Since: order.At}
	case s.State == control.BreakerOpen && !now.Before(s.Until):
		s.State = control.BreakerHalfOpen
	}
	return admin.Breaker{Name: name, State: s.State, Since: s.Since.UTC(), Cause: s.OpenedFor, Clients: len(s.Only)}
}

// OrderBreaker implements [admin.Backend].
func (d *Daemon) OrderBreaker(ctx context.Context, given admin.CheckedBreaker) (r admin.BreakerReceipt, err error) {
	ctx, k := context.WithoutCancel(ctx), d.breakers
	// This also learns of the latest order, which the new one must follow.
	known, err := d.Breakers(ctx)
	if err != nil {
		return r, err
	}
	i := slices.IndexFunc(known, func(b admin.Breaker) bool { return strings.EqualFold(b.Name, given.Name) })
	if exact := slices.IndexFunc(known, func(b admin.Breaker) bool { return b.Name == given.Name }); exact >= 0 {
		i = exact
	} else if i < 0 {
		return r, unknownBreaker(given.Name, known)
	}
	if known[i].Unused && given.Force != "" {
		return r, admin.Errorf(http.StatusNotFound, "no gate has a breaker named %.80q any more; a reset ends the order that is left on it", known[i].Name)
	}
	order := control.BreakerOrder{Name: known[i].Name, Force: given.Force, Author: given.Author, Reason: given.Reason}
	if given.For > 0 {
		order.Until = d.now().UTC().Add(given.For)
	}
	var kept bool
	if r.Order, kept = k.orders.Issue(d.now(), order); !kept {
		return r, admin.Errorf(http.StatusConflict, "there are orders on %d breakers already", breakerstore.MaxOrders)
	}
	if err := k.apply(); err != nil {
		r.Problems = append(r.Problems, fmt.Sprintf("The order is not on disk, so a restart may undo it: %v.", err))
	}
	if err := k.share(ctx); err != nil {
		r.Problems = append(r.Problems, fmt.Sprintf("Redis has not taken the order, so other gates lack it until Redis is back (%v).", err))
	} else {
		r.Shared = k.redis != nil
	}
	r.Here, r.Unused = known[i].Here != nil, known[i].Unused
	d.explainBreakerOrder(&r)
	return r, nil
}

func (d *Daemon) explainBreakerOrder(r *admin.BreakerReceipt) {
	settings := d.settings.Load()
	if r.Unused {
		r.Notes = append(r.Notes, "No gate has this breaker any more, so that only ends the order which was left on it.")
	} else if !r.Here && d.breakers.redis == nil {
		r.Problems = append(r.Problems, "This levee has neither a gate nor Redis, so no gate has the order.")
	}
	switch {
	case r.Order.Force != control.BreakerOpen:
	case d.pauser.inForce() != nil:
		r.Notes = append(r.Notes, "Enforcement is paused, so this stops nobody until the pause ends.")
	case r.Here && modeOf(settings) == admin.Observing:
		r.Notes = append(r.Notes, "This levee only observes, so its gate counts what it would refuse.")
	case r.Here && settings.Gate.Upstream == "":
		r.Notes = append(r.Notes, "The auth hooks refuse nothing for a breaker.")
	}
}

func unknownBreaker(name string, known []admin.Breaker) error {
	if len(known) == 0 {
		return admin.Errorf(http.StatusNotFound, "no breaker is named %.80q, nor is there any; add one to gate.breakers", name)
	}
	var names []string
	for _, b := range known {
		names = append(names, b.Name)
	}
	return admin.Errorf(http.StatusNotFound, "no breaker is named %.80q; there are %.400s", name, strings.Join(names, ", "))
}

// trippedKey and a name make the key of the warning that a breaker is not closed.
const trippedKey = "breaker tripped "

var breakerCauses = map[string]string{
	"failures": ", after the origin failed",
	"latency":  ", after the origin was slow; routes that are meant to be slow belong in its slow_routes",
}

// logClosedBreakers follows each logged opening with its end, which the audit has only from the gate that closed it.
func (d *Daemon) logClosedBreakers(warnedAt map[string]time.Time) {
	for key := range warnedAt {
		name, tripped := strings.CutPrefix(key, trippedKey)
		if tripped && slices.ContainsFunc(d.breakerStatus(), func(b admin.Breaker) bool { return b.Name == name && b.State == control.BreakerClosed }) {
			delete(warnedAt, key)
			d.log.Info("the breaker " + name + " is closed again")
		}
	}
}

func (d *Daemon) addBreakerWarnings(l *warningList) {
	breakers := d.breakerStatus()
	for _, b := range breakers {
		switch {
		case b.Unused:
			l.add("breaker unused "+b.Name, "no gate has the breaker %s any more, so the order on it does nothing; levee breaker reset %[1]s ends it", b.Name)
		case b.Forced != nil:
			l.add("breaker forced "+b.Name+b.Forced.At.String(), "the breaker %s is %s; levee breaker reset %[1]s ends that", b.Name, b.Standing())
		case b.State != control.BreakerClosed:
			l.add(trippedKey+b.Name, "the breaker %s is %s%s", b.Name, b.Standing(), breakerCauses[b.Cause])
		}
	}
	if gate := &d.settings.Load().Gate; len(gate.Breakers) > 0 && gate.Listen != "" && gate.Upstream == "" {
		l.add("breaker hooks", "gate.breakers refuse nothing here, since the auth hooks do not see the origin's answers")
	}
	if err := problemOf(&d.breakers.redisErr); err != nil && len(breakers) > 0 {
		l.add("breaker redis", "breakers and the orders on them are not being shared: %v", err)
	}
	if err := problemOf(&d.breakers.fileErr); err != nil {
		l.add("breaker file", "the latest order on a breaker is not on disk, so a restart may undo it: %v", err)
	}
}
