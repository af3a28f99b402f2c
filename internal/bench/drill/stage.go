//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/levee/levee/internal/broker"
	"github.com/levee/levee/internal/redisconn"
	"github.com/levee/levee/internal/testenv"
)

// Every port is free in a new namespace.
const (
	kafkaAddress  = "127.0.0.1:9092"
	redisURL      = "redis://127.0.0.1:6379"
	clickHouseURL = "clickhouse://127.0.0.1:9000"
	queryURL      = "http://127.0.0.1:8123"
	originAddress = "127.0.0.1:3000"
	logTopic      = "gateway-logs"
	logPartitions = 3
)

// stage is the network, the servers, the fleet and the origin.
type stage struct {
	network
	binary string
	// logs outlives the run. The others are in memory, and smallDisk holds the workers' data folders.
	logs, data, smallDisk string
	abort                 func(error)
	began                 time.Time

	kafka, redis, clickHouse *process
	workers                  []*levee
	gate                     *levee
	origin                   origin
}

func openStage(binary, logs string, abort func(error)) (s *stage, err error) {
	s = &stage{binary: binary, logs: logs, data: filepath.Join(logs, "data"), smallDisk: filepath.Join(logs, "data", "small"), abort: abort, began: time.Now()}
	if err = keepMountsPrivate(); err != nil {
		return nil, err
	}
	if s.network, err = openNetwork(); err != nil {
		return nil, err
	}
	if err = errors.Join(mount("tmpfs", s.data, "size=50%"), mount("tmpfs", s.smallDisk, "size=16m")); err != nil {
		return nil, err
	}
	redisconn.Silence()
	s.kafka, s.redis, s.clickHouse = s.server("Kafka", "9092", "9093"), s.server("Redis", "6379"), s.server("ClickHouse", "9000", "8123")
	return s, s.origin.serve()
}

// say reports progress.
func (s *stage) say(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "%s %4.0f s  %s\n", time.Now().Format(time.TimeOnly), time.Since(s.began).Seconds(), fmt.Sprintf(format, args...))
}

func (s *stage) process(name string, command ...string) *process {
	return &process{name: name, log: filepath.Join(s.logs, strings.ToLower(name)+".log"), command: command, abort: s.abort}
}

func (s *stage) server(name string, ports ...string) *process {
	script := strings.ToLower(name)
	return s.process(name, append([]string{filepath.Join(testenv.Checkout(), "deployments", "local", script), "serve", filepath.Join(s.data, script)}, ports...)...)
}

func (s *stage) startServers(ctx context.Context) error {
	s.say("Starting Kafka, Redis and ClickHouse.")
	if output, err := exec.CommandContext(ctx, s.clickHouse.command[0], "check").CombinedOutput(); err != nil {
		return fmt.Errorf("run make servers first: %s", strings.TrimSpace(string(output)))
	}
	if err := errors.Join(s.kafka.start(), s.redis.start(), s.clickHouse.start()); err != nil {
		return err
	}
	topic, err := broker.NewTopic(broker.Options{Brokers: []string{kafkaAddress}, Topic: logTopic, Compression: "none", Patience: patience})
	if err != nil {
		return err
	}
	defer topic.Close()
	return await(ctx, patience, func(ctx context.Context) error {
		if _, err := topic.Ensure(ctx, broker.Layout{Partitions: logPartitions}); err != nil {
			topic.Close() // That makes it forget the failure.
			return err
		}
		_, err := query(ctx, "SELECT 1")
		return err
	})
}

// query gives ClickHouse's rows, each as tab-separated text.
func query(ctx context.Context, statement string) ([]string, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, queryURL, strings.NewReader(statement))
	if err != nil {
		return nil, err
	}
	text, err := fetch(localClient, request)
	if err != nil {
		return nil, fmt.Errorf("ClickHouse: %w", err)
	}
	return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' }), nil
}

// localClient takes no proxy from the environment, and leaves no connection open.
var localClient = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}

// fetch gives the body of a 200.
func fetch(client *http.Client, request *http.Request) (string, error) {
	response, err := client.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s got status %d: %.200q", request.URL.Path, response.StatusCode, body)
	}
	return string(body), err
}
