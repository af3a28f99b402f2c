// Drops the packets of banned clients, and SYNs beyond their limits.
#include "packet.h"

char program_license[] SEC("license") = "Apache-2.0";

enum listing { ABSENT, EXPIRED, LIVE };

// find looks for an unexpired prefix that holds the client. A trie gives only the longest match,
// so each expired one leads to another look-up for something shorter.
static __attribute__((noinline)) enum listing find(void *trie, const struct client *client)
{
	struct prefix key = {.bits = FAMILY_BITS + 64, .client = *client};
	key.family[3] = *(u32 *)client == IPV4_MARK ? 4 : 6;
	for (int i = 0; i <= 64; i++) {
		struct prefix_entry *entry = map_lookup(trie, &key);
		if (!entry)
			return i ? EXPIRED : ABSENT;
		if (entry->until_ns > coarse_now_ns())
			return LIVE;
		key.bits = entry->bits - 1;
	}
	return EXPIRED;
}

INLINE int is_banned(const struct settings *s, const struct client *client)
{
	struct address_ban *ban = map_lookup(&addresses, client);
	if (ban && ban->until_ns > coarse_now_ns()) {
		// A trie costs more than all the rest, so a flood asks the allowlist once for each edition.
		u64 edition = *(volatile u64 *)&s->allow_edition;
		if (ban->unlisted_in == edition)
			return 1;
		enum listing listing = find(&allowed, client);
		if (listing == ABSENT)
			ban->unlisted_in = edition;
		return listing != LIVE;
	}
	return s->has_networks && find(&networks, client) == LIVE && find(&allowed, client) != LIVE;
}

INLINE int is_paused(void)
{
	struct pause *state = only_entry(&pause);
	return !state || state->paused;
}

INLINE int is_spent(const struct buckets *buckets, enum attempt attempt, const struct limit *limit, u64 now)
{
	return buckets && buckets->until_ns[attempt] > now + limit->credit_ns;
}

// spend takes no lock. Processors that race may let a few more SYNs through, and never fewer.
INLINE void spend(void *map, const void *key, struct buckets *buckets, enum attempt attempt, const struct limit *limit, u64 now)
{
	struct buckets fresh = {};
	fresh.until_ns[attempt] = now + limit->cost_ns;
	if (!buckets)
		map_update(map, key, &fresh, UPDATE_IF_ABSENT);
	else if (buckets->until_ns[attempt] < now)
		buckets->until_ns[attempt] = fresh.until_ns[attempt];
	else
		__sync_fetch_and_add(&buckets->until_ns[attempt], limit->cost_ns);
}

INLINE struct client network_of(const struct client *client)
{
	struct client network = *client;
	network.bytes[7] = 0;
	if (*(u32 *)client != IPV4_MARK)
		network.bytes[6] = 0;
	return network;
}

// admit gives the first limit that a SYN exceeds, or SCOPES. Only a SYN within all three spends anything.
// So a flooder cannot use up its neighbours' share, and buckets are made no faster than the overall limit.
INLINE enum scope admit(const struct settings *s, const struct client *client, enum attempt attempt, u64 now)
{
	struct buckets *own = map_lookup(&syn_addresses, client);
	if (is_spent(own, attempt, &s->limits[PER_ADDRESS], now))
		return PER_ADDRESS;
	struct client network = network_of(client);
	struct buckets *shared = map_lookup(&syn_networks, &network);
	if (is_spent(shared, attempt, &s->limits[PER_NETWORK], now))
		return PER_NETWORK;
	u32 index = 0;
	struct buckets *overall = map_lookup(&syn_overall, &index);
	if (is_spent(overall, attempt, &s->limits[OVERALL], now))
		return OVERALL;
	spend(&syn_addresses, client, own, attempt, &s->limits[PER_ADDRESS], now);
	spend(&syn_networks, &network, shared, attempt, &s->limits[PER_NETWORK], now);
	spend(&syn_overall, &index, overall, attempt, &s->limits[OVERALL], now);
	return SCOPES;
}

INLINE void note_burst(const struct client *client, enum scope scope)
{
	struct burst_key key = {.client = scope == PER_NETWORK ? network_of(client) : *client, .scope = scope};
	u64 one = 1, *count = map_lookup(&bursts, &key);
	if (count)
		__sync_fetch_and_add(count, 1);
	else
		map_update(&bursts, &key, &one, UPDATE_IF_ABSENT);
}

INLINE u64 mix(u64 x)
{
	x *= 0x9e3779b97f4a7c15;
	return x ^ x >> 32;
}

// comes_again notes a SYN that is beyond a limit. It says whether the same one came before, and then waited as TCP does.
// A later SYN may take its place meanwhile, and it then has to come a third time.
INLINE int comes_again(const struct client *client, u64 syn, u64 now)
{
	enum { LEAST_WAIT = 500 };
	const u32 *words = (const u32 *)client;
	u64 hash = mix(mix(mix((u64)words[0] << 32 | words[1]) ^ syn));
	u32 index = hash % DROPPED_SYNS;
	struct dropped_syn *last = map_lookup(&syn_dropped, &index), this = {.hash = hash >> 32, .at = now >> 20};
	if (!last)
		return 0;
	int waited = last->hash == this.hash && (int)(this.at - last->at) >= LEAST_WAIT;
	*last = this;
	return waited;
}

static __attribute__((noinline)) int limit_syn(const struct settings *s, const struct client *client, u64 syn)
{
	u64 now = now_ns();
	enum scope scope = admit(s, client, FIRST, now);
	struct counters *count = only_entry(&counters);
	if (scope >= SCOPES || !count || find(&allowed, client) == LIVE || is_paused())
		return XDP_PASS;
	if (s->drop_syns && comes_again(client, syn, now) && admit(s, client, REPEATED, now) == SCOPES)
		return XDP_PASS;
	count->excess[scope]++;
	if (scope != OVERALL)
		note_burst(client, scope);
	if (!s->drop_syns)
		return XDP_PASS;
	count->syn_drops++;
	return XDP_DROP;
}

SEC("xdp.frags")
int levee(struct xdp_md *ctx)
{
	struct packet p;
	struct client sender __attribute__((aligned(8)));
	const struct settings *s = only_entry(&settings);
	if (!s || !read_sender(ctx, &p, &sender))
		return XDP_PASS;
	int banned = s->drop_bans && is_banned(s, &sender);
	if (!banned && !s->count_syns)
		return XDP_PASS;
	enum purpose purpose = read_purpose(s, &p);
	if (!banned)
		return purpose == OPENING ? limit_syn(s, &sender, p.syn) : XDP_PASS;
	if (purpose == SPARED || is_paused())
		return XDP_PASS;
	struct counters *count = only_entry(&counters);
	if (count)
		count->banned++;
	return XDP_DROP;
}
