package testenv

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"
)

const kafkaPatience = 3 * time.Minute

// KafkaServer is a real broker. One takes seconds to start, so tests share it as subtests.
type KafkaServer struct {
	// Addr is its listener without TLS or SASL.
	Addr string

	tb       testing.TB
	dir      string
	ports    []string
	process  *os.Process
	ended    chan struct{}
	lifeline *os.File
}

// Kafka gives the broker at the HOST:PORT in LEVEE_TEST_KAFKA, which cannot be stopped, or else a private one.
func Kafka(tb testing.TB) *KafkaServer {
	tb.Helper()
	if addr := os.Getenv("LEVEE_TEST_KAFKA"); addr != "" {
		return &KafkaServer{Addr: addr, tb: tb}
	}
	return PrivateKafka(tb, nil)
}

// PrivateKafka starts a broker for one test. If set, properties gives settings that override the usual ones.
func PrivateKafka(tb testing.TB, properties func(port, controllerPort string) string) *KafkaServer {
	tb.Helper()
	if output, err := exec.Command(kafkaScript(), "check").CombinedOutput(); err != nil {
		Skip(tb, fmt.Sprintf("Kafka is not available: %v: %s", err, strings.TrimSpace(string(output))))
	}
	s := &KafkaServer{tb: tb, dir: tb.TempDir(), ports: ReservePorts(tb, 2)}
	s.Addr = "127.0.0.1:" + s.ports[0]
	if properties != nil {
		if err := os.WriteFile(filepath.Join(s.dir, "extra.properties"), []byte(properties(s.ports[0], s.ports[1])), 0o600); err != nil {
			tb.Fatal(err)
		}
	}
	tb.Cleanup(s.Stop)
	s.Start()
	return s
}

func kafkaScript() string {
	_, source, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(source), "..", "..", "deployments", "local", "kafka")
}

// ReservePorts gives TCP ports that stay free for a server that is slow to start. They lie below those that the
// system hands out, and a UDP socket on each keeps other tests' calls from choosing it.
func ReservePorts(tb testing.TB, n int) (ports []string) {
	tb.Helper()
	for tries := 0; len(ports) < n; tries++ {
		port := strconv.Itoa(20000 + mathrand.IntN(9000))
		marker, err := net.ListenPacket("udp", "127.0.0.1:"+port)
		if err == nil {
			tb.Cleanup(func() { marker.Close() })
			var listener net.Listener
			if listener, err = net.Listen("tcp", "127.0.0.1:"+port); err == nil {
				listener.Close()
				ports = append(ports, port)
			}
		}
		if err != nil && tries > 1000 {
			tb.Fatalf("no free port: %v", err)
		}
	}
	return ports
}

// Start brings a stopped broker back, with its data and ports.
func (s *KafkaServer) Start() {
	s.tb.Helper()
	if s.dir == "" {
		s.tb.Fatal("only a private Kafka can be started")
	}
	err := s.launch()
	if err == nil {
		err = s.await(func(ctx context.Context, client *kafka.Client) error {
			layout, err := client.Metadata(ctx, &kafka.MetadataRequest{})
			if err == nil && len(layout.Brokers) == 0 {
				return kafka.BrokerNotAvailable
			}
			return err
		})
	}
	if err != nil {
		output, _ := os.ReadFile(filepath.Join(s.dir, "log"))
		s.tb.Fatalf("Kafka did not start: %v\n%s", err, output)
	}
}

func (s *KafkaServer) launch() error {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	if err != nil {
		return err
	}
	defer log.Close()
	watched, lifeline, err := os.Pipe()
	if err != nil {
		return err
	}
	defer watched.Close()
	// The pipe closes however the test binary ends, and then the watcher kills the broker.
	const watch = `(read -r -u 3 || kill -9 $$) & exec "$@" 3<&-`
	cmd := exec.Command("bash", "-c", watch, "bash", kafkaScript(), "serve", s.dir, s.ports[0], s.ports[1])
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, log, []*os.File{watched}
	if err := cmd.Start(); err != nil {
		lifeline.Close()
		return err
	}
	ended := make(chan struct{})
	s.process, s.ended, s.lifeline = cmd.Process, ended, lifeline
	go func() { _ = cmd.Wait(); close(ended) }()
	return nil
}

// Stop kills a private broker as kill -9 does.
func (s *KafkaServer) Stop() {
	if s.process == nil {
		return
	}
	fmt.Fprintln(s.lifeline) // A line dismisses the watcher.
	s.lifeline.Close()
	_ = s.process.Kill() // It may have ended by itself.
	<-s.ended
	s.process = nil
}

// Await repeats some requests until they work. Each attempt has a new client, since a client keeps old metadata.
func (s *KafkaServer) Await(tb testing.TB, attempt func(context.Context, *kafka.Client) error) {
	tb.Helper()
	if err := s.await(attempt); err != nil {
		tb.Fatal(err)
	}
}

func (s *KafkaServer) await(attempt func(context.Context, *kafka.Client) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), kafkaPatience)
	defer cancel()
	for {
		transport := &kafka.Transport{}
		err := attempt(ctx, &kafka.Client{Addr: kafka.TCP(s.Addr), Transport: transport, Timeout: kafkaPatience / 3})
		if transport.CloseIdleConnections(); err == nil {
			return nil
		}
		select {
		case <-s.ended:
			return fmt.Errorf("the broker has ended: %w", err)
		case <-ctx.Done():
			return err
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// Topic creates a topic with a new name, and waits until each partition has a leader. Settings are NAME=VALUE.
func (s *KafkaServer) Topic(tb testing.TB, partitions int, settings ...string) string {
	tb.Helper()
	topic := kafka.TopicConfig{Topic: "levee-test-" + strings.ToLower(rand.Text()), NumPartitions: partitions, ReplicationFactor: -1}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		topic.ConfigEntries = append(topic.ConfigEntries, kafka.ConfigEntry{ConfigName: name, ConfigValue: value})
	}
	s.Await(tb, func(ctx context.Context, client *kafka.Client) error {
		answer, err := client.CreateTopics(ctx, &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{topic}})
		if err != nil || errors.Is(answer.Errors[topic.Topic], kafka.TopicAlreadyExists) {
			return err
		}
		return answer.Errors[topic.Topic]
	})
	s.Ends(tb, topic.Topic, partitions)
	return topic.Topic
}

// Ends gives the next offset of each of a topic's partitions.
func (s *KafkaServer) Ends(tb testing.TB, topic string, partitions int) []int64 {
	tb.Helper()
	ends := make([]int64, partitions)
	var requests []kafka.OffsetRequest
	for id := range partitions {
		requests = append(requests, kafka.LastOffsetOf(id))
	}
	s.Await(tb, func(ctx context.Context, client *kafka.Client) error {
		answer, err := client.ListOffsets(ctx, &kafka.ListOffsetsRequest{Topics: map[string][]kafka.OffsetRequest{topic: requests}})
		if err != nil {
			return err
		}
		for _, partition := range answer.Topics[topic] {
			ends[partition.Partition], err = partition.LastOffset, errors.Join(err, partition.Error)
		}
		return err
	})
	return ends
}
