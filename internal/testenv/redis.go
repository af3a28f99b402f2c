package testenv

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	redisWait = time.Minute
	// redisMissing is the script's exit status where there is no server.
	redisMissing = 3
)

// Redis gives the URL of the Redis in LEVEE_TEST_REDIS, or else of a private one, and a key prefix for this test alone.
// Tests that flush or stop a server use [StartRedis] instead.
func Redis(tb testing.TB) (url, prefix string) {
	tb.Helper()
	if url = os.Getenv("LEVEE_TEST_REDIS"); url == "" {
		url = StartRedis(tb).URL()
	}
	return url, "test-" + rand.Text() + ":"
}

// RedisServer is a private server, which is killed when its test ends. It saves nothing unless its options say so.
type RedisServer struct {
	// Addr and Client stay the same over restarts.
	Addr   string
	Client *redis.Client

	tb      testing.TB
	options []string
	process
}

// StartRedis starts a server with further options, such as "--appendonly", "yes".
func StartRedis(tb testing.TB, options ...string) *RedisServer {
	tb.Helper()
	s := &RedisServer{Addr: "127.0.0.1:" + ReservePorts(tb, 1)[0], tb: tb, options: options, process: process{dir: tb.TempDir()}}
	s.Client = redis.NewClient(&redis.Options{Addr: s.Addr, Protocol: 2, DisableIdentity: true, ReadTimeout: redisWait})
	tb.Cleanup(func() {
		s.Stop()
		s.Client.Close()
	})
	s.Start()
	return s
}

// URL names the server.
func (s *RedisServer) URL() string { return "redis://" + s.Addr }

func (s *RedisServer) port() string { return s.Addr[strings.LastIndex(s.Addr, ":")+1:] }

// Start runs a stopped server again.
func (s *RedisServer) Start() {
	s.tb.Helper()
	args := append([]string{s.dir, s.port(), "--appendonly", "no", "--repl-diskless-sync-delay", "0"}, s.options...)
	if err := s.launch("redis", args...); err != nil {
		s.tb.Fatal(err)
	}
	for deadline := time.After(redisWait); ; {
		// The port opens before the data is loaded, so the log is asked.
		if text := s.output(); strings.Contains(text, "Ready to accept connections") || strings.Contains(text, "Sentinel ID is") {
			return
		}
		select {
		case <-s.ended:
			if s.cmd.ProcessState.ExitCode() == redisMissing {
				Skip(s.tb, strings.TrimSpace(s.output()))
			}
			s.tb.Fatalf("Redis ended at its start:\n%s", s.output())
		case <-deadline:
			s.tb.Fatalf("Redis did not start:\n%s", s.output())
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// Hang stops the process and leaves its connections open.
func (s *RedisServer) Hang() { s.signal(s.tb, "STOP") }

// Resume undoes Hang.
func (s *RedisServer) Resume() { s.signal(s.tb, "CONT") }

// Do runs a command that must succeed.
func (s *RedisServer) Do(args ...any) {
	s.tb.Helper()
	if err := s.Client.Do(context.Background(), args...).Err(); err != nil {
		s.tb.Fatalf("%v: %v", args, err)
	}
}

// await repeats a command until its answer has the wanted text.
func (s *RedisServer) await(want string, args ...any) {
	s.tb.Helper()
	for deadline := time.Now().Add(redisWait); ; time.Sleep(20 * time.Millisecond) {
		answer, err := s.Client.Do(context.Background(), args...).Result()
		if err == nil && strings.Contains(fmt.Sprint(answer), want) {
			return
		}
		if time.Now().After(deadline) {
			s.tb.Fatalf("%v never gave %q, but %v, %v", args, want, answer, err)
		}
	}
}
