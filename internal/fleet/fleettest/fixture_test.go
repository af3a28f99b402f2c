//go:build linux

package fleettest

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/compat/fixture"
)

// partitionDump is one partition of the fleet's own topics, and what the group has committed there.
type partitionDump struct {
	Topic     string
	Partition int
	Records   [][]byte
	Mark      *broker.Mark
}

func (f *fleet) topic(name string) *broker.Topic {
	topic, err := broker.NewTopic(broker.Options{Brokers: []string{f.kafka.Addr}, Topic: f.group + "-" + name, Patience: patience})
	f.check(err)
	f.Cleanup(topic.Close)
	return topic
}

func (f *fleet) dump() (all []partitionDump) {
	for _, name := range []string{"events", "findings", "state"} {
		topic := f.topic(name)
		partitions, err := topic.Partitions(f.Context())
		f.check(err)
		marks, err := topic.Committed(f.Context(), f.group)
		f.check(err)
		for partition, end := range f.kafka.Ends(f, topic.Name(), partitions) {
			dump := partitionDump{Topic: name, Partition: partition}
			if mark, known := marks[partition]; known {
				dump.Mark = &mark
			}
			for int64(len(dump.Records)) < end {
				got, err := topic.Fetch(f.Context(), partition, int64(len(dump.Records)))
				f.check(err)
				for _, record := range got.Records {
					dump.Records = append(dump.Records, []byte(record.Value))
				}
			}
			all = append(all, dump)
		}
	}
	return all
}

// loaded is another fleet, whose topics hold a dump.
func (f *fleet) loaded(all []partitionDump) *fleet {
	f = newFleet(f.T, f.kafka)
	producers := map[string]*producer{}
	for name, partitions := range map[string]int{"events": f.shares, "findings": 1, "state": f.shares + 1} {
		f.createTopic(kafka.TopicConfig{Topic: f.group + "-" + name, NumPartitions: partitions})
		producers[name] = f.producerOf(f.group+"-"+name, partitions)
	}
	for _, dump := range all {
		var records []line
		for _, record := range dump.Records {
			records = append(records, line{time.Now(), string(record)})
		}
		if producers[dump.Topic].sendTo(dump.Partition, records); dump.Mark != nil {
			f.setMark(dump.Topic, dump.Partition, *dump.Mark)
		}
	}
	return f
}

func (f *fleet) setMark(name string, partition int, mark broker.Mark) {
	topic := f.group + "-" + name
	commits := map[string][]kafka.OffsetCommit{topic: {{Partition: partition, Offset: mark.Offset, Metadata: mark.Note}}}
	f.kafka.Await(f, func(ctx context.Context, client *kafka.Client) error {
		answer, err := client.OffsetCommit(ctx, &kafka.OffsetCommitRequest{GroupID: f.group, GenerationID: -1, Topics: commits})
		if err != nil {
			return err
		}
		return answer.Topics[topic][0].Error
	})
}

// The fixture has one sender and one policy in checkpoints, and another of each only in the records after those.
func testFixture(f *fleet) {
	senders := []string{"198.51.100.1", "203.0.113.2"}
	const requests = 5
	describe := func(w *worker) any {
		for _, sender := range senders {
			w.awaitRequests(sender, requests)
		}
		f.until("the last policy is in force", func() bool { return strings.Contains(w.levee("policy", "show"), "ban_for: 3h") })
		return []bool{strings.Contains(w.levee("policy", "list"), "2h"), strings.Contains(w.log(), "cannot be used"), strings.Contains(w.log(), "passed over")}
	}
	data := fixture.Check(f.T, fixture.Sample{
		Name: "fleet-topics", Formats: []compat.Format{compat.Fleet, compat.Checkpoint}, Shape: "The fixtures of the fleet's records have the shapes.\n",
		Write: func() ([]byte, any) {
			for i, end := range []func(*worker){(*worker).stop, (*worker).kill} {
				w := f.start()
				f.logs.send(failures(senders[i], time.Now(), requests))
				w.awaitRequests(senders[i], requests)
				f.check(os.WriteFile(filepath.Join(w.dir, "policy.yaml"), fmt.Appendf(nil, "ladder: {ban_for: %dh}", 2+i), 0o600))
				w.levee("policy", "apply", "policy.yaml")
				end(w)
			}
			return fixture.JSON(f, f.dump()), []bool{true, false, false}
		},
		Read: func(data []byte) any {
			w := f.loaded(fixture.Decode[[]partitionDump](f, data)).start()
			defer w.kill()
			return describe(w)
		},
	})

	f = f.loaded(fixture.Decode[[]partitionDump](f, data))
	newer := broker.Mark{Offset: 1, Note: string(fixture.Newer(compat.Checkpoint))}
	f.setMark("findings", 0, newer)
	f.says(f.launch().exits(1), "format checkpoint, version 2; this release reads up to version 1")
	marks, err := f.topic("findings").Committed(f.Context(), f.group)
	if f.check(err); marks[0] != newer {
		f.Errorf("the newer checkpoint's note is now %+v", marks[0])
	}
}
