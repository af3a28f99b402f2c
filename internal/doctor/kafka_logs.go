package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/fleet"
)

const (
	// partitionsAtOnce bounds the connections to the brokers.
	partitionsAtOnce = 16
	// maxLag is where a worker stops being ready.
	maxLag = time.Minute
	// recentRecords of each partition say how its lines are stamped now.
	recentRecords = 16
)

func (c *cluster) topicNames() (names []string) {
	if c.Fleet == nil {
		return []string{c.options.Topic}
	}
	for _, source := range c.Fleet.Topics {
		names = append(names, source.Topic)
	}
	for _, plan := range fleet.Topics(&c.settings.Fleet) {
		names = append(names, plan.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (c *cluster) aclCommand(resource string, operations ...string) string {
	user := "PRINCIPAL"
	if c.options.SASL != nil {
		user = c.options.SASL.Username
	}
	command := fmt.Sprintf("kafka-acls.sh --bootstrap-server %s --add --allow-principal %s %s", shellWord(c.entrance), shellWord("User:"+user), resource)
	return strings.Join(append([]string{command}, operations...), " --operation ")
}

// checkHealth reports whether every partition of a topic that exists has a leader.
func checkHealth(s subject, state *broker.TopicState) bool {
	switch {
	case state.Err != nil:
		s.fail("run levee doctor again once kafka-topics.sh --describe shows it in order", "%v", state.Err)
	case len(state.Leaderless) > 0:
		s.fail("bring back the brokers that hold them, which kafka-topics.sh --describe --unavailable-partitions names", "the partitions %v have no leader", state.Leaderless)
	case state.InSync < state.Replicas:
		s.warn("bring back the brokers that kafka-topics.sh --describe --under-replicated-partitions shows to be missing",
			"a partition has only %d of %d replicas in sync", state.InSync, state.Replicas)
		return true
	default:
		return true
	}
	return false
}

// checkLogTopic reports whether it can be used as asked.
func (c *cluster) checkLogTopic(s subject, name string, reads, writes bool) bool {
	state, hidden := c.Topics[name], errors.Is(c.Topics[name].Err, broker.ErrRefused)
	var lacking []string
	if reads && (hidden || !state.Rights.MayRead()) {
		lacking = append(lacking, "Read")
	}
	if writes && (hidden || !state.Rights.MayWrite()) {
		lacking = append(lacking, "Write")
	}
	switch {
	case c.Fleet != nil && slices.ContainsFunc(fleet.Topics(&c.settings.Fleet), func(plan fleet.TopicPlan) bool { return plan.Name == name }):
		s.fail("give --topic the topic that the gateways write to, or set fleet.topic_prefix", "it is one of the fleet's own, so it cannot hold logs")
	case errors.Is(state.Err, broker.ErrNoTopic):
		s.fail(fmt.Sprintf("correct --topic, or run kafka-topics.sh --bootstrap-server %s --create --topic %s --partitions 6", shellWord(c.entrance), name),
			"there is no such topic, and levee never creates one for logs")
	case len(lacking) > 0:
		s.fail(c.aclCommand("--topic "+name, lacking...), "the ACLs do not allow %s", strings.Join(lacking, " or "))
	case checkHealth(s, &state):
		s.ok("it has %s, each with a leader", count(state.Partitions, "partition"))
		return true
	}
	return false
}

func (c *cluster) checkLogTopics(ctx context.Context, r *report, group func() *groupState) {
	each(r, c.Fleet.Topics, func(r *report, i int, source config.KafkaSource) {
		s := r.on("kafka.topic", source.Topic)
		reads, writes := slices.Contains(c.settings.Fleet.Roles, config.RoleCollector), i == 0 && c.settings.Gate.Listen != ""
		if !reads && !writes {
			s.skip("a worker that is no collector does not read it")
		} else if c.checkLogTopic(s, source.Topic, reads, writes) && reads {
			c.checkRecords(ctx, r, source, group)
		}
	})
}

// partitionEnd is a partition's newest records.
type partitionEnd struct {
	first, end int64
	records    []broker.Record
}

func (c *cluster) checkRecords(ctx context.Context, r *report, source config.KafkaSource, group func() *groupState) {
	options := *c.options
	options.Topic, options.Brokers = source.Topic, []string{c.entrance}
	s, ends := r.on("kafka.records", source.Topic), make([]partitionEnd, c.Topics[source.Topic].Partitions)
	topic, err := broker.NewTopic(options)
	if err == nil {
		defer topic.Close()
		err = eachPartition(len(ends), func(i int) error { return ends[i].read(ctx, topic, i, sampleBytes/len(ends)) })
	}
	if err != nil {
		s.fail("check the brokers' logs and load, and run levee doctor again", "its newest records could not be read: %v", err)
		return
	}
	sample, now := c.newSample(cmp.Or(source.Input, &c.settings.Input)), c.Now()
	var latest []time.Time
	for _, end := range ends {
		if len(end.records) > 0 {
			latest = append(latest, end.records[len(end.records)-1].Stamp)
		}
	}
	if len(latest) == 0 {
		s.warn("send the gateways' logs there, as with levee ship --tail FILE --topic "+source.Topic, "it holds no record")
		return
	}
	newest := slices.MaxFunc(latest, time.Time.Compare)
	checkRecordTimes(s, newest.Sub(now))
	c.checkLag(ctx, r.on("kafka.lag", source.Topic), group(), topic, ends)
	for _, end := range ends {
		records, err := sample.newReader()
		if err != nil {
			r.on("log.parse", source.Topic).failWith(err, "correct the source's input")
			return
		}
		for i, record := range end.records {
			// An idle partition's records tell of a gateway that may be long gone.
			if stamp := records.read(record.Value); !stamp.IsZero() && i >= len(end.records)-recentRecords && newest.Sub(record.Stamp) < widestZones {
				sample.stamps.ahead = append(sample.stamps.ahead, stamp.Sub(earlier(record.Stamp, now)))
			}
		}
	}
	sample.check(r, source.Topic, "their arrival in Kafka")
}

func eachPartition(partitions int, work func(partition int) error) error {
	var group errgroup.Group
	group.SetLimit(partitionsAtOnce)
	for partition := range partitions {
		group.Go(func() error { return work(partition) })
	}
	return group.Wait()
}

// read takes about so many bytes, going by the size of the last records.
func (p *partitionEnd) read(ctx context.Context, topic *broker.Topic, partition, bytes int) (err error) {
	if p.first, err = topic.OffsetAt(ctx, partition, broker.First); err != nil {
		return err
	}
	if p.end, err = topic.OffsetAt(ctx, partition, broker.End); err != nil {
		return err
	}
	// The last offset may be a transaction's marker.
	const leastRecords, leastRecordBytes = 4, 100
	if p.records, err = fetchRange(ctx, topic, partition, max(p.first, p.end-leastRecords), p.end); err != nil {
		return err
	}
	size := leastRecordBytes
	for _, record := range p.records {
		size = max(size, len(record.Value))
	}
	older, err := fetchRange(ctx, topic, partition, max(p.first, p.end-int64(bytes/size)), p.end-leastRecords)
	p.records = append(older, p.records...)
	return err
}

func fetchRange(ctx context.Context, topic *broker.Topic, partition int, from, to int64) (records []broker.Record, err error) {
	for from < to {
		got, err := topic.Fetch(ctx, partition, from)
		if err != nil || got.Next <= from {
			return records, err
		}
		records, from = append(records, slices.DeleteFunc(got.Records, func(r broker.Record) bool { return r.Offset >= to })...), got.Next
	}
	return records, nil
}

func checkRecordTimes(s subject, ahead time.Duration) {
	const clocks = "keep this host's clock, the shippers' and the brokers' by NTP"
	switch {
	case ahead >= grossSkew:
		s.fail(clocks, "its newest record is dated %s this host's clock", aheadOrBehind(ahead))
	case ahead > maxSkew:
		s.warn(clocks, "its newest record is dated %s this host's clock", aheadOrBehind(ahead))
	case ahead <= -quietAfter:
		s.warn("check that the shippers run and write to this topic; if they do, "+clocks, "its newest record is %s old", admin.Roughly(ahead))
	default:
		s.ok("its newest record is %s old", admin.Roughly(min(ahead, 0)))
	}
}

func (c *cluster) checkLag(ctx context.Context, s subject, group *groupState, topic *broker.Topic, ends []partitionEnd) {
	if group.err != nil {
		s.skip("the group's offsets are unknown")
		return
	}
	var offsets map[int]int64
	var err error
	if group.coordinator != "" {
		offsets, err = c.survey.Committed(ctx, group.coordinator, c.settings.Fleet.Group, topic.Name(), len(ends))
	}
	var unread, expired int64
	for partition, offset := range offsets {
		if partition >= 0 && partition < len(ends) {
			unread, expired = unread+max(ends[partition].end-max(offset, ends[partition].first), 0), expired+max(ends[partition].first-offset, 0)
		}
	}
	waits := make([]time.Duration, len(ends))
	err = cmp.Or(err, eachPartition(len(ends), func(i int) error {
		offset, committed := offsets[i]
		if offset = max(offset, ends[i].first); !committed || offset >= ends[i].end {
			return nil
		}
		got, err := topic.Fetch(ctx, i, offset)
		if len(got.Records) > 0 {
			waits[i] = c.Now().Sub(got.Records[0].Stamp)
		}
		return err
	}))
	remedy := "add workers, up to one for each partition, and see levee status for one that is stuck"
	if group.Members == 0 {
		remedy = "start a worker, which reads them first; to pass over them, use another --group"
	}
	switch waited := slices.Max(waits); {
	case err != nil:
		s.skip("the group's offsets are unknown: %v", err)
	case len(offsets) == 0:
		s.ok("the group is new to it, and begins at its end unless --since says otherwise")
	case expired > 0:
		s.warn("raise the topic's retention.ms, and "+remedy, "retention has deleted %s that the group had not read", count(expired, "record"))
	case waited >= maxLag:
		s.warn(remedy, "the group is %s behind, of which the oldest has waited %s", count(unread, "record"), admin.Roughly(waited))
	default:
		s.ok("the group is %s behind", count(unread, "record"))
	}
}
