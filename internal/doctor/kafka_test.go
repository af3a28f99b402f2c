package doctor

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/daemon"
	"github.com/levee/levee/internal/fleet"
	"github.com/levee/levee/internal/testenv"
)

// kafkaClinic has a broker that would create any topic that it was asked about. It also listens with SASL over TLS,
// where users can do only what an ACL allows, and on a port for which it advertises another.
type kafkaClinic struct {
	*clinic
	server                             *testenv.KafkaServer
	locked, misleading, advertised, ca string
}

func TestKafka(t *testing.T) {
	t.Parallel()
	c := newClinic(t)
	k := kafkaClinic{locked: c.vacant(), misleading: c.vacant(), advertised: c.vacant(), ca: c.certificate("kafka.pem", 90*day)}
	k.server = testenv.PrivateKafka(t, func(port, controllerPort string) string {
		listeners := fmt.Sprintf("PLAINTEXT://127.0.0.1:%s,SASL://%s,MISLEADING://", port, k.locked)
		return strings.Join([]string{
			"listeners=" + listeners + k.misleading + ",CONTROLLER://127.0.0.1:" + controllerPort, "advertised.listeners=" + listeners + k.advertised,
			"listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,MISLEADING:PLAINTEXT,SASL:SASL_SSL",
			"ssl.keystore.type=PEM", "ssl.keystore.location=" + k.ca, "sasl.enabled.mechanisms=PLAIN",
			"listener.name.sasl.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_levee=\"" + password + "\";",
			"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:ANONYMOUS", "auto.create.topics.enable=true",
		}, "\n")
	})
	// The first needs a cluster that no group has used, and the last leaves it hanging.
	for _, test := range []struct {
		name string
		run  func(*kafkaClinic)
	}{
		{"before the first start", testFirstStart}, {"connections", testConnections}, {"ACLs", testACLs}, {"records", testRecords},
		{"own topics", testOwnTopics}, {"workers", testWorkers}, {"hung", testHungBroker},
	} {
		t.Run(test.name, func(t *testing.T) {
			k.clinic = newClinic(t)
			test.run(&k)
		})
	}
}

// worker is of a group that is named after the topic.
func (k *kafkaClinic) worker(topic, more string) Options {
	options := k.options("audit: {hash_key: {file: hash.key}}\nfleet: {group: %s, partitions: 2, %s}", topic, more)
	options.Fleet = &daemon.FleetOptions{Kafka: broker.Options{Brokers: []string{k.server.Addr}, Topic: topic}, Topics: []config.KafkaSource{{Topic: topic}}}
	return options
}

// check leaves out the rest, since these workers have no Redis or ClickHouse.
func (k *kafkaClinic) check(options Options) outcome {
	k.Helper()
	return k.examine(options).without("config", "running")
}

// logs makes a topic of two partitions that share these lines.
func (k *kafkaClinic) logs(arrival time.Time, line func(int) string) string {
	topic := k.server.Topic(k, 2)
	k.send(topic, arrival, line)
	return topic
}

func (k *kafkaClinic) send(topic string, arrival time.Time, line func(int) string) {
	for partition := range 2 {
		k.server.Await(k, func(ctx context.Context, client *kafka.Client) error {
			var records []kafka.Record
			for i := range 100 {
				records = append(records, kafka.Record{Time: arrival, Value: kafka.NewBytes([]byte(line(100*partition + i)))})
			}
			answer, err := client.Produce(ctx, &kafka.ProduceRequest{Topic: topic, Partition: partition, RequiredAcks: kafka.RequireAll, Records: kafka.NewRecordReader(records...)})
			if err != nil {
				return err
			}
			return answer.Error
		})
	}
}

func (k *kafkaClinic) topics() (names []string) {
	k.server.Await(k, func(ctx context.Context, client *kafka.Client) error {
		answer, err := client.Metadata(ctx, &kafka.MetadataRequest{})
		for i := 0; err == nil && i < len(answer.Topics); i++ {
			names = append(names, answer.Topics[i].Name)
		}
		return err
	})
	return names
}

