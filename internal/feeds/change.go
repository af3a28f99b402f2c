package feeds

import (
	"fmt"
	"time"
)

const (
	// settleTime is how long a list must stay shrunken to be believed. Believing it blocks nobody new, so it needs no person.
	settleTime = time.Hour
	// A list of fewEntries or more has shrunk if it loses over half of them.
	fewEntries = 20
	// It has swollen if it is swellFactor times the largest so far, and larger by one of these margins.
	swellFactor            = 4
	entriesMargin          = 1000
	ipv4Margin, ipv6Margin = 1 << 18, 1 << 37
)

// Doubt is the error for a list that can be read, but is too unlike the last good one.
type Doubt struct {
	cause string
	// harsher says that the list would block many more, so that only a person can accept it.
	harsher bool
}

func (d *Doubt) Error() string { return d.cause }

// doubt compares a list with the last good one, which may be nil, and with the largest that was ever taken.
func doubt(next, last *List, peak Size) *Doubt {
	swells := func(now, most, margin uint64) bool {
		return peak.Entries > 0 && now > most*swellFactor && now > most+margin
	}
	size := next.Size
	switch {
	case swells(size.IPv4, peak.IPv4, ipv4Margin):
		return &Doubt{fmt.Sprintf("it has swollen to %d IPv4 addresses, from at most %d", size.IPv4, peak.IPv4), true}
	case swells(size.IPv6, peak.IPv6, ipv6Margin):
		return &Doubt{fmt.Sprintf("it has swollen to %d IPv6 /64s, from at most %d", size.IPv6, peak.IPv6), true}
	case next.own:
	case swells(uint64(size.Entries), uint64(peak.Entries), entriesMargin):
		return &Doubt{fmt.Sprintf("it has swollen to %d entries, from at most %d", size.Entries, peak.Entries), true}
	case size.Entries+next.Expired == 0 && (last == nil || last.Size.Entries > 0):
		return &Doubt{cause: "it is empty"}
	case last == nil:
	case last.Scored && next.leastScore > 0 && size.Entries > 0:
		return &Doubt{"it has lost its scores, so every entry would block", true}
	case last.Size.Entries >= fewEntries && 2*(size.Entries+next.Expired) < last.Size.Entries:
		return &Doubt{cause: fmt.Sprintf("it has shrunk from %d entries to %d", last.Size.Entries, size.Entries)}
	case last.Size.Entries >= fewEntries && size.Entries < last.Size.Entries && next.openEnded && !last.openEnded:
		return &Doubt{cause: "it is shorter and ends within a line, as if cut short"}
	}
	return nil
}
