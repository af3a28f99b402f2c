// The little of the kernel's interface that the program uses. With no system header, the objects depend on clang alone.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;

#define SEC(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline))

// The loader reads a map's definition from the types of its fields.
#define NUMBER(name, value) int(*name)[value]
#define TYPE(name, type) typeof(type) *name

#if __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define be16(x) __builtin_bswap16(x)
#define be32(x) __builtin_bswap32(x)
#else
#define be16(x) (x)
#define be32(x) (x)
#endif

enum { XDP_DROP = 1, XDP_PASS = 2 };
enum { MAP_HASH = 1, MAP_ARRAY = 2, MAP_PERCPU_ARRAY = 6, MAP_LRU_HASH = 9, MAP_LPM_TRIE = 11 };
enum { NO_PREALLOC = 1 };
enum { UPDATE_IF_ABSENT = 1 };

struct xdp_md {
	u32 data;
	u32 data_end;
};

static void *(*const map_lookup)(void *map, const void *key) = (void *)1;
static long (*const map_update)(void *map, const void *key, const void *value, u64 flags) = (void *)2;
// Both clocks are CLOCK_MONOTONIC. The coarse one lags by up to a tick, and costs a fraction.
static u64 (*const now_ns)(void) = (void *)5;
static u64 (*const coarse_now_ns)(void) = (void *)160;
