package kafka

import (
	"context"
	"errors"
	"time"

	kafkago "github.com/segmentio/kafka-go"
)

const (
	// batchBytes is half of what a broker takes by default, before any compression.
	batchBytes = 512 << 10
	// recordOverhead is more than a record's framing takes.
	recordOverhead = 16
	// farewell is how long a write that is under way may outlast its context. Abandoned, it would be sent again
	// at the next start, though the broker may have it.
	farewell = 5 * time.Second
)

// send returns once all in-sync replicas have the records, or the topic has refused some of them for their size.
func (t *Topic) send(ctx context.Context, records []string, counts *Shipped) error {
	for len(records) > 0 {
		n, size := 1, len(records[0])+recordOverhead
		for ; n < len(records) && size+len(records[n]) < batchBytes; n++ {
			size += len(records[n]) + recordOverhead
		}
		if err := t.sendBatch(ctx, records[:n], counts); err != nil {
			return err
		}
		records = records[n:]
	}
	return nil
}

func (t *Topic) sendBatch(ctx context.Context, records []string, counts *Shipped) error {
	err := t.retry(ctx, func(partitions int) error {
		// A second attempt goes to another partition, whose leader may be up.
		return t.produce(ctx, int(t.turn.Add(1)%uint32(partitions)), records)
	})
	switch {
	case err == nil:
		counts.Lines += int64(len(records))
		return nil
	case !errors.Is(err, kafkago.MessageSizeTooLarge) && !errors.Is(err, kafkago.RecordListTooLarge):
		return err
	case len(records) == 1:
		counts.TooLong++
		return nil
	}
	half := len(records) / 2
	if err := t.sendBatch(ctx, records[:half], counts); err != nil {
		return err
	}
	return t.sendBatch(ctx, records[half:], counts)
}

func (t *Topic) produce(ctx context.Context, partition int, values []string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	writing, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(farewell, abandon) })()

	// The records get the time of sending, since brokers refuse one that is far ahead.
	records := make([]kafkago.Record, len(values))
	for i, value := range values {
		records[i].Value = kafkago.NewBytes([]byte(value))
	}
	answer, err := t.client.Produce(writing, &kafkago.ProduceRequest{
		Topic: t.options.Topic, Partition: partition, RequiredAcks: kafkago.RequireAll,
		Compression: t.codec, Records: kafkago.NewRecordReader(records...),
	})
	if err != nil {
		return err
	}
	return answer.Error
}
