// Package feeds reads lists of addresses that others publish, keeps the last good copy of each, and writes levee's own.
//
// No error quotes a list or a URL, since a URL may hold a key and an error page may repeat it.
package feeds

import (
	"iter"
	"net/netip"
	"sync"
	"time"

	"github.com/gaissmai/bart"

	"github.com/levee/levee/internal/cdn"
)

// MaxScore is the worst, and that of an entry in a list without scores.
const MaxScore = 100

// Entry is an address or a network. An IPv6 address stands for its /64, as everywhere in levee.
type Entry struct {
	Prefix netip.Prefix
	Score  int
	// Expires is zero for an entry that lasts as long as its list.
	Expires time.Time
}

// rating is what the table keeps of an entry. Its expiry is in Unix seconds, or 0.
type rating struct {
	expires int64
	score   uint8
}

func (r rating) over(now time.Time) bool { return r.expires != 0 && r.expires <= now.Unix() }

func (r rating) beats(other rating) bool {
	if r.score != other.score {
		return r.score > other.score
	}
	return other.expires != 0 && (r.expires == 0 || r.expires > other.expires)
}

// Size measures a list. Where its networks overlap, their addresses count twice.
type Size struct {
	Entries int
	// IPv4 counts addresses, and IPv6 /64s.
	IPv4, IPv6 uint64
}

// Add counts one entry.
func (s *Size) Add(prefix netip.Prefix) {
	if s.Entries++; prefix.Addr().Is4() {
		s.IPv4 += 1 << (32 - prefix.Bits())
	} else {
		s.IPv6 += 1 << (64 - prefix.Bits())
	}
}

// List is one reading of a feed. It never changes.
type List struct {
	// Form is "plain", "csv" or "json".
	Form string
	Size Size
	// Scored says that it has scores of its own.
	Scored bool
	// Reserved, Expired and Bad count what was left out, and FirstBad says what was wrong with the first of the last.
	Reserved, Expired, Bad int
	FirstBad               string

	table bart.Table[rating]
	// leastScore raises all entries of a list that turned out, at its end, to have no scores.
	leastScore uint8
	// own says that levee wrote it, so that it may be empty, and grows and shrinks with each attack.
	own bool
	// openEnded says that it is text whose last line has no line end.
	openEnded bool
}

func (l *List) insert(prefix netip.Prefix, r rating) {
	held, known := l.table.Get(prefix)
	if !known {
		l.Size.Add(prefix)
	}
	if !known || r.beats(held) {
		l.table.Insert(prefix, r)
	}
}

func (l *List) entry(prefix netip.Prefix, r rating) Entry {
	e := Entry{Prefix: prefix, Score: int(max(r.score, l.leastScore))}
	if r.expires != 0 {
		e.Expires = time.Unix(r.expires, 0).UTC()
	}
	return e
}

// Lookup gives the highest score among the entries that hold an address now. It does not allocate.
func (l *List) Lookup(addr netip.Addr, now time.Time) (_ Entry, found bool) {
	if addr = addr.Unmap().WithZone(""); !l.table.Contains(addr) || neverListed().Contains(addr) {
		return Entry{}, false
	}
	var best rating
	var holder netip.Prefix
	for prefix, r := range l.table.Supernets(netip.PrefixFrom(addr, addr.BitLen())) {
		if !r.over(now) && (!found || r.beats(best)) {
			best, holder, found = r, prefix, true
		}
	}
	if !found {
		return Entry{}, false
	}
	return l.entry(holder, best), true
}

// Overlaps reports whether an entry has an address in common with a network.
func (l *List) Overlaps(prefix netip.Prefix) bool { return l.table.OverlapsPrefix(prefix) }

// Entries gives all in the order of their addresses.
func (l *List) Entries() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for prefix, r := range l.table.AllSorted() {
			if !yield(l.entry(prefix, r)) {
				return
			}
		}
	}
}

// neverListed are the ranges that lists of bogons hold, and from which a load balancer or an internal client sends,
// and the CDNs' edges, behind each of which is a crowd. In IPv6 that is all but 2000::/3.
var neverListed = sync.OnceValue(func() *bart.Lite {
	ranges := new(bart.Lite)
	for _, text := range [...]string{
		"0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.0.0.0/24",
		"192.168.0.0/16", "198.18.0.0/15", "224.0.0.0/3", "::/3", "4000::/2", "8000::/1",
	} {
		ranges.Insert(netip.MustParsePrefix(text))
	}
	for _, edge := range cdn.Edges() {
		ranges.Insert(edge)
	}
	return ranges
})
