package broker

import (
	"hash/crc32"
	"time"

	"github.com/segmentio/kafka-go/protocol"
)

// legacyMessage is in one of the two formats before Kafka 0.11. The library's reader of those
// decompresses without a bound, and panics at a negative length.
type legacyMessage struct {
	offset, stamp int64
	format        byte
	attributes    protocol.Attributes
	value         []byte
	hasValue      bool
}

func parseLegacy(framed []byte) (legacyMessage, error) {
	c := cursor{rest: framed}
	m := legacyMessage{offset: c.int64()}
	c.take(framedFrom - lengthAt)
	checksum := uint32(c.int32())
	m.format, m.attributes = byte(c.fixed(1)), protocol.Attributes(c.fixed(1))
	if m.format > 0 {
		m.stamp = c.int64()
	}
	c.take(int(max(c.int32(), 0))) // The key.
	length := c.int32()
	m.value, m.hasValue = c.take(int(max(length, 0))), length >= 0
	if c.failed || len(c.rest) > 0 || m.format >= currentFormat || checksum != crc32.ChecksumIEEE(framed[formatAt:]) {
		return m, errDamaged
	}
	return m, nil
}

// unwrap gives the messages that a compressed one holds.
func (m *legacyMessage) unwrap(plain []byte) (inner []legacyMessage, err error) {
	rest := len(plain)
	for _, framed := range wholeBatches(plain) {
		message, err := parseLegacy(framed)
		if err != nil || message.attributes.Compression() != 0 {
			return nil, errDamaged
		}
		if m.attributes&brokerStamped != 0 {
			message.stamp = m.stamp
		}
		inner, rest = append(inner, message), rest-len(framed)
	}
	if rest > 0 {
		return nil, errDamaged
	}
	// In the second format the inner offsets are relative, and the wrapper has that of the last.
	if m.format > 0 && m.offset != 0 && len(inner) > 0 {
		base := m.offset - inner[len(inner)-1].offset
		for i := range inner {
			inner[i].offset += base
		}
	}
	return inner, nil
}

func (r *batchReader) readLegacy(batch []byte) error {
	outer, err := parseLegacy(batch)
	if err != nil {
		return err
	}
	messages, plain := []legacyMessage{outer}, outer.value
	if outer.attributes.Compression() != 0 {
		if plain, err = decompress(outer.attributes, outer.value); err != nil {
			return err
		}
		if messages, err = outer.unwrap(plain); err != nil {
			return err
		}
	}
	r.stored, r.plain, r.Next = r.stored+len(batch), r.plain+len(plain), max(r.Next, outer.offset+1)
	for _, m := range messages {
		if r.Next = max(r.Next, m.offset+1); m.hasValue {
			r.add(m.offset, time.UnixMilli(m.stamp), m.value)
		}
	}
	return nil
}