func testFirstStart(k *kafkaClinic) {
	topic := k.logs(time.Now(), healthy)
	k.check(k.worker(topic, "")).troubles(0).has(OK, "kafka.fleet_topic", "-state: it does not exist yet", "").has(OK, "kafka.lag", "new to it", "").
		has(OK, "log.parse", "100% of the newest 200 lines can be read, as combined", "").has(OK, "log.clock", "", "")
	k.examine(k.worker(topic, "")).has(Warning, "config", "whichever worker is the judge", "--redis URL")
	k.check(k.worker("mistyped", "")).troubles(1).has(Failure, "kafka.topic", "no such topic", "--create --topic mistyped")
	k.check(k.worker(topic, "replicas: 3")).troubles(5).has(Failure, "kafka.fleet_topic", "replica", "set fleet.replicas to 1")
	k.check(k.worker(topic, "failover: 2s")).troubles(1).has(Failure, "kafka.group", "session timeout of 2s", "fleet.failover between 6s")
	// The broker learns of changes in order, so once it has a later topic, it has any that the checks made.
	k.server.Topic(k, 1)
	if names := k.topics(); len(names) != 2 {
		k.Errorf("the topics are %v", names)
	}
}

func testConnections(k *kafkaClinic) {
	topic := k.logs(time.Now(), healthy)
	at := func(tls *broker.TLS, sasl *broker.SASL, brokers ...string) outcome {
		options := k.worker(topic, "")
		options.Fleet.Kafka.Brokers, options.Fleet.Kafka.TLS, options.Fleet.Kafka.SASL = brokers, tls, sasl
		return k.check(options).troubles(1)
	}
	trust, login := &broker.TLS{CA: k.ca}, &broker.SASL{Mechanism: "plain", Username: "levee", Password: password}
	at(nil, nil, k.misleading).has(OK, "kafka.broker", "", "").
		has(Failure, "kafka.advertised", k.advertised+": "+k.misleading+" sends clients on", "advertised.listeners on that broker to an address that this host reaches, such as "+k.misleading)
	at(nil, nil, k.vacant()).has(Failure, "kafka.broker", "refused", "start the server")
	at(nil, nil, k.vacant(), k.server.Addr).has(Warning, "kafka.broker", "levee can start from", "start the server").has(OK, "log.parse", "", "")
	at(&broker.TLS{}, login, k.locked).has(Failure, "kafka.broker", "certificate", "kafka.tls.ca")
	at(nil, login, k.locked).has(Failure, "kafka.broker", "", "this port speaks TLS")
	at(trust, nil, k.server.Addr).has(Failure, "kafka.broker", "", "leave out kafka.tls")
	at(trust, nil, k.locked).has(Failure, "kafka.broker", "hung up", "set kafka.sasl")
	at(nil, login, k.server.Addr).has(Failure, "kafka.broker", "does not use SASL", "leave out kafka.sasl")
	at(trust, &broker.SASL{Mechanism: "plain", Username: "other", Password: password}, k.locked).has(Failure, "kafka.broker", "does not accept", "kafka.sasl.password")
	at(trust, &broker.SASL{Mechanism: "scram-sha-512", Username: "levee", Password: password}, k.locked).has(Failure, "kafka.broker", "", "sasl.enabled.mechanisms")
}

