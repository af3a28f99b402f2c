package broker

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"
	"unsafe"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/fetch"
)

const (
	// Every format of batch begins with an offset and the length of the rest, and has its number at formatAt.
	lengthAt, framedFrom, formatAt = 8, 12, 16
	// In today's format a checksum follows, of all from checkedFrom on. The number of records ends the head.
	currentFormat, checkedFrom, lastOffsetAt, countAt, batchHeadBytes = 2, 21, 23, 57, 61
	// brokerStamped says that all of a batch's records have the time at which the broker got it.
	brokerStamped protocol.Attributes = 1 << 3
	abortMarker                       = 0
)

var (
	errDamaged = errors.New("a batch of records is damaged")
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// wholeBatches splits data into batches. A broker may cut the last one short, which is left out.
func wholeBatches(data []byte) (batches [][]byte) {
	for len(data) > formatAt {
		size := framedFrom + uint64(binary.BigEndian.Uint32(data[lengthAt:]))
		if size <= formatAt || size > uint64(len(data)) {
			break
		}
		batches, data = append(batches, data[:size]), data[size:]
	}
	return batches
}

// batchReader gathers the committed records from an offset on.
type batchReader struct {
	Fetched
	from int64
	// aborted lists the transactions whose records are left out, which the broker does not do itself.
	aborted []fetch.ResponseTransaction
	// stored and plain count the bytes read, before and after decompression.
	stored, plain int
}

// readAll takes at least one batch, and may leave the last ones to the next fetch.
// It skips those that are damaged or too large, and the records of the others share the batches' memory.
func (r *batchReader) readAll(batches [][]byte) error {
	// A batch that compaction has emptied must be passed too.
	r.Next = r.from + 1
	records := 0
	for _, batch := range batches {
		if batch[formatAt] == currentFormat && len(batch) >= batchHeadBytes {
			records += int(min(binary.BigEndian.Uint32(batch[countAt:]), uint32(len(batch))))
		}
	}
	r.Records = make([]Record, 0, records)
	for _, batch := range batches {
		if r.plain >= topicFetchBytes {
			// The fetch was sized for records that compress less well, and a flood's may expand a thousandfold.
			break
		}
		read, records, next := r.read, len(r.Records), r.Next
		if batch[formatAt] != currentFormat {
			read = r.readLegacy
		}
		switch err := read(batch); {
		case errors.Is(err, errDamaged), errors.Is(err, errTooLarge):
			r.Records, r.Next = r.Records[:records], next
			r.skip(batch, err)
		case err != nil:
			return fmt.Errorf("at offset %d: %w", int64(binary.BigEndian.Uint64(batch)), err)
		}
	}
	return nil
}

// skip passes a batch. Its head says twice how many offsets it has. Unless both agree, only one is passed,
// and the broker sends the batch again for the next.
func (r *batchReader) skip(batch []byte, cause error) {
	base, count := int64(binary.BigEndian.Uint64(batch)), uint32(1)
	if batch[formatAt] == currentFormat && len(batch) >= batchHeadBytes {
		if claimed := binary.BigEndian.Uint32(batch[countAt:]); claimed == binary.BigEndian.Uint32(batch[lastOffsetAt:])+1 {
			count = claimed
		}
	}
	first := max(base, r.from)
	last := max(min(base+int64(count), r.End)-1, first)
	r.Skipped, r.Next = append(r.Skipped, Skipped{first, last, cause}), max(r.Next, last+1)
	// It may have taken as long as a whole fetch to find out.
	r.plain += topicFetchBytes
}

func (r *batchReader) read(batch []byte) (err error) {
	if len(batch) < batchHeadBytes || binary.BigEndian.Uint32(batch[formatAt+1:]) != crc32.Checksum(batch[checkedFrom:], castagnoli) {
		return errDamaged
	}
	base, head := int64(binary.BigEndian.Uint64(batch)), cursor{rest: batch[checkedFrom:]}
	attributes, lastOffset := protocol.Attributes(head.int16()), base+int64(head.int32())
	firstStamp, latestStamp, producer := head.int64(), head.int64(), head.int64()
	r.Next = max(r.Next, lastOffset+1)
	within := func(a fetch.ResponseTransaction) bool { return a.ProducerID == producer && a.FirstOffset <= base }
	if attributes.Transactional() && !attributes.Control() && slices.ContainsFunc(r.aborted, within) {
		return nil
	}
	records := cursor{rest: batch[batchHeadBytes:]}
	if records.rest, err = decompress(attributes, records.rest); err != nil {
		return err
	}
	r.stored, r.plain = r.stored+len(batch), r.plain+len(records.rest)
	for count := int32(binary.BigEndian.Uint32(batch[countAt:])); count > 0; count-- {
		c := cursor{rest: records.take(int(records.varint()))}
		c.take(1) // Attributes, of which a record has none.
		stamp, offset := firstStamp+c.varint(), base+c.varint()
		key, length := c.take(int(max(c.varint(), 0))), c.varint()
		value := c.take(int(max(length, 0)))
		if attributes&brokerStamped != 0 {
			stamp = latestStamp
		}
		switch {
		case c.failed:
			return errDamaged
		case attributes.Control():
			if len(key) >= 4 && binary.BigEndian.Uint16(key[2:]) == abortMarker {
				r.aborted = slices.DeleteFunc(r.aborted, within)
			}
		case length >= 0:
			r.add(offset, time.UnixMilli(stamp), value)
		}
	}
	return nil
}

// add takes bytes that never change again.
func (r *batchReader) add(offset int64, stamp time.Time, value []byte) {
	if offset >= r.from {
		r.Records = append(r.Records, Record{offset, stamp.UTC(), unsafe.String(unsafe.SliceData(value), len(value))})
	}
}
