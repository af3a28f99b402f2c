// The state that is pinned. A change to its meaning needs a new version of compat.PacketFilter.
#pragma once
#include "kernel.h"

// A client is the first 8 bytes of an IPv6 address, or IPV4_MARK and an IPv4 address.
// The mark would be multicast in IPv6, which no sender can be.
#define IPV4_MARK 0xffffffff

struct client {
	u8 bytes[8];
} __attribute__((aligned(4)));

// The family comes first in a prefix, so that no IPv6 prefix covers IPv4 clients. It counts towards bits.
#define FAMILY_BITS 32

struct prefix {
	u32 bits;
	u8 family[4];
	struct client client;
};

struct address_ban {
	u64 until_ns;
	// The edition of the allowlist that is known not to hold this client.
	u64 unlisted_in;
};

struct prefix_entry {
	u64 until_ns;
	// A look-up does not say which prefix it found.
	u64 bits;
};

enum scope { PER_ADDRESS, PER_NETWORK, OVERALL, SCOPES };

struct limit {
	// The time that one SYN uses up, and how far a sender may run ahead of the clock.
	u64 cost_ns;
	u64 credit_ns;
};

// A SYN that was dropped and comes again has limits of its own, which a flood that never waits leaves whole.
enum attempt { FIRST, REPEATED, ATTEMPTS };

// A bucket is the time until which its credit is spent.
struct buckets {
	u64 until_ns[ATTEMPTS];
};

struct dropped_syn {
	u32 hash;
	// In units of 2^20 ns, which is about a millisecond.
	u32 at;
};

enum { DROPPED_SYNS = 1 << 20 };

enum port_class { PORT_SPARED, PORT_PROTECTED, PORT_LOCAL };

struct settings {
	u64 allow_edition;
	u8 drop_bans;
	u8 count_syns;
	u8 drop_syns;
	u8 drop_echo;
	u8 has_networks;
	struct limit limits[SCOPES];
	u8 ports[65536];
};

// Unlike the rest, this is the same in every layout, so that any release can pause any other.
struct pause {
	u32 paused;
};

struct counters {
	u64 banned;
	u64 excess[SCOPES];
	u64 syn_drops;
};

struct burst_key {
	struct client client;
	u32 scope;
};

#define MAP(name, kind, key_type, value_type, size, flags) \
	struct {                                           \
		NUMBER(type, kind);                        \
		TYPE(key, key_type);                       \
		TYPE(value, value_type);                   \
		NUMBER(max_entries, size);                 \
		NUMBER(map_flags, flags);                  \
	} name SEC(".maps")

// The loader sets the sizes of these three. They refuse entries when full, and never evict.
MAP(allowed, MAP_LPM_TRIE, struct prefix, struct prefix_entry, 1, NO_PREALLOC);
MAP(addresses, MAP_HASH, struct client, struct address_ban, 1, NO_PREALLOC);
MAP(networks, MAP_LPM_TRIE, struct prefix, struct prefix_entry, 1, NO_PREALLOC);

MAP(settings, MAP_ARRAY, u32, struct settings, 1, 0);
MAP(pause, MAP_ARRAY, u32, struct pause, 1, 0);
MAP(counters, MAP_PERCPU_ARRAY, u32, struct counters, 1, 0);

// Only these are written for senders that may be spoofed.
MAP(syn_addresses, MAP_LRU_HASH, struct client, struct buckets, 65536, 0);
MAP(syn_networks, MAP_LRU_HASH, struct client, struct buckets, 65536, 0);
MAP(syn_overall, MAP_ARRAY, u32, struct buckets, 1, 0);
MAP(syn_dropped, MAP_ARRAY, u32, struct dropped_syn, DROPPED_SYNS, 0);
MAP(bursts, MAP_LRU_HASH, struct burst_key, u64, 4096, 0);

INLINE void *only_entry(void *array)
{
	u32 index = 0;
	return map_lookup(array, &index);
}