func testACLs(k *kafkaClinic) {
	topic := k.logs(time.Now(), healthy)
	options := k.worker(topic, "")
	connection := &options.Fleet.Kafka
	connection.Brokers, connection.TLS, connection.SASL = []string{k.locked}, &broker.TLS{CA: k.ca}, &broker.SASL{Mechanism: "plain", Username: "levee", Password: password}
	grant := func(resource kafka.ResourceType, pattern kafka.PatternType, name string, operations ...kafka.ACLOperationType) {
		var entries []kafka.ACLEntry
		for _, operation := range operations {
			entries = append(entries, kafka.ACLEntry{
				ResourceType: resource, ResourceName: name, ResourcePatternType: pattern, Principal: "User:levee", Host: "*", Operation: operation, PermissionType: kafka.ACLPermissionTypeAllow,
			})
		}
		k.server.Await(k, func(ctx context.Context, client *kafka.Client) error {
			answer, err := client.CreateACLs(ctx, &kafka.CreateACLsRequest{ACLs: entries})
			if err != nil {
				return err
			}
			return errors.Join(answer.Errors...)
		})
		k.server.Topic(k, 1)
	}
	k.check(options).troubles(7).has(Failure, "kafka.topic", "do not allow Read", "--allow-principal User:levee --topic "+topic+" --operation Read").
		has(Failure, "kafka.group", "do not allow Read", "--group "+topic).
		has(Failure, "kafka.fleet_topic", "Read and Write", "prefixed --topic "+topic+"- --operation Read --operation Write")

	grant(kafka.ResourceTypeTopic, kafka.PatternTypeLiteral, topic, kafka.ACLOperationTypeRead)
	grant(kafka.ResourceTypeGroup, kafka.PatternTypeLiteral, topic, kafka.ACLOperationTypeRead)
	grant(kafka.ResourceTypeTopic, kafka.PatternTypePrefixed, topic+"-", kafka.ACLOperationTypeRead)
	k.check(options).troubles(5).has(Failure, "kafka.fleet_topic", "Read and Write", "")
	grant(kafka.ResourceTypeTopic, kafka.PatternTypePrefixed, topic+"-", kafka.ACLOperationTypeWrite)
	k.check(options).troubles(5).has(Failure, "kafka.fleet_topic", "refuses to create", "levee kafka topics --group "+topic)
	grant(kafka.ResourceTypeTopic, kafka.PatternTypePrefixed, topic+"-", kafka.ACLOperationTypeCreate)
	k.check(options).troubles(0).has(OK, "certificate", k.locked, "")

	options.Settings.Gate.Listen = "127.0.0.1:0"
	k.check(options).troubles(1).has(Failure, "kafka.topic", "do not allow Write", "--operation Write")
	options.Fleet, options.Edge = nil, &daemon.EdgeOptions{Kafka: connection}
	k.check(options).troubles(1).has(Failure, "kafka.topic", "do not allow Write", "--operation Write")
}

func testRecords(k *kafkaClinic) {
	now := time.Now().UTC()
	with := func(arrival time.Time, line func(int) string) outcome {
		return k.check(k.worker(k.logs(arrival, line), ""))
	}
	k.check(k.worker(k.server.Topic(k, 1), "")).troubles(1).has(Warning, "kafka.records", "no record", "levee ship")
	with(now.Add(-time.Hour), func(i int) string { return combinedAt(now.Add(-time.Hour), visitor(i), i) }).troubles(1).has(Warning, "kafka.records", "1h old", "shippers")
	with(now.Add(10*time.Minute), healthy).troubles(1).has(Failure, "kafka.records", "ahead of this host's clock", "NTP")
	with(now, func(int) string { return "junk" }).troubles(1).has(Failure, "log.parse", "0% of the newest 200 lines", "--log-format")
	with(now, func(i int) string { return combined("10.0.0.5", i) + ` "` + visitor(i) + `"` }).troubles(1).has(Failure, "log.addresses", "", "add --trusted-proxy 10.0.0.5")
	oneGatewayInFour := func(i int) string {
		if i%4 == 0 {
			return haproxy(now.Add(-3*time.Hour), i)
		}
		return haproxy(now, i)
	}
	with(now, oneGatewayInFour).has(Failure, "log.clock", "some lines are stamped 3h behind", "Etc/GMT+3")
}

