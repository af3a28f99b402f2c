package broker

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/createtopics"
	"github.com/segmentio/kafka-go/protocol/describeconfigs"
	"github.com/segmentio/kafka-go/protocol/describegroups"
	"github.com/segmentio/kafka-go/protocol/metadata"
	"github.com/segmentio/kafka-go/protocol/offsetfetch"
)

// ErrElsewhere says that a broker is not the one that looks after a group.
var ErrElsewhere = errors.New("the broker does not coordinate this group")

// Survey asks single brokers how things stand, once each, and changes nothing. It is safe for concurrent use.
type Survey struct{ transport *kafkago.Transport }

// NewSurvey reads the options' files. verify, if not nil, sees each TLS handshake that has passed the usual checks.
func NewSurvey(options Options, verify func(tls.ConnectionState) error) (*Survey, error) {
	transport, err := options.newTransport([]string{})
	if err != nil {
		return nil, err
	}
	if transport.TLS != nil {
		transport.TLS.VerifyConnection = verify
	}
	return &Survey{transport}, nil
}

// Close drops the connections.
func (s *Survey) Close() { s.transport.CloseIdleConnections() }

// Cluster is one broker's view.
type Cluster struct {
	ID string
	// Brokers has the advertised addresses by the brokers' ids.
	Brokers    map[int]string
	Controller int
	Topics     map[string]TopicState
}

// TopicState describes a topic. Err wraps [ErrNoTopic] if it is missing, and [ErrRefused] if it is hidden.
type TopicState struct {
	Err error
	// Replicas is the least number that any partition has, and InSync the least that are up to date.
	Partitions, Replicas, InSync int
	// Leaderless lists partitions.
	Leaderless []int
	Rights     Rights
}

// Rights are the operations that the ACLs allow. A broker before Kafka 2.3 does not say, and then all count as allowed.
type Rights int32

// MayRead reports whether Read is among them.
func (r Rights) MayRead() bool { return r <= 0 || r>>kafkago.ACLOperationTypeRead&1 == 1 }

// MayWrite reports whether Write is among them.
func (r Rights) MayWrite() bool { return r <= 0 || r>>kafkago.ACLOperationTypeWrite&1 == 1 }

// Cluster asks the broker at an address about the others, and about some topics.
func (s *Survey) Cluster(ctx context.Context, address string, topics []string) (Cluster, error) {
	// Before version 4, asking about a topic could create it.
	request := &metadata.Request{TopicNames: append([]string{}, topics...), IncludeTopicAuthorizedOperations: true}
	answer, err := ask[*metadata.Response](ctx, s, address, &direct{request: request, least: 4, most: 8})
	if err != nil {
		return Cluster{}, err
	}
	cluster := Cluster{ID: answer.ClusterID, Brokers: map[int]string{}, Controller: int(answer.ControllerID), Topics: map[string]TopicState{}}
	for _, b := range answer.Brokers {
		cluster.Brokers[int(b.NodeID)] = net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
	}
	for _, topic := range answer.Topics {
		state := TopicState{Err: refusalOf(topic.ErrorCode), Partitions: len(topic.Partitions), Rights: Rights(topic.TopicAuthorizedOperations)}
		for i, p := range topic.Partitions {
			if i == 0 {
				state.Replicas, state.InSync = len(p.ReplicaNodes), len(p.IsrNodes)
			}
			if state.Replicas, state.InSync = min(state.Replicas, len(p.ReplicaNodes)), min(state.InSync, len(p.IsrNodes)); p.LeaderID < 0 {
				state.Leaderless = append(state.Leaderless, int(p.PartitionIndex))
			}
		}
		slices.Sort(state.Leaderless)
		cluster.Topics[topic.Name] = state
	}
	return cluster, nil
}

// TopicSettings gives a topic's settings, which takes the right DescribeConfigs.
func (s *Survey) TopicSettings(ctx context.Context, address, topic string) (map[string]string, error) {
	return s.settings(ctx, address, kafkago.ResourceTypeTopic, topic)
}

// BrokerSettings gives those of the broker at the address, which takes that right on the cluster.
func (s *Survey) BrokerSettings(ctx context.Context, address string, id int) (map[string]string, error) {
	return s.settings(ctx, address, kafkago.ResourceTypeBroker, strconv.Itoa(id))
}

func (s *Survey) settings(ctx context.Context, address string, kind kafkago.ResourceType, name string) (map[string]string, error) {
	request := &describeconfigs.Request{Resources: []describeconfigs.RequestResource{{ResourceType: int8(kind), ResourceName: name}}}
	answer, err := ask[*describeconfigs.Response](ctx, s, address, &direct{request: request, most: 2})
	if err != nil || len(answer.Resources) == 0 {
		return nil, cmp.Or(err, errMalformed)
	}
	settings := map[string]string{}
	for _, entry := range answer.Resources[0].ConfigEntries {
		settings[entry.ConfigName] = entry.ConfigValue
	}
	return settings, refusalOf(answer.Resources[0].ErrorCode)
}

