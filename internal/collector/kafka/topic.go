// Package kafka writes log lines to a Kafka topic, and reads them back as events.
package kafka

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/levee/levee/internal/broker"
)

type (
	// Options say how to reach a topic.
	Options = broker.Options
	// TLS names PEM files. The zero value trusts the system's authorities and shows no certificate.
	TLS = broker.TLS
	// SASL is a login. Mechanism is plain, scram-sha-256 or scram-sha-512.
	SASL = broker.SASL
)

// Topic is one topic of a cluster. It is safe for concurrent use.
type Topic struct {
	topic *broker.Topic
	// turn chooses the partition of the next write.
	turn atomic.Uint32
}

// NewTopic checks the options and reads their files. It connects only when the Topic is first used.
func NewTopic(options Options) (*Topic, error) {
	topic, err := broker.NewTopic(options)
	if err != nil {
		return nil, err
	}
	t := &Topic{topic: topic}
	// Short runs, as from cron, must not all write to the first partition.
	t.turn.Store(uint32(time.Now().UnixMicro()))
	return t, nil
}

// Close drops the connections.
func (t *Topic) Close() { t.topic.Close() }

// Ping asks once whether the topic can be reached, so that a wrong address need not wait out the Patience.
func (t *Topic) Ping(ctx context.Context) error { return t.topic.Ping(ctx) }