func testOwnTopics(k *kafkaClinic) {
	options := k.worker(k.logs(time.Now(), healthy), "")
	plans := fleet.Topics(&options.Settings.Fleet)
	plans[0].Partitions = 4
	plans[1].Settings["cleanup.policy"] = "compact,delete"
	plans[2].Settings["retention.ms"] = "-1"
	plans[3].Settings["cleanup.policy"] = "delete"
	plans[4].Settings["max.message.bytes"] = "1000"
	each(new(report), plans, func(_ *report, _ int, plan fleet.TopicPlan) {
		topic, err := broker.NewTopic(broker.Options{Brokers: []string{k.server.Addr}, Topic: plan.Name})
		if err == nil {
			defer topic.Close()
			_, err = topic.Ensure(k.Context(), plan.Layout)
		}
		if err != nil {
			k.Error(err)
		}
	})
	const check = "kafka.fleet_topic"
	k.check(options).troubles(5).has(Failure, check, "-state has 3 partitions and needs 5", "add partitions").
		has(Failure, check, "refuses records without a key", "-findings --add-config cleanup.policy=delete").
		has(Warning, check, "retention.ms is -1", "-control --add-config retention.ms=600000").
		has(Warning, check, "every checkpoint stays", "'cleanup.policy=[compact,delete]'").
		has(Warning, check, "max.message.bytes is 1000", "max.message.bytes=4194304")
	options.Fleet.Topics[0].Topic = plans[0].Name
	k.check(options).has(Failure, "kafka.topic", "the fleet's own", "--topic")
}

func testWorkers(k *kafkaClinic) {
	topic := k.logs(time.Now(), healthy)
	options := k.worker(topic, "")
	stop := k.runLevee(options)
	k.check(options).troubles(0).has(OK, "kafka.group", "1 worker, with the same hash key", "").has(OK, "kafka.lag", "0 records behind", "").
		has(OK, "kafka.fleet_topic", "-state: it has 3 partitions and 1 replica, and the settings that levee would give it", "")
	k.write("hash.key", strings.Repeat("x", 32))
	other := k.worker(topic, "")
	other.Settings.DataDir = k.path("other")
	k.check(other).troubles(1).has(Failure, "kafka.group", "another hash key", "the same audit.hash_key")

	stop()
	then := time.Now().Add(-5 * time.Minute)
	k.send(topic, then, func(i int) string { return combinedAt(then, visitor(i), i) })
	for range 2 { // The first has committed nothing.
		k.check(options).troubles(1).has(Warning, "kafka.lag", "200 records behind, of which the oldest has waited 5m", "start a worker")
	}

	strangers, err := kafka.NewConsumerGroup(kafka.ConsumerGroupConfig{ID: topic, Brokers: []string{k.server.Addr}, Topics: []string{topic}})
	k.must(err)
	defer strangers.Close()
	_, err = strangers.Next(k.Context())
	k.must(err)
	k.check(options).has(Failure, "kafka.group", "some other program's", "--group")
}

func testHungBroker(k *kafkaClinic) {
	defer k.server.Hang(k)()
	options := k.worker("any", "")
	options.Limit = time.Second
	k.check(options).has(Failure, "kafka.broker", "no answer came in time", "hung")
}

// One broker cannot lose a leader or a replica and still answer.
func TestPartitionsWithoutLeadersOrReplicas(t *testing.T) {
	r := new(report)
	checkHealth(r.on("kafka.topic", "a"), &broker.TopicState{Partitions: 3, Replicas: 1, Leaderless: []int{0, 2}})
	checkHealth(r.on("kafka.topic", "b"), &broker.TopicState{Partitions: 3, Replicas: 3, InSync: 2})
	outcome{t, r.findings()}.has(Failure, "kafka.topic", "[0 2] have no leader", "--unavailable-partitions").has(Warning, "kafka.topic", "2 of 3", "--under-replicated-partitions")
}
