package nft

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/xdp/internal/filter"
)

const (
	// maxEntries bounds each list. Reading back a set of this size already takes seconds.
	maxEntries = 100_000
	// socketBytes holds the largest transaction, and the kernel's answers to it.
	socketBytes = 8 << 20
	// pauseChain accepts everything or is empty, in every layout.
	pauseChain = "pause"
)

// tableName holds the version and the interface. A table of another version is never read. Unless too new, it is replaced.
var tableName = regexp.MustCompile(`^levee_v([0-9]+)_(.+)$`)

// Filter is a [filter.Filter] in nftables: one table, hooked to the interface's ingress.
type Filter struct {
	conn     *nftables.Conn
	device   string
	table    *nftables.Table
	capacity filter.Capacity
	// sets are those that the rules consult.
	sets map[setKey]bool
	// puts tells a scan whether a set that it found empty may have been filled since.
	puts uint64
	// paused is kept, so that a table which someone deleted comes back paused.
	paused  bool
	applied bool
}

// Open takes over the interface's table, or makes one that drops nothing yet.
func Open(device string, capacity filter.Capacity) (*Filter, error) {
	f, err := dial(device)
	if err != nil {
		return nil, fmt.Errorf("nftables: %w", err)
	}
	for list, most := range capacity {
		f.capacity[list] = min(most, maxEntries)
	}
	if err := f.adopt(); err != nil {
		f.Close()
		return nil, fmt.Errorf("nftables: %w", err)
	}
	return f, nil
}

func dial(device string) (*Filter, error) {
	if err := filter.CheckPrivilege(filter.NFTables); err != nil {
		return nil, err
	}
	f := &Filter{device: device, table: &nftables.Table{Family: nftables.TableFamilyNetdev, Name: fmt.Sprintf("levee_v%d_%s", compat.PacketFilter.Version(), device)}}
	return f, f.connect()
}

func (f *Filter) connect() error {
	conn, err := nftables.New(nftables.AsLasting(), nftables.WithSockOptions(func(socket *netlink.Conn) error {
		return errors.Join(socket.SetReadBuffer(socketBytes), socket.SetWriteBuffer(socketBytes))
	}))
	if err == nil {
		f.conn = conn
	}
	return err
}

// commit sends one transaction. A failure can leave answers unread, so the socket is then replaced.
func (f *Filter) commit(queueErr error) error {
	err := queueErr
	if err == nil {
		err = f.conn.Flush()
	}
	if err == nil {
		return nil
	}
	if old := f.conn; f.connect() == nil {
		_ = old.CloseLasting() // The failure at hand matters more.
	}
	// The library joins an error for each message of the transaction.
	if first, ok := errors.AsType[*netlink.OpError](err); ok {
		err = first
	}
	return fmt.Errorf("change the table %s: %w", f.table.Name, err)
}

// adopt makes whatever is missing of the table, and learns its sets.
func (f *Filter) adopt() error {
	if err := f.commit(f.declare()); err != nil {
		return err
	}
	return f.readSets()
}

// Capacity implements [filter.Filter].
func (f *Filter) Capacity() filter.Capacity { return f.capacity }

// Apply implements [filter.Filter].
func (f *Filter) Apply(rules filter.Rules) error {
	tables, err := f.tables()
	if err != nil {
		return err
	}
	err = f.declare()
	if !f.applied {
		f.forgetBuckets()
	}
	f.writeLookups()
	for _, table := range tables {
		if table.Name != f.table.Name {
			f.conn.DelTable(table)
		}
	}
	err = f.commit(errors.Join(err, f.writeRules(rules)))
	f.applied = f.applied || err == nil
	return err
}

// tables lists the interface's tables, of any layout.
func (f *Filter) tables() ([]*nftables.Table, error) {
	tables, err := f.conn.ListTablesOfFamily(nftables.TableFamilyNetdev)
	if err != nil {
		return nil, fmt.Errorf("list the tables: %w", err)
	}
	return slices.DeleteFunc(tables, func(table *nftables.Table) bool {
		parts := tableName.FindStringSubmatch(table.Name)
		return parts == nil || parts[2] != f.device
	}), nil
}

func (f *Filter) isPaused(table *nftables.Table) (bool, error) {
	rules, err := f.conn.GetRules(table, &nftables.Chain{Name: pauseChain})
	return len(rules) > 0, err
}

// State implements [filter.Filter].
func (f *Filter) State() (filter.State, error) {
	state := filter.State{Mode: filter.NFTables, Paused: f.paused}
	paused, err := f.isPaused(f.table)
	if err != nil {
		return state, fmt.Errorf("read the pause switch: %w", err)
	}
	// A table that is gone has no rules either, so the counters must show that it is there.
	objects, err := f.conn.GetNamedObjects(f.table)
	if err != nil || len(objects) == 0 {
		return state, errors.Join(fmt.Errorf("the table %s is gone", f.table.Name), err)
	}
	f.paused, state.Paused = paused, paused
	fields := counterFields(&state.Counters)
	for _, object := range objects {
		if named, ok := object.(*nftables.NamedObj); ok && fields[named.Name] != nil {
			if counter, ok := named.Obj.(*expr.Counter); ok {
				*fields[named.Name] = counter.Packets
			}
		}
	}
	return state, nil
}

// Close implements [filter.Filter].
func (f *Filter) Close() error { return f.conn.CloseLasting() }

// forTables runs one transaction on each of an interface's tables. It reports whether there are any.
func forTables(device string, change func(*nftables.Conn, *nftables.Table)) (bool, error) {
	f, err := dial(device)
	if err != nil {
		return false, unlessUnsupported(err)
	}
	defer f.Close()
	tables, err := f.tables()
	if err != nil {
		return false, unlessUnsupported(err)
	}
	for _, table := range tables {
		change(f.conn, table)
	}
	return len(tables) > 0, f.commit(nil)
}

// Version gives the highest among an interface's tables, or 0.
func Version(device string) (version int) {
	// Whoever needs the tables reports that they cannot be reached.
	_, _ = forTables(device, func(_ *nftables.Conn, table *nftables.Table) {
		its, _ := strconv.Atoi(tableName.FindStringSubmatch(table.Name)[1])
		version = max(version, its)
	})
	return version
}

// Remove deletes an interface's table. It reports whether there was one.
func Remove(device string) (bool, error) { return forTables(device, (*nftables.Conn).DelTable) }

// SetPaused works the switch of an interface's table. It reports whether there is one.
func SetPaused(device string, paused bool) (bool, error) {
	return forTables(device, func(conn *nftables.Conn, table *nftables.Table) {
		chain := &nftables.Chain{Table: table, Name: pauseChain}
		if conn.FlushChain(chain); paused {
			conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: []expr.Any{&expr.Verdict{Kind: expr.VerdictAccept}}})
		}
	})
}

// Inspect reads an interface's table, and counts the entries of each list. It gives nil if there is no table.
func Inspect(device string) (state *filter.State, live [filter.NumLists]int, err error) {
	f, err := dial(device)
	if err != nil {
		return nil, live, unlessUnsupported(err)
	}
	defer f.Close()
	if tables, err := f.tables(); len(tables) == 0 {
		return nil, live, unlessUnsupported(err)
	}
	return filter.Inspect(f)
}

// Probe says why no table could be made, as far as listing them shows.
func Probe(device string) error {
	f, err := dial(device)
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.tables()
	return err
}

// unlessUnsupported hides the errors of a kernel without nftables, which has no table either.
func unlessUnsupported(err error) error {
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, unix.EPROTONOSUPPORT) || errors.Is(err, unix.EINVAL) {
		return nil
	}
	return err
}
