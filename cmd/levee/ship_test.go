package main

import (
	"context"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/levee/levee/internal/collector/kafka"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/testenv"
)

// wantKafkaRun runs a command line, checks its status and that its output matches, and gives its stdout.
func wantKafkaRun(ctx context.Context, t *testing.T, status int, pattern, stdin string, args ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	got := run(ctx, args, env{stdin: strings.NewReader(stdin), stdout: &stdout, stderr: &stderr})
	output := stderr.String() + stdout.String()
	if got != status || !regexp.MustCompile(pattern).MatchString(output) || strings.Contains(output, "horse") {
		t.Errorf("%q gave status %d and %.600q, want %d and %q without a password", args, got, output, status, pattern)
	}
	return stdout.String()
}

func TestShipAndReplayATopic(t *testing.T) {
	const example = "../../examples/access.log.gz"
	broker, ctx := testenv.Kafka(t), t.Context()
	topic := broker.Topic(t, 6)
	on := func(command string, args ...string) []string {
		return append([]string{command, "--kafka", broker.Addr, "--topic", topic}, args...)
	}
	wantKafkaRun(ctx, t, exitDone, "holds no log lines", "", on("replay")...)
	wantKafkaRun(ctx, t, exitDone, `^Sent 15,164 lines to levee-test-`, "", on("ship", example)...)
	want := wantKafkaRun(ctx, t, exitDone, `"action"`, "", "replay", "--output", "jsonl", example)
	if got := wantKafkaRun(ctx, t, exitDone, "", "", on("replay", "--output", "jsonl")...); kafkaSubjects(got) != kafkaSubjects(want) {
		t.Errorf("the topic gave decisions on\n%s\nand the file on\n%s", kafkaSubjects(got), kafkaSubjects(want))
	}
	wantKafkaRun(ctx, t, exitDone, "No request would have fared differently", "", on("backtest", "--candidate", os.DevNull)...)
	wantKafkaRun(ctx, t, exitDone, "no request is in the range", "", on("replay", "--until", "2001-01-01")...)

	wantKafkaRun(ctx, t, exitDone, "left out 1 line over 256 KiB.*\nSent 1 line", "junk\n"+strings.Repeat("x", 1<<20), on("ship")...)
	wantKafkaRun(ctx, t, exitDone, `(?s)partition \d, offset \d+: skipped: .*Read topic levee-test-.*Found 1 campaign`, "", on("replay")...)
	for _, command := range []string{"ship", "replay"} {
		wantKafkaRun(ctx, t, exitFailed, "topic misspelt at .*: no such topic", "x", on(command, "--topic", "misspelt")...)
	}

	topic = broker.Topic(t, 1)
	dir := t.TempDir()
	log, settings := filepath.Join(dir, "access.log"), filepath.Join(dir, "levee.yaml")
	for name, text := range map[string]string{log: "a\nb\n", settings: "kafka: {brokers: ['" + broker.Addr + "'], topic: " + topic + "}"} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	tailing, stop := context.WithCancel(ctx)
	stopped := make(chan struct{})
	defer func() { stop(); <-stopped }()
	go func() {
		defer close(stopped)
		wantKafkaRun(tailing, t, exitDone, "msg=stopped .*sent=2 ", "", "ship", "--config", settings, "--tail", log, "--data", dir)
	}()
	broker.Await(t, func(context.Context, *kafkago.Client) error {
		if saved, _ := filepath.Glob(filepath.Join(dir, "ship-*.json")); len(saved) == 0 {
			return os.ErrNotExist
		}
		return nil
	})
	if ends := broker.Ends(t, topic, 1); ends[0] != 2 {
		t.Errorf("the position was saved with %d records in the topic, want 2", ends[0])
	}
}

// kafkaSubjects lists the addresses and actions of decisions. Requests of one second may change places in a topic.
func kafkaSubjects(decisions string) string {
	found := regexp.MustCompile(`"subject":"[0-9.]+","action":"\w+"`).FindAllString(decisions, -1)
	slices.Sort(found)
	return strings.Join(found, "\n")
}

