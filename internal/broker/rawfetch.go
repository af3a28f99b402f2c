package broker

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/fetch"
)

// maxAnswerBytes is far above any batch that a broker is set to take.
const maxAnswerBytes = 1 << 30

// rawCorrelationID can stay the same: a connection carries one request at a time, and the library counts its own up from 1.
const rawCorrelationID = 1<<31 - 1

var (
	errMalformed = errors.New("the broker's answer is cut short or malformed")
	errTooOld    = errors.New("this is a controller's port, or a broker older than Kafka 0.11")
)

// rawFetch is a request whose answer is read into one block of memory, which its records then share.
// The library's own decoder copies each record twice, and allocates for each.
type rawFetch struct {
	*fetch.Request
	version int16
}

// fetchAnswer has the partitions of one topic.
type fetchAnswer struct {
	errorCode  int16
	partitions []partitionAnswer
}

type partitionAnswer struct {
	partition int32
	errorCode int16
	// end is the offset before any transaction that is still open.
	end     int64
	aborted []fetch.ResponseTransaction
	// batches may end in part of one.
	batches []byte
}

func (*fetchAnswer) ApiKey() protocol.ApiKey { return protocol.Fetch } //nolint:revive // The library asks for this name.

// Prepare is told the version that the library and the broker have agreed on.
func (r *rawFetch) Prepare(version int16) { r.version = version }

func (*rawFetch) Required(map[protocol.ApiKey]int16) bool { return true }

func (r *rawFetch) RawExchange(conn io.ReadWriter) (protocol.Message, error) {
	const firstWithTransactions = 4
	if r.version < firstWithTransactions {
		return nil, errTooOld
	}
	if err := protocol.WriteRequest(conn, r.version, rawCorrelationID, clientID, r.Request); err != nil {
		return nil, err
	}
	var head [8]byte
	if _, err := io.ReadFull(conn, head[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(head[:]) - 4
	if size > maxAnswerBytes || binary.BigEndian.Uint32(head[4:]) != rawCorrelationID {
		return nil, fmt.Errorf("%w: it begins %x", errMalformed, head)
	}
	body := make([]byte, size)
	if _, err := io.ReadFull(conn, body); err != nil {
		return nil, err
	}
	return readFetchAnswer(body, r.version)
}

// readFetchAnswer knows the versions from 4 to 11, which is the library's latest.
func readFetchAnswer(body []byte, version int16) (*fetchAnswer, error) {
	c, answer := cursor{rest: body}, new(fetchAnswer)
	c.int32() // The time that the broker held it back.
	if version >= 7 {
		answer.errorCode = c.int16()
		c.int32() // The session.
	}
	for topics := c.int32(); topics > 0 && !c.failed; topics-- {
		c.take(int(c.int16())) // The name.
		for partitions := c.int32(); partitions > 0 && !c.failed; partitions-- {
			answer.partitions = append(answer.partitions, readPartitionAnswer(&c, version))
		}
	}
	if c.failed || len(c.rest) > 0 {
		return nil, errMalformed
	}
	return answer, nil
}

func readPartitionAnswer(c *cursor, version int16) (p partitionAnswer) {
	p.partition, p.errorCode = c.int32(), c.int16()
	c.int64() // The end with open transactions.
	p.end = c.int64()
	if version >= 5 {
		c.int64() // The first offset.
	}
	for aborted := c.int32(); aborted > 0 && !c.failed; aborted-- {
		p.aborted = append(p.aborted, fetch.ResponseTransaction{ProducerID: c.int64(), FirstOffset: c.int64()})
	}
	if version >= 11 {
		c.int32() // A nearer replica.
	}
	p.batches = c.take(int(max(c.int32(), 0)))
	return p
}

// cursor reads Kafka's numbers. Once past its end it gives zeros.
type cursor struct {
	rest   []byte
	failed bool
}

func (c *cursor) take(n int) (taken []byte) {
	if uint(n) > uint(len(c.rest)) {
		c.rest, c.failed = nil, true
		return nil
	}
	taken, c.rest = c.rest[:n], c.rest[n:]
	return taken
}

func (c *cursor) fixed(size int) (number int64) {
	for _, b := range c.take(size) {
		number = number<<8 | int64(b)
	}
	return number
}

func (c *cursor) int16() int16 { return int16(c.fixed(2)) }
func (c *cursor) int32() int32 { return int32(c.fixed(4)) }
func (c *cursor) int64() int64 { return c.fixed(8) }

func (c *cursor) varint() int64 {
	number, n := binary.Varint(c.rest)
	if n <= 0 {
		c.rest, c.failed = nil, true
		return 0
	}
	c.rest = c.rest[n:]
	return number
}
