package bpf

import (
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/levee/levee/internal/xdp/internal/filter"
)

const (
	// familyBits and ipv4Mark are as in maps.h.
	familyBits = 32
	ipv4Mark   = "\xff\xff\xff\xff"
	// scanBatch takes a few milliseconds to read and to compare.
	scanBatch = 4096
)

var listMaps = [filter.NumLists]string{
	filter.Allowed: leveeMapAllowed, filter.Addresses: leveeMapAddresses, filter.Networks: leveeMapNetworks,
}

// kernelNow reads the program's clock.
func kernelNow() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // It fails only for a clock that does not exist.
	return time.Duration(now.Nano())
}

func clientOf(addr netip.Addr) (client leveeClient) {
	if addr.Is4() {
		bytes := addr.As4()
		copy(client.Bytes[:], ipv4Mark)
		copy(client.Bytes[len(ipv4Mark):], bytes[:])
	} else {
		bytes := addr.As16()
		copy(client.Bytes[:], bytes[:])
	}
	return client
}

func (c leveeClient) addr(isIPv4 bool) netip.Addr {
	if isIPv4 {
		return netip.AddrFrom4([4]byte(c.Bytes[len(ipv4Mark):]))
	}
	var bytes [16]byte
	copy(bytes[:], c.Bytes[:])
	return netip.AddrFrom16(bytes)
}

func (c leveeClient) prefix() netip.Prefix {
	addr := c.addr(string(c.Bytes[:len(ipv4Mark)]) == ipv4Mark)
	return netip.PrefixFrom(addr, filter.ClientBits(addr))
}

func trieKey(prefix netip.Prefix) leveePrefix {
	key := leveePrefix{Bits: uint32(familyBits + prefix.Bits()), Family: [4]byte{3: 6}, Client: clientOf(prefix.Addr())}
	if prefix.Addr().Is4() {
		key.Bits, key.Family[3] = key.Bits+8*uint32(len(ipv4Mark)), 4
	}
	return key
}

func (k leveePrefix) prefix() netip.Prefix {
	if k.Family[3] == 4 {
		return netip.PrefixFrom(k.Client.addr(true), int(k.Bits)-familyBits-8*len(ipv4Mark))
	}
	return netip.PrefixFrom(k.Client.addr(false), int(k.Bits)-familyBits)
}

// Put implements [filter.Filter].
func (f *Filter) Put(list filter.List, entries []filter.Entry) (err error) {
	m, now := f.maps[listMaps[list]], kernelNow()
	until := func(e filter.Entry) uint64 { return uint64(max(now+e.Left, 0)) }
	if list == filter.Addresses {
		keys, values := make([]leveeClient, len(entries)), make([]leveeAddressBan, len(entries))
		for i, entry := range entries {
			keys[i], values[i].UntilNs = clientOf(entry.Prefix.Addr()), until(entry)
		}
		_, err = m.BatchUpdate(keys, values, nil)
		return err
	}
	keys, values := make([]leveePrefix, len(entries)), make([]leveePrefixEntry, len(entries))
	for i, entry := range entries {
		keys[i] = trieKey(entry.Prefix)
		values[i] = leveePrefixEntry{UntilNs: until(entry), Bits: uint64(keys[i].Bits)}
	}
	_, err = m.BatchUpdate(keys, values, nil)
	if list == filter.Networks {
		f.settings.HasNetworks = 1
	}
	return errors.Join(err, f.writeSettings())
}

// Delete implements [filter.Filter].
func (f *Filter) Delete(list filter.List, prefixes []netip.Prefix) error {
	m := f.maps[listMaps[list]]
	if list == filter.Addresses {
		return deleteAll(m, prefixes, func(prefix netip.Prefix) leveeClient { return clientOf(prefix.Addr()) })
	}
	return deleteAll(m, prefixes, trieKey)
}

func deleteAll[K any](m *ebpf.Map, prefixes []netip.Prefix, keyOf func(netip.Prefix) K) error {
	keys := make([]K, len(prefixes))
	for i, prefix := range prefixes {
		keys[i] = keyOf(prefix)
	}
	for len(keys) > 0 {
		// A batch stops at the first key that is absent.
		done, err := m.BatchDelete(keys, nil)
		if !errors.Is(err, ebpf.ErrKeyNotExist) {
			return err
		}
		keys = keys[min(done+1, len(keys)):]
	}
	return nil
}

// Scan implements [filter.Filter].
func (f *Filter) Scan(list filter.List, visit func([]filter.Entry)) error {
	m := f.maps[listMaps[list]]
	if list == filter.Addresses {
		return scan(m.BatchLookup, visit, func(key leveeClient, ban leveeAddressBan, now time.Duration) filter.Entry {
			return filter.Entry{Prefix: key.prefix(), Left: time.Duration(ban.UntilNs) - now}
		})
	}
	return scan(m.BatchLookup, visit, func(key leveePrefix, entry leveePrefixEntry, now time.Duration) filter.Entry {
		return filter.Entry{Prefix: key.prefix(), Left: time.Duration(entry.UntilNs) - now}
	})
}

// TakeBursts implements [filter.Filter].
func (f *Filter) TakeBursts() (bursts []filter.Burst, err error) {
	collect := func(part []filter.Burst) { bursts = append(bursts, part...) }
	err = scan(f.maps[leveeMapBursts].BatchLookupAndDelete, collect, func(key leveeBurstKey, excess uint64, _ time.Duration) filter.Burst {
		prefix := key.Client.prefix()
		if filter.Scope(key.Scope) == filter.PerNetwork {
			prefix = netip.PrefixFrom(prefix.Addr(), filter.NetworkBits(prefix.Addr()))
		}
		return filter.Burst{Prefix: prefix, Excess: excess}
	})
	return bursts, err
}

type batchReader func(cursor *ebpf.MapBatchCursor, keys, values any, options *ebpf.BatchOptions) (int, error)

func scan[K, V, T any](read batchReader, visit func([]T), decode func(K, V, time.Duration) T) error {
	var cursor ebpf.MapBatchCursor
	keys, values, decoded := make([]K, scanBatch), make([]V, scanBatch), make([]T, scanBatch)
	for {
		count, err := read(&cursor, keys, values, nil)
		last := errors.Is(err, ebpf.ErrKeyNotExist)
		if err != nil && !last {
			return fmt.Errorf("read a map: %w", err)
		}
		now := kernelNow()
		for i := range count {
			decoded[i] = decode(keys[i], values[i], now)
		}
		if visit(decoded[:count]); last {
			return nil
		}
	}
}