func TestKafkaCommandsRefuseMistakes(t *testing.T) {
	closed := "127.0.0.1:" + testenv.ReservePorts(t, 1)[0]
	for line, want := range map[string]string{
		"ship a.log":                                   "name a broker",
		"replay --topic logs":                          "name a broker",
		"ship --kafka= a.log":                          "--kafka is empty",
		"ship --kafka localhost a.log":                 "not HOST:PORT",
		"ship --kafka http://me:horse@CLOSED a.log":    "neither HOST:PORT nor a URL",
		"ship --kafka kafka://me:horse@CLOSED a.log":   `needs \?sasl=`,
		"ship --kafka kafka://me:horse a.log":          "not HOST:PORT",
		"ship --kafka CLOSED --topic a/b a.log":        "not a topic's name",
		"ship --kafka CLOSED --tail a.log b.log":       "either files or --tail",
		"ship --kafka CLOSED --tail -":                 "--tail needs a file",
		"ship --kafka CLOSED --from-end a.log":         "--from-end needs --tail",
		"replay --since 1h a.log":                      "need --kafka",
		"replay --kafka CLOSED a.log":                  "either files or a Kafka topic",
		"replay --kafka CLOSED --verdicts":             "--verdicts takes a file",
		"replay --kafka CLOSED --since yesterday":      "neither a duration",
		"replay --kafka CLOSED --since 1h --until 24h": "is not before --until",
	} {
		wantKafkaRun(t.Context(), t, exitUsage, want, "", strings.Fields(strings.ReplaceAll(line, "CLOSED", closed))...)
	}
	wantKafkaRun(t.Context(), t, exitFailed, "topic gateway-logs at .*connection refused", "", "replay", "--kafka", "kafka://me:horse@"+closed+"?sasl=plain")
}

func TestKafkaFlagsLieOverTheConfig(t *testing.T) {
	t.Setenv("KAFKA_PASSWORD", "horse")
	path := filepath.Join(t.TempDir(), "levee.yaml")
	load := func(section string) (config.Config, error) {
		if err := os.WriteFile(path, []byte("kafka: "+section), 0o600); err != nil {
			t.Fatal(err)
		}
		return config.Load(path)
	}
	_, err := load("{tls: {cert: a.pem}, sasl: {username: me}}")
	for _, want := range []string{"kafka.tls.key", "kafka.sasl.mechanism", "kafka.sasl.password"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s to be required", err, want)
		}
	}
	settings, err := load("{brokers: ['a:1'], tls: {ca: ca.pem}, sasl: {mechanism: plain, username: me, password: {env: KAFKA_PASSWORD}}}")
	if err != nil {
		t.Fatal(err)
	}
	got, err := (&kafkaFlags{cmd: newShipCommand(env{})}).options(settings.Kafka)
	want := kafka.Options{
		Brokers: []string{"a:1"}, Topic: "gateway-logs", Compression: "zstd", Patience: kafkaPatience,
		TLS: &kafka.TLS{CA: filepath.Join(filepath.Dir(path), "ca.pem")}, SASL: &kafka.SASL{Mechanism: "plain", Username: "me", Password: "horse"},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
	got.TLS = nil
	err = layBrokersOver(&got, "kafkas://you:p%2Fw@d@b:2,[::1]:3/?sasl=SCRAM-SHA-512")
	want.Brokers, want.TLS = []string{"b:2", "[::1]:3"}, &kafka.TLS{}
	want.SASL = &kafka.SASL{Mechanism: "scram-sha-512", Username: "you", Password: "p/w@d"}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v and %v, want %+v", got, err, want)
	}
}

func TestParseMoment(t *testing.T) {
	now := time.Date(2026, 3, 15, 0, 0, 0, 0, time.UTC)
	for _, text := range []string{"24h", "1d", "2026-03-14", "2026-03-14 00:00", "2026-03-14T00:00:00", "2026-03-14T01:00:00+01:00"} {
		if got, err := parseMoment("since", text, now); err != nil || !got.Equal(now.AddDate(0, 0, -1)) {
			t.Errorf("%s gave %v and %v", text, got, err)
		}
	}
}
