package broker

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/fetch"
	"github.com/segmentio/kafka-go/protocol/listoffsets"
)

const (
	// A topic's partitions share topicFetchBytes after decompression, within the bounds for one, which count stored bytes.
	// A broker sends a larger batch all the same if it is the first of its answer.
	topicFetchBytes, leastFetchBytes, mostFetchBytes = 6 << 20, 128 << 10, 1 << 20
	fetchWait                                        = time.Second
)

// The ends of a partition, for [Topic.OffsetAt].
const (
	First = kafkago.FirstOffset
	End   = kafkago.LastOffset
)

// ErrShorter says that an offset lies beyond its partition's end.
var ErrShorter = errors.New("the partition has become shorter; was the topic created anew?")

var (
	errEmptyAnswer = errors.New("the broker's answer leaves out the partition")
	errNoProgress  = errors.New("the broker does not hand out records that it listed")
)

// Record is a record's value, and where it lies. The value pins the memory of all that came with it.
type Record struct {
	Offset int64
	// Stamp is the record's own time, which is usually when it was sent.
	Stamp time.Time
	Value string
}

// Fetched is one answer's committed records.
type Fetched struct {
	Records []Record
	// Next is the offset to ask for next, and End that of the partition's end at the time.
	Next, End int64
	// Expired counts the offsets that retention deleted before they could be read.
	Expired int64
	// Skipped are the batches that cannot be read. Waiting for one would hold its partition up for ever.
	Skipped []Skipped
}

// Skipped is a batch that is damaged or too large, by its first and last offset.
type Skipped struct {
	First, Last int64
	Cause       error
}

// Records counts the offsets that were passed.
func (s *Skipped) Records() int64 { return s.Last - s.First + 1 }

func (t *Topic) roundTrip(ctx context.Context, request protocol.Message) (protocol.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return t.transport.RoundTrip(ctx, t.client.Addr, request)
}

// OffsetAt looks up First, End, or a time in milliseconds, for which it gives -1 if no
// record is that late. The last offset is before any transaction that is still open.
func (t *Topic) OffsetAt(ctx context.Context, partition int, at int64) (offset int64, err error) {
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

// Fetch reads some records from an offset on. At the partition's end it waits about a second for more, and may give none.
func (t *Topic) Fetch(ctx context.Context, partition int, from int64) (got Fetched, err error) {
	err = t.retry(ctx, func(partitions int) error {
		// Until a batch has shown how well this topic compresses, the fetch is the smallest.
		size := leastFetchBytes
		if ratio := int(t.compressionRatio.Load()); ratio > 0 {
			size = min(max(topicFetchBytes/partitions/ratio, leastFetchBytes), mostFetchBytes)
		}
		wanted := fetch.RequestPartition{
			Partition: int32(partition), CurrentLeaderEpoch: -1, FetchOffset: from, LogStartOffset: -1, PartitionMaxBytes: int32(size),
		}
		if got, err = t.fetchOnce(ctx, wanted); len(got.Skipped) > 0 && errors.Is(got.Skipped[0].Cause, errDamaged) {
			// It may have been damaged on its way.
			got, err = t.fetchOnce(ctx, wanted)
		}
		return err
	})
	if !errors.Is(err, kafkago.OffsetOutOfRange) {
		return got, err
	}
	first, err := t.OffsetAt(ctx, partition, First)
	if err == nil && first <= from {
		err = t.explain(ErrShorter)
	}
	return Fetched{Next: first, End: first + 1, Expired: first - from}, err
}

func (t *Topic) fetchOnce(ctx context.Context, wanted fetch.RequestPartition) (Fetched, error) {
	leader, err := t.leader(ctx, int(wanted.Partition))
	if err != nil {
		return Fetched{}, err
	}
	from := wanted.FetchOffset
	answer, err := t.awaitRecords(ctx, leader, wanted)
	batches := wholeBatches(answer.batches)
	if err == nil && len(batches) == 0 && answer.end > from {
		// Another partition came first in the answer, and this one's batch is too large to come second.
		answer, err = t.fetches.alone(ctx, wanted)
		batches = wholeBatches(answer.batches)
	}
	switch err = cmp.Or(err, errorOf(answer.errorCode)); {
	case err != nil:
		return Fetched{}, err
	case len(batches) == 0 && answer.end > from:
		return Fetched{}, errNoProgress
	case len(batches) == 0:
		return Fetched{Next: from, End: from}, nil
	}
	r := batchReader{Fetched: Fetched{End: answer.end}, from: from, aborted: answer.aborted}
	if err := r.readAll(batches); err != nil {
		return Fetched{}, err
	}
	if r.stored > 0 && len(r.Skipped) == 0 {
		t.compressionRatio.Store(int32(max(r.plain/r.stored, 1)))
	}
	return r.Fetched, nil
}

// awaitRecords asks again if a joint request was answered early, for another partition's sake.
func (t *Topic) awaitRecords(ctx context.Context, leader int, wanted fetch.RequestPartition) (partitionAnswer, error) {
	for began := time.Now(); ; {
		answer, err := t.fetches.do(ctx, leader, wanted)
		if err != nil || answer.errorCode != 0 || answer.end > wanted.FetchOffset || time.Since(began) >= fetchWait*3/4 {
			return answer, err
		}
	}
}

func isOtherPartition(joined []fetch.RequestPartition, next fetch.RequestPartition) bool {
	return !slices.ContainsFunc(joined, func(p fetch.RequestPartition) bool { return p.Partition == next.Partition })
}

func (t *Topic) sendFetch(ctx context.Context, wanted []fetch.RequestPartition) ([]partitionAnswer, error) {
	message, err := t.roundTrip(ctx, &rawFetch{Request: &fetch.Request{
		ReplicaID: -1, MaxWaitTime: int32(fetchWait / time.Millisecond), MinBytes: 1, MaxBytes: 2 * topicFetchBytes,
		IsolationLevel: int8(kafkago.ReadCommitted), SessionEpoch: -1,
		Topics: []fetch.RequestTopic{{Topic: t.options.Topic, Partitions: wanted}},
	}})
	if err != nil {
		return nil, err
	}
	answer, inOrder := message.(*fetchAnswer), make([]partitionAnswer, len(wanted))
	for i := range wanted {
		at := slices.IndexFunc(answer.partitions, func(p partitionAnswer) bool { return p.partition == wanted[i].Partition })
		if at < 0 {
			return nil, cmp.Or(errorOf(answer.errorCode), errEmptyAnswer)
		}
		inOrder[i] = answer.partitions[at]
	}
	return inOrder, errorOf(answer.errorCode)
}
