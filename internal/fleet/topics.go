package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/pipeline"
)

const (
	// A request waits so long for the calls of the other partitions, and for the reports of the other shares.
	gatherCalls, gatherReports = time.Millisecond, 10 * time.Millisecond
	// maxRecordBytes leaves room for a site's model, which travels whole.
	maxRecordBytes = 4 << 20
	// segmentTime bounds how long after its retention a record stays, since a broker deletes whole segments.
	segmentTime         = 10 * time.Minute
	controlRetention    = 10 * time.Minute
	stateRetention      = 24 * time.Hour
	deadLetterRetention = 7 * 24 * time.Hour
)

type names struct {
	group, events, findings, control, state, deadLetters string
}

func namesOf(settings *config.Fleet) names {
	prefix := cmp.Or(settings.TopicPrefix, settings.Group+"-")
	return names{settings.Group, prefix + "events", prefix + "findings", prefix + "control", prefix + "state", prefix + "dead-letters"}
}

// TopicPlan is one of the topics that a fleet needs for itself.
type TopicPlan struct {
	Name string
	broker.Layout
	// Lingers is how long a record can stay.
	Lingers time.Duration
}

// Topics lists the fleet's own topics, as a worker would create them.
func Topics(settings *config.Fleet) []TopicPlan {
	millis := func(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }
	plan := func(name string, partitions int, retention time.Duration) TopicPlan {
		return TopicPlan{name, broker.Layout{Partitions: partitions, Replicas: settings.Replicas, Settings: map[string]string{
			"cleanup.policy": "delete", "retention.ms": millis(retention), "segment.ms": millis(segmentTime), "max.message.bytes": strconv.Itoa(maxRecordBytes),
		}}, retention + 2*segmentTime}
	}
	n := namesOf(settings)
	state := plan(n.state, settings.Partitions+1, stateRetention)
	state.Settings["cleanup.policy"], state.Settings["min.compaction.lag.ms"] = "compact,delete", millis(segmentTime)
	return []TopicPlan{
		plan(n.events, settings.Partitions, settings.Retention), plan(n.findings, 1, settings.Retention), plan(n.control, 1, controlRetention),
		state, plan(n.deadLetters, 1, deadLetterRetention),
	}
}

// topics are the fleet's own, in the order of [Topics].
type topics struct {
	events, findings, control, state, deadLetters *broker.Topic
}

func (t *topics) all() []**broker.Topic {
	return []**broker.Topic{&t.events, &t.findings, &t.control, &t.state, &t.deadLetters}
}

// connect makes the clients, checks the log topics, and gives the number of shares.
func (w *Worker) connect(ctx context.Context) (shares int, err error) {
	open := func(name, compression string) (*broker.Topic, error) {
		options := w.options.Kafka
		options.Topic, options.Compression, options.Patience = name, compression, 0
		switch name {
		case w.names.findings:
			options.GatherWrites = gatherReports
		case w.names.control, w.names.state, w.names.deadLetters:
		default:
			options.GatherFetches, options.GatherWrites = gatherCalls, gatherCalls
		}
		return broker.NewTopic(options)
	}
	plans := Topics(&w.options.Settings.Fleet)
	for i, topic := range w.topics.all() {
		// The records are compressed already.
		if *topic, err = open(plans[i].Name, "none"); err != nil {
			return 0, err
		}
	}
	if !w.has(config.RoleCollector) {
		w.options.Sources = nil
		if err := w.topics.control.Ping(ctx); err != nil && !errors.Is(err, broker.ErrNoTopic) {
			return 0, err
		}
	}
	for _, source := range w.options.Sources {
		if slices.ContainsFunc(plans, func(plan TopicPlan) bool { return plan.Name == source.Topic }) {
			return 0, fmt.Errorf("topic %s is one of the fleet's own, so it cannot hold logs; see fleet.topic_prefix", source.Topic)
		}
		log := &logTopic{Source: source}
		if log.topic, err = open(source.Topic, ""); err != nil {
			return 0, err
		}
		w.logs = append(w.logs, log)
		if err := log.topic.Ping(ctx); err != nil {
			return 0, err
		}
	}
	return w.ensureTopics(ctx)
}

// ensureTopics creates those that are missing, and gives the number of shares: the partitions of the events topic.
func (w *Worker) ensureTopics(ctx context.Context) (shares int, err error) {
	plans := Topics(&w.options.Settings.Fleet)
	counts := make([]int, len(plans))
	var creations errgroup.Group
	for i, topic := range w.topics.all() {
		creations.Go(func() (err error) {
			counts[i], err = (*topic).Ensure(ctx, plans[i].Layout)
			return err
		})
	}
	if err := creations.Wait(); errors.Is(err, broker.ErrMayNotCreate) {
		return 0, fmt.Errorf("%w; 'levee kafka topics' prints the commands that create the fleet's topics", err)
	} else if err != nil {
		return 0, err
	}
	return Shares(&w.options.Settings.Fleet, counts)
}

// Shares gives the number of shares for the partitions that the fleet's own topics have, in the order of [Topics].
func Shares(settings *config.Fleet, partitions []int) (int, error) {
	n, shares, state := namesOf(settings), partitions[0], partitions[3]
	switch {
	case shares > pipeline.NumShards:
		return 0, fmt.Errorf("topic %s has %d partitions, and a fleet can use at most %d", n.events, shares, pipeline.NumShards)
	case state <= shares:
		return 0, fmt.Errorf("topic %s has %d partitions and needs %d, which is one more than %s has", n.state, state, shares+1, n.events)
	}
	return shares, nil
}

// send writes records to a partition, in their order, in as many batches as their size takes.
func send(ctx context.Context, topic *broker.Topic, partition int, values [][]byte) error {
	for len(values) > 0 {
		var batch []broker.Message
		for size := 0; len(values) > 0 && (size == 0 || size+len(values[0]) < partBytes); values = values[1:] {
			batch, size = append(batch, broker.Message{Value: values[0]}), size+len(values[0])+16
		}
		if err := topic.Produce(ctx, func(int) int { return partition }, batch); err != nil {
			return err
		}
	}
	return nil
}
