package crawlers

import (
	"net/netip"
	"time"
)

const (
	// A crawler is looked up again halfway through its time, so it stays verified through a DNS outage.
	verifiedFor = 24 * time.Hour
	fakeFor     = time.Hour
	retryAfter  = 30 * time.Second
	maxCached   = 32_768
)

type answer struct {
	status       Status
	due, expires time.Time
}

// cache keeps crawlers apart from the rest, so that a flood of impostors cannot evict them.
// An eviction costs one more look-up.
type cache struct {
	verified, others map[netip.Addr]answer
}

func newCache() cache {
	return cache{verified: map[netip.Addr]answer{}, others: map[netip.Addr]answer{}}
}

// get also says whether a look-up is due.
func (c cache) get(addr netip.Addr, now time.Time) (status Status, due bool) {
	a, ok := c.verified[addr]
	if !ok {
		a, ok = c.others[addr]
	}
	if !ok || !now.Before(a.expires) {
		return Unknown, true
	}
	return a.status, !now.Before(a.due)
}

// put records the result of a look-up and returns the status that now holds.
func (c cache) put(addr netip.Addr, status Status, now time.Time) Status {
	old, wasVerified := c.verified[addr]
	delete(c.verified, addr)
	delete(c.others, addr)
	table, a := c.others, answer{status, now.Add(retryAfter), now.Add(retryAfter)}
	switch {
	case status == Verified:
		table, a = c.verified, answer{Verified, now.Add(verifiedFor / 2), now.Add(verifiedFor)}
	case status == Fake:
		a = answer{Fake, now.Add(fakeFor), now.Add(fakeFor)}
	case wasVerified && now.Before(old.expires):
		table, a = c.verified, answer{Verified, now.Add(retryAfter), old.expires}
	}
	if len(table) >= maxCached {
		for victim := range table {
			delete(table, victim)
			break
		}
	}
	table[addr] = a
	return a.status
}
