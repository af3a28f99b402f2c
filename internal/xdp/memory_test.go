package xdp

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/xdp/internal/filter"
	"github.com/levee/levee/schemas"
)

// memory is a filter that can fail and hang, on the clock of testing/synctest.
type memory struct {
	filter.Filter
	capacity filter.Capacity
	lists    [filter.NumLists]map[netip.Prefix]time.Time
	rules    filter.Rules
	// beforeWrite may refuse a write.
	beforeWrite func(filter.List) error
}

// handover shows the race detector that what a test did before a wait comes before what the enforcer does when its timer fires.
var handover atomic.Int64

func (m *memory) Capacity() filter.Capacity      { return m.capacity }
func (m *memory) Apply(rules filter.Rules) error { handover.Load(); m.rules = rules; return nil }
func (m *memory) State() (filter.State, error)   { return filter.State{Mode: filter.Native}, nil }

func (m *memory) Put(list filter.List, entries []filter.Entry) error {
	handover.Load()
	if err := m.beforeWrite(list); err != nil {
		return err
	}
	for _, entry := range entries {
		if _, held := m.lists[list][entry.Prefix]; !held && len(m.lists[list]) >= m.capacity[list] {
			return errors.New("full")
		}
		m.lists[list][entry.Prefix] = time.Now().Add(entry.Left)
	}
	return nil
}

func (m *memory) Delete(list filter.List, prefixes []netip.Prefix) error {
	handover.Load()
	if err := m.beforeWrite(list); err != nil {
		return err
	}
	for _, prefix := range prefixes {
		delete(m.lists[list], prefix)
	}
	return nil
}

func (m *memory) Scan(list filter.List, visit func([]filter.Entry)) error {
	handover.Load()
	var entries []filter.Entry
	for prefix, until := range m.lists[list] {
		entries = append(entries, filter.Entry{Prefix: prefix, Left: time.Until(until)})
	}
	for part := range slices.Chunk(entries, 3) {
		visit(part)
	}
	return nil
}

func (m *memory) drops(address string) bool {
	holds := func(list filter.List) bool {
		for prefix, until := range m.lists[list] {
			if prefix.Contains(netip.MustParseAddr(address)) && until.After(time.Now()) {
				return true
			}
		}
		return false
	}
	return m.rules.DropBans && !holds(filter.Allowed) && (holds(filter.Addresses) || holds(filter.Networks))
}

// running is an enforcer whose Run is under way, and which has been told that there are no decisions.
type running struct {
	*Enforcer
	*memory
	clock
}

func run(t *testing.T, settings *config.Config) *running {
	m := &memory{
		capacity: filter.Capacity{100, 100_000, 100}, lists: [...]map[netip.Prefix]time.Time{{}, {}, {}},
		beforeWrite: func(filter.List) error { return nil },
	}
	kernel := &attachment{Filter: m, retire: func() error { return nil }, localPorts: func() ([2]uint16, error) { return [2]uint16{}, nil }}
	e := newEnforcer(Options{Settings: settings}, kernel, func() ([]netip.Addr, error) { return nil, nil })
	ctx, cancel := context.WithCancel(t.Context())
	t.Cleanup(cancel)
	go e.Run(ctx)
	e.Reset(nil)
	synctest.Wait()
	return &running{Enforcer: e, memory: m}
}

func (r *running) put(decisions ...*schemas.Decision) {
	for _, d := range decisions {
		r.Enforcer.Put(d)
	}
	synctest.Wait()
}

func wait(d time.Duration) {
	handover.Add(1)
	time.Sleep(d)
	synctest.Wait()
}
