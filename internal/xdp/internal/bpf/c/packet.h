// Reads a frame in two steps, because most frames need only the first: who sent it, and what it is for.
#pragma once
#include "maps.h"

enum { ETHER_IPV4 = 0x0800, ETHER_IPV6 = 0x86dd, ETHER_VLAN = 0x8100, ETHER_QINQ = 0x88a8 };
enum { HOP_BY_HOP = 0, ICMP = 1, TCP = 6, UDP = 17, ROUTING = 43, FRAGMENT = 44, AUTH = 51, ICMP6 = 58, OPTIONS = 60 };
enum { ECHO_REQUEST = 8, ECHO_REQUEST6 = 128 };
enum { TCP_SYN = 0x02, TCP_ACK = 0x10 };
enum { MAX_TAGS = 2, MAX_EXTENSIONS = 8 };

struct packet {
	u8 *ip, *end;
	int is_ipv4;
	// The ports and the sequence number of a SYN, which are the same when it is sent again.
	u64 syn;
};

enum purpose {
	// Never dropped.
	SPARED,
	// For a protected port.
	PROTECTED,
	// Opens a connection to a protected port.
	OPENING,
	// Cut short, or behind too many headers to tell. No honest sender does that, so a ban applies.
	OBSCURE,
};

// read_sender returns 0 for a frame that is not IP, or that no client can have sent.
INLINE int read_sender(struct xdp_md *ctx, struct packet *p, struct client *sender)
{
	u8 *at = (u8 *)(long)ctx->data + 14, *end = (u8 *)(long)ctx->data_end;
	// What follows is at least an IPv4 header, in any frame that matters.
	if (at + 20 > end)
		return 0;
	u16 type = *(u16 *)(at - 2);
#pragma unroll
	for (int i = 0; i < MAX_TAGS; i++) {
		if (type != be16(ETHER_VLAN) && type != be16(ETHER_QINQ))
			break;
		at += 4;
		if (at + 20 > end)
			return 0;
		type = *(u16 *)(at - 2);
	}
	u32 *words = (u32 *)sender;
	p->ip = at, p->end = end, p->is_ipv4 = type == be16(ETHER_IPV4);
	if (p->is_ipv4) {
		words[0] = IPV4_MARK, words[1] = *(u32 *)(at + 12);
		return 1;
	}
	if (type != be16(ETHER_IPV6) || at + 40 > end || at[8] == 0xff)
		return 0;
	words[0] = *(u32 *)(at + 8), words[1] = *(u32 *)(at + 12);
	return 1;
}

INLINE enum purpose transport_purpose(const struct settings *s, struct packet *p, u8 protocol, u8 *at, int is_ipv4)
{
	u8 *end = p->end;
	if (protocol == (is_ipv4 ? ICMP : ICMP6)) {
		// Neighbour discovery, errors and echo replies all pass.
		if (at + 1 > end)
			return OBSCURE;
		return s->drop_echo && at[0] == (is_ipv4 ? ECHO_REQUEST : ECHO_REQUEST6) ? PROTECTED : SPARED;
	}
	if (protocol != TCP && protocol != UDP)
		return SPARED;
	if (at + 4 > end)
		return OBSCURE;
	u8 class = s->ports[be16(*(u16 *)(at + 2))];
	if (class == PORT_SPARED)
		return SPARED;
	if (protocol == TCP) {
		if (at + 14 > end)
			return OBSCURE;
		if ((at[13] & (TCP_SYN | TCP_ACK)) == TCP_SYN) {
			p->syn = (u64)*(u32 *)at << 32 | *(u32 *)(at + 4);
			return OPENING;
		}
	}
	return class == PORT_LOCAL ? SPARED : PROTECTED;
}

INLINE int is_extension(u8 protocol)
{
	return protocol == HOP_BY_HOP || protocol == ROUTING || protocol == FRAGMENT || protocol == AUTH || protocol == OPTIONS;
}

// read_purpose spares fragments after the first. They have no ports, and come to nothing once the first is dropped.
INLINE enum purpose read_purpose(const struct settings *s, struct packet *p)
{
	u8 *at = p->ip, *end = p->end;
	if (p->is_ipv4) {
		u32 length = (at[0] & 0x0f) * 4;
		if (length < 20)
			return OBSCURE;
		if (*(u16 *)(at + 6) & be16(0x1fff))
			return SPARED;
		return transport_purpose(s, p, at[9], at + length, 1);
	}
	if (at + 40 > end)
		return OBSCURE;
	u8 protocol = at[6];
	at += 40;
	for (int i = 0; is_extension(protocol); i++) {
		if (i == MAX_EXTENSIONS || at + 8 > end)
			return OBSCURE;
		u32 length = (at[1] + 1) * 8;
		if (protocol == AUTH)
			length = (at[1] + 2) * 4;
		if (protocol == FRAGMENT) {
			if (*(u16 *)(at + 2) & be16(0xfff8))
				return SPARED;
			length = 8;
		}
		protocol = at[0];
		at += length;
	}
	return transport_purpose(s, p, protocol, at, 0);
}
