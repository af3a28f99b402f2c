package challenge

import (
	"net/netip"
	"sync"
)

// One client has only a few of the calls, or its invented tokens could keep everyone else's from being checked.
const maxProviderCalls, maxClientCalls = 64, 4

// calls counts those to a provider that are under way.
type calls struct {
	mu       sync.Mutex
	all      int
	byClient map[netip.Prefix]int
}

// callerOf is an IPv4 address or an IPv6 /48, which is what one holder of addresses often has.
func callerOf(client netip.Addr) netip.Prefix {
	client = client.Unmap().WithZone("")
	return netip.PrefixFrom(client, min(client.BitLen(), 48)).Masked()
}

// begin reports whether there was room for a call, which must then be ended. With full, there is none for anyone.
func (c *calls) begin(client netip.Addr) (began, full bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	caller := callerOf(client)
	if full = c.all == maxProviderCalls; full || c.byClient[caller] == maxClientCalls {
		return false, full
	}
	if c.byClient == nil {
		c.byClient = map[netip.Prefix]int{}
	}
	c.all++
	c.byClient[caller]++
	return true, false
}

func (c *calls) end(client netip.Addr) {
	c.mu.Lock()
	defer c.mu.Unlock()
	caller := callerOf(client)
	c.all--
	if c.byClient[caller]--; c.byClient[caller] == 0 {
		delete(c.byClient, caller)
	}
}
