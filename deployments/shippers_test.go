//go:build linux

package deployments

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/levee/levee/internal/testenv"
)

const partitions = 3

// shipment is a log on its way into a topic.
type shipment struct {
	t          *testing.T
	broker     *testenv.KafkaServer
	topic, dir string
	// written has every line of the log.
	written []string
}

func newShipment(t *testing.T, broker *testenv.KafkaServer) *shipment {
	return &shipment{t: t, broker: broker, topic: broker.Topic(t, partitions), dir: t.TempDir()}
}

// log appends lines that are all different. The first ones have what a client can put into a log to trip a shipper.
func (s *shipment) log(count int) {
	agents := []string{"tab\there", "\xff\xfe is no UTF-8", "grüße 東京 🙂", `\u001b[2J \" \\ \n %msg% #012`, strings.Repeat("long ", 40_000)}
	var text strings.Builder
	for i := range count {
		agent := "curl/8.5.0"
		if i < len(agents) {
			agent = agents[i]
		}
		n := len(s.written)
		line := fmt.Sprintf(`{"msec":"%d.000","remote_addr":"198.51.100.%d","request":"GET /%d HTTP/1.1","status":"200","http_user_agent":"%s"}`, 1773480413+n/100, n%250, n, agent)
		s.written = append(s.written, line)
		text.WriteString(line + "\n")
	}
	file, err := os.OpenFile(s.dir+"/levee.log", os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
	check(s.t, err)
	_, err = file.WriteString(text.String())
	check(s.t, errors.Join(err, file.Close()))
}

// records counts each value in the topic.
func (s *shipment) records() (values map[string]int) {
	ends := s.broker.Ends(s.t, s.topic, partitions)
	s.broker.Await(s.t, func(ctx context.Context, client *kafka.Client) error {
		values = map[string]int{}
		for partition, end := range ends {
			for offset := int64(0); offset < end; {
				answer, err := client.Fetch(ctx, &kafka.FetchRequest{Topic: s.topic, Partition: partition, Offset: offset, MaxBytes: 64 << 20, MaxWait: time.Second})
				if err != nil {
					return err
				}
				if answer.Error != nil {
					return answer.Error
				}
				for record, err := answer.Records.ReadRecord(); !errors.Is(err, io.EOF); record, err = answer.Records.ReadRecord() {
					if err != nil {
						return err
					}
					value, _ := kafka.ReadAll(record.Value) // It is in memory.
					values[string(value)]++
					offset = record.Offset + 1
				}
			}
		}
		return nil
	})
	return values
}

// await waits until the topic has each line byte for byte, and wants nothing else there.
func (s *shipment) await(when string) {
	s.t.Helper()
	want := map[string]int{}
	for _, line := range s.written {
		want[line] = 1
	}
	var got map[string]int
	defer func() {
		if s.t.Failed() {
			s.t.Logf("the topic has %d different records, and the log %d lines", len(got), len(want))
		}
	}()
	until(s.t, "the lines have arrived "+when, func() bool { got = s.records(); return len(got) >= len(want) })
	if !maps.Equal(got, want) {
		s.t.Fatalf("%s, lines were changed or repeated", when)
	}
}

// checkLevee wants levee to make a request of every line.
func (s *shipment) checkLevee() {
	s.t.Helper()
	report := output(s.t, exec.Command(leveeBinary(s.t), "replay", "--kafka", s.broker.Addr, "--topic", s.topic))
	s.t.Log(report)
}

func TestShippers(t *testing.T) {
	t.Parallel()
	broker := testenv.PrivateKafka(t, nil)
	t.Run("settings of Vector", func(t *testing.T) { testProducer(newShipment(t, broker), vectorSettings(t)) })
	t.Run("settings of Fluent Bit", func(t *testing.T) { testProducer(newShipment(t, broker), fluentBitSettings(t)) })
	t.Run("rsyslog", func(t *testing.T) { testRsyslog(newShipment(t, broker)) })
}

func testRsyslog(s *shipment) {
	t := s.t
	write(t, s.dir+"/rsyslog.conf", fmt.Sprintf("global(workDirectory=%q abortOnUncleanConfig=\"on\")\n", s.dir)+replace(t, read(t, "shippers/rsyslog.conf"),
		"/var/log/nginx", s.dir, "/var/spool/rsyslog", s.dir, "127.0.0.1:9092", s.broker.Addr, "gateway-logs", s.topic))
	s.log(1000)
	stop := s.startRsyslog()
	s.await("at the start")

	s.log(500)
	check(t, os.Rename(s.dir+"/levee.log", s.dir+"/levee.log.1"))
	s.log(500)
	s.await("around a rotation")

	stop()
	s.log(500)
	s.startRsyslog()
	s.await("after rsyslog's restart")

	s.broker.Stop()
	s.log(5000)
	s.broker.Start()
	s.await("after the broker's crash")
	s.checkLevee()
}

func (s *shipment) startRsyslog() (stop func()) {
	cmd := exec.Command(testenv.Need(s.t, "rsyslogd-kafka"), "-n", "-f", s.dir+"/rsyslog.conf", "-i", "NONE")
	cmd.Stdout, cmd.Stderr = s.t.Output(), s.t.Output()
	check(s.t, cmd.Start())
	s.t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() }) // It may have been stopped.
	return func() { check(s.t, errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait())) }
}

// testProducer gives a shipper's settings to kcat, which writes with the same library, librdkafka.
func testProducer(s *shipment, settings map[string]string) {
	s.log(1000)
	args := []string{"-P", "-b", s.broker.Addr, "-t", s.topic}
	for name, value := range settings {
		args = append(args, "-X", name+"="+value)
	}
	output(s.t, exec.Command(testenv.Need(s.t, "kcat"), append(args, "-l", s.dir+"/levee.log")...))
	s.await("from kcat")
	s.checkLevee()
}

func vectorSettings(t *testing.T) map[string]string {
	var config struct {
		Sinks struct {
			Kafka struct {
				Compression string
				Timeout     string            `yaml:"message_timeout_ms"`
				Options     map[string]string `yaml:"librdkafka_options"`
			}
		}
	}
	readYAML(t, "shippers/vector.yaml", &config)
	sink := config.Sinks.Kafka
	sink.Options["compression.codec"], sink.Options["message.timeout.ms"] = sink.Compression, sink.Timeout
	return sink.Options
}

func fluentBitSettings(t *testing.T) map[string]string {
	var config struct {
		Pipeline struct{ Outputs []map[string]string }
	}
	readYAML(t, "shippers/fluent-bit.yaml", &config)
	settings := map[string]string{}
	for key, value := range config.Pipeline.Outputs[0] {
		if name, ok := strings.CutPrefix(key, "rdkafka."); ok {
			settings[name] = value
		}
	}
	return settings
}
