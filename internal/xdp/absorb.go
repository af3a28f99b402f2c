package xdp

import (
	"net/netip"
	"slices"
	"time"

	"github.com/levee/levee/internal/xdp/internal/filter"
	"github.com/levee/levee/schemas"
)

// absorb moves the inbox into the mirrors.
func (e *Enforcer) absorb() {
	in := e.takeInbox()
	if in.sync != nil {
		e.syncs = append(e.syncs, in.sync)
	}
	if in.settings != nil {
		e.setPolicy(newPolicy(in.settings, e.own))
	}
	if in.isReset {
		e.informed, e.byID = true, table[string, *schemas.Decision]{}
		e.byID.reserve(len(in.reset))
		for _, m := range e.mirrors {
			for s := range m.slots.values() {
				s.inline[0], s.decisions = nil, s.inline[:0]
				m.queue(s)
			}
		}
		e.mirrors[filter.Addresses].expect(len(in.reset))
	}
	for _, d := range in.reset {
		e.replace(d.ID, d)
	}
	for id, d := range in.changes {
		e.replace(id, d)
	}
}

func (e *Enforcer) replace(id string, d *schemas.Decision) {
	held := e.byID.ensure(id)
	if old := *held; old != nil {
		list, prefix, _ := placeOf(old)
		s := e.mirrors[list].touch(prefix)
		s.decisions = slices.DeleteFunc(s.decisions, func(other *schemas.Decision) bool { return other == old })
	}
	if d != nil {
		if list, prefix, ok := placeOf(d); ok {
			s := e.mirrors[list].touch(prefix)
			s.decisions, *held = append(s.decisions, d), d
			return
		}
	}
	e.byID.delete(id)
}

func (e *Enforcer) setPolicy(next *policy) {
	if last := e.policy.Swap(next); last != nil && last.sameEffect(next) {
		return
	}
	for _, m := range e.mirrors {
		for s := range m.slots.values() {
			m.queue(s)
		}
	}
	for _, prefix := range next.exempt {
		e.mirrors[filter.Allowed].touch(prefix)
	}
}

func (e *Enforcer) allowedUntil(prefix netip.Prefix, allows []*schemas.Decision, _ time.Time) time.Time {
	if p := e.policy.Load(); !p.isExempt(prefix) {
		return e.withinHorizon(p.allowedUntil(allows))
	}
	return e.horizon
}

func (e *Enforcer) bannedUntil(prefix netip.Prefix, bans []*schemas.Decision, now time.Time) time.Time {
	begunBy := now.Add(tick)
	if slices.ContainsFunc(bans, func(d *schemas.Decision) bool { return d.Start.After(begunBy) }) {
		e.upcoming[prefix] = true
	}
	return e.withinHorizon(e.policy.Load().bannedUntil(prefix, bans, begunBy))
}

func (e *Enforcer) withinHorizon(until time.Time) time.Time {
	if until.After(e.horizon) {
		return e.horizon
	}
	return until
}