// MayCreate has the controller at an address say whether it would create a topic.
func (s *Survey) MayCreate(ctx context.Context, address, name string, layout Layout) error {
	topic := createtopics.RequestTopic{Name: name, NumPartitions: int32(layout.Partitions), ReplicationFactor: int16(cmp.Or(layout.Replicas, -1))}
	for _, name := range slices.Sorted(maps.Keys(layout.Settings)) {
		topic.Configs = append(topic.Configs, createtopics.RequestConfig{Name: name, Value: layout.Settings[name]})
	}
	// Version 0 has no ValidateOnly.
	request := &createtopics.Request{Topics: []createtopics.RequestTopic{topic}, TimeoutMs: int32(requestTimeout.Milliseconds()), ValidateOnly: true}
	answer, err := ask[*createtopics.Response](ctx, s, address, &direct{request: request, least: 1, most: 4})
	if err != nil || len(answer.Topics) == 0 {
		return cmp.Or(err, errMalformed)
	}
	if result := answer.Topics[0]; result.ErrorCode != 0 && kafkago.Error(result.ErrorCode) != kafkago.TopicAlreadyExists {
		return creationError{cmp.Or(result.ErrorMessage, kafkago.Error(result.ErrorCode).Title())}
	}
	return nil
}

// GroupState describes a consumer group.
type GroupState struct {
	Members int
	// Protocol is empty while the members are being given their partitions.
	Protocol string
	Rights   Rights
}

// Group gives [ErrElsewhere] unless the broker at the address coordinates the group.
// Asking a cluster which one does would make it create its topic of offsets.
func (s *Survey) Group(ctx context.Context, address, group string) (GroupState, error) {
	request := &describegroups.Request{Groups: []string{group}, IncludeAuthorizedOperations: true}
	answer, err := ask[*describegroups.Response](ctx, s, address, &direct{request: request, most: 4})
	if err != nil || len(answer.Groups) == 0 {
		return GroupState{}, cmp.Or(err, errMalformed)
	}
	found := &answer.Groups[0]
	return GroupState{len(found.Members), found.ProtocolData, Rights(found.AuthorizedOperations)}, refusalOf(found.ErrorCode)
}

// Committed asks a group's coordinator for its offsets in a topic. A partition without one is left out.
func (s *Survey) Committed(ctx context.Context, address, group, topic string, partitions int) (map[int]int64, error) {
	wanted := offsetfetch.RequestTopic{Name: topic}
	for partition := range partitions {
		wanted.PartitionIndexes = append(wanted.PartitionIndexes, int32(partition))
	}
	request := &offsetfetch.Request{GroupID: group, Topics: []offsetfetch.RequestTopic{wanted}}
	answer, err := ask[*offsetfetch.Response](ctx, s, address, &direct{request: request, least: 1, most: 5})
	if err != nil {
		return nil, err
	}
	offsets, code := map[int]int64{}, answer.ErrorCode
	for _, found := range answer.Topics {
		for _, p := range found.Partitions {
			if code = cmp.Or(code, p.ErrorCode); p.CommittedOffset >= 0 {
				offsets[int(p.PartitionIndex)] = p.CommittedOffset
			}
		}
	}
	return offsets, refusalOf(code)
}

func refusalOf(code int16) error {
	switch err := kafkago.Error(code); err {
	case 0:
		return nil
	case kafkago.UnknownTopicOrPartition:
		return ErrNoTopic
	case kafkago.NotCoordinatorForGroup, kafkago.GroupCoordinatorNotAvailable:
		return ErrElsewhere
	case kafkago.TopicAuthorizationFailed, kafkago.GroupAuthorizationFailed, kafkago.ClusterAuthorizationFailed:
		return fmt.Errorf("%w by the ACLs", ErrRefused)
	default:
		return err
	}
}

func ask[Answer protocol.Message](ctx context.Context, s *Survey, address string, request *direct) (answer Answer, err error) {
	message, err := s.transport.RoundTrip(ctx, kafkago.TCP(address), request)
	if err != nil {
		return answer, withRemedy(err)
	}
	return message.(directAnswer).Message.(Answer), nil
}

// direct hides a request's type from the transport, which would answer it from its cache, send it to another broker,
// or wait for a topic to appear. Only versions from least to most are used.
type direct struct {
	request              protocol.Message
	least, most, version int16
}

type directAnswer struct{ protocol.Message }

func (d *direct) ApiKey() protocol.ApiKey { return d.request.ApiKey() } //nolint:revive // The library asks for this name.

func (d *direct) Prepare(version int16) { d.version = min(version, d.most) }

func (*direct) Required(map[protocol.ApiKey]int16) bool { return true }

func (d *direct) RawExchange(conn io.ReadWriter) (protocol.Message, error) {
	if d.version < d.least {
		return nil, errTooOld
	}
	answer, err := protocol.RoundTrip(conn, d.version, rawCorrelationID, clientID, d.request)
	return directAnswer{answer}, err
}
