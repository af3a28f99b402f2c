package nft

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/google/nftables"

	"github.com/levee/levee/internal/xdp/internal/filter"
)

const (
	// perMessage keeps a list of elements within the 64 KiB that netlink can describe.
	perMessage = 1024
	// minTimeout is above a tick of any kernel. Less would round to zero, which means for ever.
	minTimeout = 20 * time.Millisecond
)

// setKey names a set. Each length of prefix has its own, because the ranges of one set may not overlap,
// and so that each entry expires by itself.
type setKey struct {
	// role is "allow", "ban", "syn" or "burst".
	role          string
	version, bits int
}

func keyOf(list filter.List, prefix netip.Prefix) setKey {
	key := setKey{"ban", 6, prefix.Bits()}
	if list == filter.Allowed {
		key.role = "allow"
	}
	if prefix.Addr().Is4() {
		key.version = 4
	}
	return key
}

func (k setKey) name() string { return fmt.Sprintf("%s%d_%d", k.role, k.version, k.bits) }

func (k setKey) list() filter.List {
	switch {
	case k.role == "allow":
		return filter.Allowed
	case k.version == 4 && k.bits == 32, k.bits == 64:
		return filter.Addresses
	}
	return filter.Networks
}

func (k setKey) prefix(element nftables.SetElement) netip.Prefix {
	addr, _ := netip.AddrFromSlice(element.Key)
	return netip.PrefixFrom(addr, k.bits)
}

func (f *Filter) set(key setKey) *nftables.Set {
	// The id is needed only for anonymous sets, and without one the library would race for a global counter.
	set := &nftables.Set{Table: f.table, ID: 1, Name: key.name(), KeyType: nftables.TypeIPAddr, HasTimeout: true}
	if key.version == 6 {
		set.KeyType = nftables.TypeIP6Addr
	}
	// Packets fill these, so their size is what bounds a flood of spoofed sources.
	if size, dynamic := map[string]uint32{"syn": 65536, "burst": 4096}[key.role]; dynamic {
		set.Dynamic, set.Size = true, size
	}
	return set
}

func (f *Filter) readSets() error {
	sets, err := f.conn.GetSets(f.table)
	if err != nil {
		return fmt.Errorf("list the sets of %s: %w", f.table.Name, err)
	}
	f.sets = map[setKey]bool{}
	for _, set := range sets {
		for _, key := range []setKey{{role: "allow"}, {role: "ban"}} {
			if _, err := fmt.Sscanf(set.Name, key.role+"%d_%d", &key.version, &key.bits); err == nil {
				f.sets[key] = true
			}
		}
	}
	return nil
}

// Put implements [filter.Filter].
func (f *Filter) Put(list filter.List, entries []filter.Entry) error {
	bySet := map[setKey][]filter.Entry{}
	for _, entry := range entries {
		key := keyOf(list, entry.Prefix)
		bySet[key] = append(bySet[key], entry)
	}
	f.puts++
	var err error
	known := len(f.sets)
	for key, entries := range bySet {
		set := f.set(key)
		if !f.sets[key] {
			f.sets[key], err = true, errors.Join(err, f.conn.AddSet(set, nil))
		}
		for part := range slices.Chunk(entries, perMessage) {
			err = errors.Join(err, f.replace(set, part))
		}
	}
	if len(f.sets) > known {
		f.writeLookups()
	}
	return f.commit(err)
}

// replace adds, deletes and adds again in one transaction: deleting what is absent fails, and before Linux 6.12
// adding what is present leaves its timeout alone.
func (f *Filter) replace(set *nftables.Set, entries []filter.Entry) error {
	var all, live []nftables.SetElement
	for _, entry := range entries {
		key := entry.Prefix.Addr().AsSlice()
		if all = append(all, nftables.SetElement{Key: key}); entry.Left > 0 {
			live = append(live, nftables.SetElement{Key: key, Timeout: max(entry.Left, minTimeout)})
		}
	}
	err := errors.Join(f.conn.SetAddElements(set, all), f.conn.SetDeleteElements(set, all))
	if len(live) > 0 {
		err = errors.Join(err, f.conn.SetAddElements(set, live))
	}
	return err
}

// Delete implements [filter.Filter].
func (f *Filter) Delete(list filter.List, prefixes []netip.Prefix) error {
	entries := make([]filter.Entry, len(prefixes))
	for i, prefix := range prefixes {
		entries[i].Prefix = prefix
	}
	return f.Put(list, entries)
}

// Scan implements [filter.Filter]. It also takes empty sets out of the rules, since each costs every packet a look-up.
func (f *Filter) Scan(list filter.List, visit func([]filter.Entry)) error {
	// Only the owner has a capacity, and only the owner repairs.
	read := f.readSets
	if f.capacity[list] > 0 {
		read = f.adopt
	}
	if err := read(); err != nil {
		return err
	}
	reader, err := nftables.New(nftables.AsLasting())
	if err != nil {
		return err
	}
	defer reader.CloseLasting() //nolint:errcheck // It only reads.
	for _, key := range slices.Collect(maps.Keys(f.sets)) {
		if key.list() != list {
			continue
		}
		puts := f.puts
		elements, err := dump(reader, f.set(key), func() { visit(nil) })
		if err != nil {
			return fmt.Errorf("read the set %s: %w", key.name(), err)
		}
		if len(elements) == 0 && f.puts == puts && f.capacity[list] > 0 {
			delete(f.sets, key)
			f.writeLookups()
			f.conn.DelSet(f.set(key))
			if err := f.commit(nil); err != nil {
				return err
			}
		}
		for part := range slices.Chunk(elements, perMessage) {
			entries := make([]filter.Entry, len(part))
			for i, element := range part {
				if entries[i] = (filter.Entry{Prefix: key.prefix(element), Left: element.Expires}); element.Timeout == 0 {
					entries[i].Left = filter.Forever
				}
			}
			visit(entries)
		}
	}
	return nil
}

// dump reads a set, which can take seconds, and meanwhile lets the caller work every few milliseconds.
func dump(reader *nftables.Conn, set *nftables.Set, meanwhile func()) (elements []nftables.SetElement, err error) {
	done, ticks := make(chan struct{}), time.NewTicker(10*time.Millisecond)
	defer ticks.Stop()
	go func() {
		defer close(done)
		elements, err = reader.GetSetElements(set)
	}()
	for {
		select {
		case <-done:
			return elements, err
		case <-ticks.C:
			meanwhile()
		}
	}
}

// synSets are the sets of one role that the limits on SYNs use.
func synSets(role string) []setKey {
	return []setKey{{role, 4, 32}, {role, 4, 24}, {role, 6, 64}, {role, 6, 48}}
}

// forgetBuckets is for new limits, since each bucket holds the limit that it was made with.
func (f *Filter) forgetBuckets() {
	for _, key := range synSets("syn") {
		f.conn.FlushSet(f.set(key))
	}
}

// TakeBursts implements [filter.Filter].
func (f *Filter) TakeBursts() (bursts []filter.Burst, err error) {
	for _, key := range synSets("burst") {
		elements, err := f.conn.GetSetElements(f.set(key))
		if err != nil {
			return nil, errors.Join(fmt.Errorf("read the set %s: %w", key.name(), err), f.commit(nil))
		}
		for _, element := range elements {
			if element.Counter != nil {
				bursts = append(bursts, filter.Burst{Prefix: key.prefix(element), Excess: element.Counter.Packets})
			}
		}
		if len(elements) > 0 {
			f.conn.FlushSet(f.set(key))
		}
	}
	return bursts, f.commit(nil)
}
