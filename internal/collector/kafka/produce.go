package kafka

import (
	"context"

	"github.com/levee/levee/internal/broker"
)

const (
	// batchBytes is half of what a broker takes by default, before any compression.
	batchBytes = 512 << 10
	// recordOverhead is more than a record's framing takes.
	recordOverhead = 16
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
	messages := make([]broker.Message, len(records))
	for i, record := range records {
		messages[i].Value = []byte(record)
	}
	// A second attempt goes to another partition, whose leader may be up.
	err := t.topic.Produce(ctx, func(partitions int) int { return int(t.turn.Add(1) % uint32(partitions)) }, messages)
	switch {
	case err == nil:
		counts.Lines += int64(len(records))
		return nil
	case !broker.IsTooLarge(err):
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
