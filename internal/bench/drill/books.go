//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/levee/levee/internal/actions/store/redisstore"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/schemas"
)

type span struct{ from, to time.Time }

func (s span) holds(at time.Time) bool { return !at.Before(s.from) && at.Before(s.to) }

// books is an account of decisions that owes nothing to the audit: it follows Redis as an enforcer does.
type books struct {
	diskFull span

	mu   sync.Mutex
	seen map[string]sighting
	// ordered has the operator's bans in their order, and confirmed those that the API answered with 200.
	ordered, confirmed []netip.Addr
	banned             map[netip.Addr]bool
}

type sighting struct {
	*schemas.Decision
	at time.Time
}

func openBooks(ctx context.Context) (*books, error) {
	b := &books{seen: map[string]sighting{}, banned: map[netip.Addr]bool{}}
	follower, err := redisstore.NewFollower(redisstore.Options{URL: redisURL}, b)
	if err == nil {
		go follower.Run(ctx)
	}
	return b, err
}

func (b *books) Reset(decisions []*schemas.Decision) {
	for _, d := range decisions {
		b.Put(d)
	}
}

func (b *books) Put(d *schemas.Decision) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if _, known := b.seen[d.ID]; !known {
		b.seen[d.ID] = sighting{d, time.Now()}
	}
	if d.Action == schemas.Ban {
		b.banned[d.Subject.Prefix.Addr()] = true
	}
}

func (b *books) Lift(string) {}

func (b *books) sightings() []sighting {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Collect(maps.Values(b.seen))
}

// order bans an address through a worker's API.
func (b *books) order(ctx context.Context, worker *levee, address netip.Addr) {
	b.mu.Lock()
	b.ordered = append(b.ordered, address)
	b.mu.Unlock()
	if _, err := worker.api.Order(ctx, admin.Ban, admin.Order{Subject: address.String(), Author: worker.api.Author}); err == nil {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.confirmed = append(b.confirmed, address)
	}
}

func (b *books) orderCount() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.ordered)
}

func (b *books) hasOrderAfter(count int) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.ContainsFunc(b.ordered[count:], func(address netip.Addr) bool { return b.banned[address] }) {
		return errors.New("no new order has reached Redis")
	}
	return nil
}

func (b *books) judgeOrders(r *report) {
	b.mu.Lock()
	defer b.mu.Unlock()
	lost := len(slices.DeleteFunc(slices.Clone(b.confirmed), func(address netip.Addr) bool { return b.banned[address] }))
	r.check("Confirmed orders lost", lost == 0 && len(b.confirmed) > 0, "none",
		fmt.Sprintf("%d of %d; %d more were not confirmed", lost, len(b.confirmed), len(b.ordered)-len(b.confirmed)))
}

// judgeInnocents also wants a decision on a forged sender, which shows that the flood's reports came before the judge.
func judgeInnocents(r *report, seen []sighting) {
	steps, forged := map[schemas.Action]int{}, 0
	for _, d := range seen {
		if isInnocent(d.Subject.Prefix) {
			steps[d.Action]++
		}
		if d.Rule == "flood.syn" {
			forged++
		}
	}
	r.check("Innocent bans", steps[schemas.Ban] == 0, "none",
		fmt.Sprintf("%d; also %d challenges and %d limits", steps[schemas.Ban], steps[schemas.Challenge], steps[schemas.Limit]))
	r.check("Forged SYNs were judged", forged > 0, "at least once", fmt.Sprintf("%d decisions", forged))
}

// audit is what ClickHouse holds, and what the workers say that they have lost.
type audit struct {
	rows, repeated int
	decisions      map[string]bool
	// counted rows were given up on a failing disk. The spool dropped the overflowed, or could not read them.
	counted, overflowed uint64
}

// readAudit reads the table as it is, without the merge that would hide a row that came twice.
func (s *stage) readAudit(ctx context.Context) (a audit, err error) {
	err = allPass(ctx, s.workers, func(status *admin.Status) string {
		spool := status.ClickHouse
		a.counted, a.overflowed = a.counted+status.Storage.Lost, a.overflowed+spool.Overflowed+spool.RollupsOverflowed+spool.Damaged
		return unless(status.Storage.Queued+spool.SpoolRows+spool.RollupRows == 0, "still has rows to deliver")
	})
	if err != nil {
		return a, err
	}
	rows, err := query(ctx, "SELECT kind, id FROM levee.audit")
	a.rows, a.decisions = len(rows), map[string]bool{}
	slices.Sort(rows)
	a.repeated = a.rows - len(slices.Compact(rows))
	for _, row := range rows {
		if id, ok := strings.CutPrefix(row, "decision\t"); ok {
			a.decisions[id] = true
		}
	}
	return a, err
}

// losses counts the decisions without a row, and those of them that the full disk does not explain.
func (a *audit) losses(seen []sighting, diskFull span) (missing, unexplained int) {
	for _, d := range seen {
		if a.decisions[d.ID] {
			continue
		}
		if missing++; d.at.Before(diskFull.from) || d.Start.After(diskFull.to) {
			unexplained++
		}
	}
	return missing, max(unexplained, missing-int(a.counted))
}

func (a *audit) judge(r *report, seen []sighting, diskFull span) {
	missing, unexplained := a.losses(seen, diskFull)
	r.check("Audit rows lost", unexplained == 0 && a.overflowed == 0 && len(seen) > 0, "none, or counted on the full disk",
		fmt.Sprintf("%d of %d decisions have no row, %d of them unexplained; levee counts %d rows of all kinds as lost", missing, len(seen), unexplained, a.counted+a.overflowed))
	r.check("Audit rows twice", a.repeated == 0, "none", fmt.Sprintf("%d of %d", a.repeated, a.rows))
}
