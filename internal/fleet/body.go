package fleet

import (
	"encoding/binary"
	"math/bits"
	"strconv"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/levee/levee/schemas"
)

// A body is what is the same of an event in any batch: all but its site (unless it is a notice), second and agent. It has a bit for each flag,
// number and text that is set, and then the addresses and those values. For the query it has a digest, and for the referer a flag.
const (
	bodyFlags, bodyNumbers, bodyTexts = 8, 8, 16
	firstNumberBit, firstTextBit      = bodyFlags, bodyFlags + bodyNumbers
	// maxTextBytes bounds a path or an agent. A longer one keeps its ends, and a digest for the rest.
	maxTextBytes = 1024
)

// bodyFields point into one event, which is used again and again.
type bodyFields struct {
	event *schemas.Event
	flags [bodyFlags]*bool
	texts [bodyTexts]*string

	referred bool
	// set has a bit for each field that the event may have set.
	set uint64
}

func (f *bodyFields) pointAt(e *schemas.Event) {
	f.event, f.set = e, 1<<(firstTextBit+bodyTexts)-1
	f.flags = [...]*bool{&e.ClientUnverified, &e.Authenticated, &e.Refused, &e.HasDuration, &e.Note, &e.Deliberate, &f.referred, &e.WholeNetwork}
	f.texts = [...]*string{
		&e.Method, &e.Path, &e.Query, &e.MessageType, &e.ClientName, &e.User, &e.Device, &e.Tenant, &e.Tier,
		&e.TLSFingerprint, &e.TraceID, (*string)(&e.Gate), &e.Pass, &e.Decision, &e.Notice.Rule, &e.Notice.Summary,
	}
}

// appendBody changes the event.
func (f *bodyFields) appendBody(b []byte, e *schemas.Event, queryDigest string) []byte {
	if e != f.event {
		f.pointAt(e)
	}
	f.referred, e.Path, e.Query = e.Referer != "", shortened(e.Path), queryDigest
	start := len(b)
	b = appendAddr(append(b, 0, 0, 0, 0), e.Proxy)
	var set uint32
	for i, flag := range &f.flags {
		if *flag {
			set |= 1 << i
		}
	}
	for i, number := range &[bodyNumbers]int64{
		int64(e.Status), e.ResponseBytes, e.RequestBytes, int64(e.Duration), int64(e.UpstreamStatus), int64(e.UpstreamDuration),
		e.ExcessSYNs, int64(e.Time.Nanosecond()),
	} {
		if number != 0 {
			b, set = binary.AppendVarint(b, number), set|1<<(firstNumberBit+i)
		}
	}
	for i, text := range &f.texts {
		if *text != "" {
			b, set = appendSized(b, *text), set|1<<(firstTextBit+i)
		}
	}
	if e.Notice.Rule != "" {
		// A site's index cannot say that a notice concerns all sites.
		b = appendSized(b, e.Site)
	}
	binary.LittleEndian.PutUint32(b[start:], set)
	return appendAddr(b, e.Client)
}

// readBody needs an event that nothing else has changed since the last call.
func (f *bodyFields) readBody(c *cursor, e *schemas.Event, second int64) {
	if e != f.event {
		f.pointAt(e)
	}
	if len(c.data)-c.at < 4 {
		c.fail()
		return
	}
	set := uint64(binary.LittleEndian.Uint32(c.data[c.at:]))
	c.at += 4
	e.Proxy = c.addr()
	for either := uint8(set | f.set); either != 0; either &= either - 1 {
		i := bits.TrailingZeros8(either)
		*f.flags[i] = set&(1<<i) != 0
	}
	var n [bodyNumbers]int64
	for present := uint8(set >> firstNumberBit); present != 0; present &= present - 1 {
		n[bits.TrailingZeros8(present)] = c.number()
	}
	e.Status, e.ResponseBytes, e.RequestBytes, e.Duration = int(n[0]), n[1], n[2], time.Duration(n[3])
	e.UpstreamStatus, e.UpstreamDuration, e.ExcessSYNs, e.Time = int(n[4]), time.Duration(n[5]), n[6], time.Unix(second, n[7]).UTC()
	for either := (set | f.set) >> firstTextBit & (1<<bodyTexts - 1); either != 0; either &= either - 1 {
		i, text := bits.TrailingZeros64(either), ""
		if set&(1<<(firstTextBit+i)) != 0 {
			text = c.text()
		}
		*f.texts[i] = text
	}
	if e.Site = ""; e.Notice.Rule != "" {
		e.Site = c.text()
	}
	e.Client, e.Referer, f.set = c.addr(), "", set
	if f.referred {
		e.Referer = "-"
	}
}

func shortened(text string) string {
	const tail, digest = 24, 16
	if len(text) <= maxTextBytes {
		return text
	}
	return text[:maxTextBytes-tail-digest] + strconv.FormatUint(xxh3.HashString(text), 16) + text[len(text)-tail:]
}
