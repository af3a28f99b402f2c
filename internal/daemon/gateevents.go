package daemon

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/collector/live"
	"github.com/levee/levee/schemas"
)

const (
	gateSourceName = "gate"
	// maxProduceBytes keeps a request below a broker's default limit even without compression.
	maxProduceBytes = 512 << 10
)

func (d *Daemon) openOutlet() (outlet, error) {
	switch o := &d.options; {
	case o.Fleet != nil:
		kafka := o.Fleet.Kafka
		kafka.Topic = o.Fleet.Topics[0].Topic
		return newTopicOutlet(kafka)
	case o.Edge == nil:
		return &gateSource{batches: make(chan []schemas.Event), closed: make(chan struct{})}, nil
	case o.Edge.Kafka != nil:
		return newTopicOutlet(*o.Edge.Kafka)
	}
	return nil, nil
}

// gateSource is an outlet into this process's core, and a [live.Source]. While the core is busy, the gate's own queue fills.
type gateSource struct {
	batches chan []schemas.Event
	closed  chan struct{}
	events  atomic.Int64
}

func (s *gateSource) send(ctx context.Context, batch []schemas.Event) error {
	select {
	case s.batches <- slices.Clone(batch):
		return nil
	case <-ctx.Done():
		return fmt.Errorf("detection is too far behind: %w", ctx.Err())
	}
}

func (s *gateSource) close() { close(s.closed) }

func (s *gateSource) Name() string { return gateSourceName }

func (s *gateSource) Status() live.Status {
	events := s.events.Load()
	return live.Status{Lines: events, Events: events}
}

// Run outlasts its context, so that the requests which finish during a shutdown count.
func (s *gateSource) Run(_ context.Context, deliver func(live.Batch) error) error {
	for {
		select {
		case events := <-s.batches:
			s.events.Add(int64(len(events)))
			if err := deliver(live.Batch{Source: gateSourceName, Events: events, Lines: len(events)}); err != nil {
				return err
			}
		case <-s.closed:
			return nil
		}
	}
}

// topicOutlet writes events to a log topic as levee's own JSON, one to a record.
type topicOutlet struct {
	topic *broker.Topic
	turn  int
	// failure is why the latest write failed or is being repeated, or nil.
	failure atomic.Pointer[error]
}

func newTopicOutlet(options broker.Options) (_ outlet, err error) {
	o := &topicOutlet{}
	options.Patience, options.Notify = 0, o.note
	if o.topic, err = broker.NewTopic(options); err != nil {
		return nil, fmt.Errorf("kafka: %w", err)
	}
	return o, nil
}

func (o *topicOutlet) note(err error) {
	if err == nil {
		o.failure.Store(nil)
	} else {
		o.failure.Store(&err)
	}
}

func (o *topicOutlet) send(ctx context.Context, batch []schemas.Event) (err error) {
	for len(batch) > 0 && err == nil {
		var messages []broker.Message
		for size := 0; len(batch) > 0 && size < maxProduceBytes; batch = batch[1:] {
			line := batch[0].AppendJSON(nil)
			messages, size = append(messages, broker.Message{Value: line}), size+len(line)
		}
		err = o.topic.ProduceOnce(ctx, func(partitions int) int { o.turn++; return o.turn % partitions }, messages)
	}
	if earlier := o.failure.Load(); err != nil && ctx.Err() != nil && earlier != nil {
		// That says more than the time-out does.
		return *earlier
	}
	o.note(err)
	return err
}

func (o *topicOutlet) close() { o.topic.Close() }
