package rollup

import (
	"encoding/binary"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// A sample is the items with the lowest ranks, and a rank is a hash. So it is fair, and the same in any order of merging.
const (
	// One allowed request in allowedOneIn is sampled, up to allowedPerMinute for a site.
	allowedOneIn, allowedPerMinute = 100, 5
	// The vectors that a site keeps in a minute: of ordinary clients, and of findings.
	ordinaryPerMinute, findingsPerMinute = 20, 200

	sheetAllowed, sheetVectors = 64, 1024
	maxTextBytes               = 512
)

// Allowed is a request that met no decision and was not refused.
type Allowed struct {
	Rank   uint64
	Second int64
	Nanos  int
	Site   int
	Routes measure.RouteKeys
	Client netip.Addr
	// Text is kept as bytes, whose memory the next tick uses again.
	ClientName, User, Device, TraceID, MessageType []byte
	Counts                                         Counts
}

// Vector is a subject's features at one second.
type Vector struct {
	Second  int64
	Site    int
	Subject schemas.Subject
	// Rule is the finding's, or empty for an ordinary client.
	Rule   string
	Values measure.Vector
}

func hashAddr(addr netip.Addr) uint64 {
	bytes := addr.As16()
	return measure.Mix(binary.BigEndian.Uint64(bytes[:]), binary.BigEndian.Uint64(bytes[8:]))
}

// sample goes by the request alone, so that a log read again gives the same ones.
func (s *Sheet) sample(e *schemas.Event, site int, routes measure.RouteKeys) {
	rank := measure.Mix(measure.Mix(hashAddr(e.Client), uint64(e.Time.UnixNano())), xxh3.HashStringSeed(e.Path, uint64(e.ResponseBytes)))
	if rank > math.MaxUint64/allowedOneIn {
		return
	}
	at := len(s.Allowed)
	if at < sheetAllowed {
		s.Allowed = slices.Grow(s.Allowed, 1)[:at+1]
	} else if at = highest(s.Allowed, func(a *Allowed) uint64 { return a.Rank }); s.Allowed[at].Rank <= rank {
		return
	}
	a := &s.Allowed[at]
	keep := func(memory []byte, text string) []byte {
		return append(memory[:0], text[:min(len(text), maxTextBytes)]...)
	}
	*a = Allowed{
		Rank: rank, Second: e.Time.Unix(), Nanos: e.Time.Nanosecond(), Site: site, Routes: routes, Client: e.Client,
		ClientName: keep(a.ClientName, e.ClientName), User: keep(a.User, e.User), Device: keep(a.Device, e.Device),
		TraceID: keep(a.TraceID, e.TraceID), MessageType: keep(a.MessageType, e.MessageType),
	}
	a.Counts.note(e, false)
}

// AddVector is [Book.AddVector] for the counting side, which alone has a subject's windows.
func (s *Sheet) AddVector(v *Vector) {
	if len(s.Vectors) < sheetVectors {
		s.Vectors = append(s.Vectors, *v)
	}
}

func (a *Allowed) row(route string) AllowedRow {
	sender := schemas.Event{Client: a.Client, ClientName: string(a.ClientName)}
	return AllowedRow{
		Rank: a.Rank, Time: time.Unix(a.Second, int64(a.Nanos)).UTC(), Subject: sender.Sender(), Route: route, Counts: a.Counts,
		User: string(a.User), Device: string(a.Device), TraceID: string(a.TraceID), MessageType: string(a.MessageType),
	}
}

// rank is the same for a subject and rule throughout a minute, so a busy client is no likelier to be sampled.
func (v *Vector) rank() uint64 {
	subject := measure.Mix(hashAddr(v.Subject.Prefix.Addr()), xxh3.HashStringSeed(v.Subject.ID, xxh3.HashString(string(v.Subject.Kind))))
	return measure.Mix(subject, xxh3.HashStringSeed(v.Rule, uint64(minuteOf(v.Second))))
}

func highest[T any](items []T, rank func(*T) uint64) (at int) {
	for i := range items {
		if rank(&items[i]) > rank(&items[at]) {
			at = i
		}
	}
	return at
}

// place finds the slot of a rank in a sample that is sorted by rank. It gives nil if the rank is too high, and reports
// whether the slot is new.
func place[T any](sample *[]T, size int, rank uint64, rankOf func(*T) uint64) (slot *T, isNew bool) {
	items := *sample
	at := len(items)
	for at > 0 && rankOf(&items[at-1]) >= rank {
		at--
	}
	switch {
	case at >= size:
		return nil, false
	case at < len(items) && rankOf(&items[at]) == rank:
		return &items[at], false
	}
	var empty T
	*sample = slices.Insert(items[:min(len(items), size-1)], at, empty)
	return &(*sample)[at], true
}
