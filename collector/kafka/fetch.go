package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/fetch"
	"github.com/segmentio/kafka-go/protocol/listoffsets"
)

const (
	// fetchBytes counts stored bytes. A broker sends a larger batch all the same if it is the first.
	fetchBytes  = 128 << 10
	fetchWaitMS = 500
	abortMarker = 0
)

var (
	errEmptyAnswer = errors.New("the broker's answer leaves out the partition")
	errNoProgress  = errors.New("the broker does not hand out records that it listed")
)

// record is a record's value, and where it lies.
type record struct {
	offset int64
	// stamp is the record's own time, which is usually when it was sent.
	stamp time.Time
	value string
}

// fetched is one answer's committed records, and the offset to ask for next.
type fetched struct {
	records []record
	next    int64
	// expired counts the offsets that retention deleted before they could be read.
	expired int64
}

func (t *Topic) roundTrip(ctx context.Context, request protocol.Message) (protocol.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return t.transport.RoundTrip(ctx, t.client.Addr, request)
}

// offsetAt looks up kafkago.FirstOffset, kafkago.LastOffset, or a time in milliseconds, for which it gives -1 if no
// record is that late. The last offset is before any transaction that is still open.
func (t *Topic) offsetAt(ctx context.Context, partition int, at int64) (offset int64, err error) {
	err = t.retry(ctx, func(int) error {
		answer, err := t.roundTrip(ctx, &listoffsets.Request{
			ReplicaID: -1, IsolationLevel: int8(kafkago.ReadCommitted),
			Topics: []listoffsets.RequestTopic{{Topic: t.options.Topic, Partitions: []listoffsets.RequestPartition{
				{Partition: int32(partition), CurrentLeaderEpoch: -1, Timestamp: at},
			}}},
		})
		if err != nil {
			return err
		}
		topics := answer.(*listoffsets.Response).Topics
		if len(topics) == 0 || len(topics[0].Partitions) == 0 {
			return errEmptyAnswer
		}
		offset = topics[0].Partitions[0].Offset
		return errorOf(topics[0].Partitions[0].ErrorCode)
	})
	return offset, err
}

func errorOf(code int16) error {
	if code == 0 {
		return nil
	}
	return kafkago.Error(code)
}

// fetch reads some of the records from one offset up to another, and always moves on.
func (t *Topic) fetch(ctx context.Context, partition int, from, end int64) (got fetched, err error) {
	err = t.retry(ctx, func(int) error {
		got, err = t.fetchOnce(ctx, partition, from, end)
		return err
	})
	if !errors.Is(err, kafkago.OffsetOutOfRange) {
		return got, err
	}
	first, err := t.offsetAt(ctx, partition, kafkago.FirstOffset)
	if err == nil && first <= from {
		err = t.explain(errors.New("the partition has become shorter; was the topic created anew?"))
	}
	return fetched{next: first, expired: min(first, end) - from}, err
}

func (t *Topic) fetchOnce(ctx context.Context, partition int, from, end int64) (fetched, error) {
	message, err := t.roundTrip(ctx, &fetch.Request{
		ReplicaID: -1, MaxWaitTime: fetchWaitMS, MinBytes: 1, MaxBytes: fetchBytes,
		IsolationLevel: int8(kafkago.ReadCommitted), SessionEpoch: -1,
		Topics: []fetch.RequestTopic{{Topic: t.options.Topic, Partitions: []fetch.RequestPartition{{
			Partition: int32(partition), CurrentLeaderEpoch: -1, FetchOffset: from, LogStartOffset: -1, PartitionMaxBytes: fetchBytes,
		}}}},
	})
	if err != nil {
		return fetched{}, err
	}
	answer := message.(*fetch.Response)
	if err := errorOf(answer.ErrorCode); err != nil {
		return fetched{}, err
	}
	if len(answer.Topics) == 0 || len(answer.Topics[0].Partitions) == 0 {
		return fetched{}, errEmptyAnswer
	}
	part := &answer.Topics[0].Partitions[0]
	if err := errorOf(part.ErrorCode); err != nil {
		return fetched{}, err
	}
	stream, ok := part.RecordSet.Records.(*protocol.RecordStream)
	if !ok {
		return fetched{}, errNoProgress
	}
	got, err := committed(stream.Records, part.AbortedTransactions, from)
	got.records = slices.DeleteFunc(got.records, func(r record) bool { return r.offset < from || r.offset >= end })
	return got, err
}

// committed leaves out markers, and the records of aborted transactions, which the broker only lists.
func committed(batches []protocol.RecordReader, aborted []fetch.ResponseTransaction, from int64) (fetched, error) {
	// A batch that compaction has emptied must be passed too.
	got := fetched{next: from + 1}
	within := func(producer, offset int64) func(fetch.ResponseTransaction) bool {
		return func(a fetch.ResponseTransaction) bool { return a.ProducerID == producer && a.FirstOffset <= offset }
	}
	for _, reader := range batches {
		wanted := true
		switch batch := reader.(type) {
		case *protocol.ControlBatch:
			got.next = max(got.next, batch.BaseOffset+1)
			if marker, err := batch.ReadControlRecord(); err == nil && marker.Type == abortMarker {
				aborted = slices.DeleteFunc(aborted, within(batch.ProducerID, batch.BaseOffset))
			}
			continue
		case *protocol.RecordBatch:
			got.next = max(got.next, batch.BaseOffset+1)
			wanted = !batch.Attributes.Transactional() || !slices.ContainsFunc(aborted, within(batch.ProducerID, batch.BaseOffset))
		}
		if err := got.read(reader, wanted); err != nil {
			return fetched{}, fmt.Errorf("after offset %d: %w", got.next-1, err)
		}
	}
	return got, nil
}

func (f *fetched) read(batch protocol.RecordReader, wanted bool) error {
	for {
		r, err := batch.ReadRecord()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		f.next = max(f.next, r.Offset+1)
		if r.Key != nil {
			r.Key.Close()
		}
		if r.Value == nil {
			continue
		}
		value, err := protocol.ReadAll(r.Value)
		if r.Value.Close(); err != nil {
			return err
		}
		if wanted {
			f.records = append(f.records, record{r.Offset, r.Time, string(value)})
		}
	}
}
