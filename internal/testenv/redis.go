package testenv

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	redisWait     = time.Minute
	redisAttempts = 3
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
	dir     string
	options func() []string
	process *os.Process
	ended   chan struct{}
}

// StartRedis starts a server with further options, such as "--appendonly", "yes".
func StartRedis(tb testing.TB, options ...string) *RedisServer {
	tb.Helper()
	return StartRedisWith(tb, func() []string { return options })
}

// StartRedisWith asks for the options at each attempt, so that they can name further ports from [RedisPort].
func StartRedisWith(tb testing.TB, options func() []string) *RedisServer {
	tb.Helper()
	s := &RedisServer{tb: tb, dir: tb.TempDir(), options: options}
	tb.Cleanup(func() {
		s.Stop()
		s.Client.Close()
	})
	// Something else may take a port between the choice and the start.
	for attempt := 1; ; attempt++ {
		s.Addr = net.JoinHostPort("127.0.0.1", RedisPort(tb))
		s.Client = redis.NewClient(&redis.Options{Addr: s.Addr, Protocol: 2, DisableIdentity: true, ReadTimeout: redisWait})
		err := s.start()
		if err == nil {
			return s
		}
		if attempt == redisAttempts {
			tb.Fatal(err)
		}
		s.Client.Close()
	}
}

// RedisPort gives a free port. It lies below those that the system hands out, so it stays free while a server restarts.
func RedisPort(tb testing.TB) string {
	tb.Helper()
	for range 100 {
		var random [2]byte
		rand.Read(random[:])
		port := strconv.Itoa(20000 + (int(random[0])<<8|int(random[1]))%12000)
		if listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", port)); err == nil {
			listener.Close()
			return port
		}
	}
	tb.Fatal("found no free port")
	return ""
}

// URL names the server.
func (s *RedisServer) URL() string { return "redis://" + s.Addr }

func (s *RedisServer) port() string { return s.Addr[strings.LastIndex(s.Addr, ":")+1:] }

// Start runs a stopped server again.
func (s *RedisServer) Start() {
	s.tb.Helper()
	if err := s.start(); err != nil {
		s.tb.Fatal(err)
	}
}

func (s *RedisServer) start() error {
	s.tb.Helper()
	_, source, _, _ := runtime.Caller(0)
	script, logPath := filepath.Join(filepath.Dir(source), "../../deployments/local/redis"), filepath.Join(s.dir, "log")
	log, err := os.Create(logPath)
	if err != nil {
		return err
	}
	defer log.Close()
	args := append([]string{script, "serve", s.dir, s.port(), "--appendonly", "no", "--repl-diskless-sync-delay", "0"}, s.options()...)
	cmd := exec.Command(Need(s.tb, "bash"), args...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, redisProcess()
	if err := cmd.Start(); err != nil {
		return err
	}
	ended := make(chan struct{})
	s.process, s.ended = cmd.Process, ended
	go func() { _ = cmd.Wait(); close(ended) }()
	for deadline := time.Now().Add(redisWait); ; {
		// The log is asked, not the port, which another program may have taken.
		text, _ := os.ReadFile(logPath)
		if strings.Contains(string(text), "Ready to accept connections") || strings.Contains(string(text), "Sentinel ID is") {
			return nil
		}
		select {
		case <-ended:
			if text, _ = os.ReadFile(logPath); cmd.ProcessState.ExitCode() == redisMissing {
				Skip(s.tb, strings.TrimSpace(string(text)))
			}
			return fmt.Errorf("redis ended at its start:\n%s", text)
		case <-time.After(5 * time.Millisecond):
		}
		if time.Now().After(deadline) {
			s.Stop()
			return fmt.Errorf("redis did not start:\n%s", text)
		}
	}
}

// Stop is kill -9.
func (s *RedisServer) Stop() {
	if s.process != nil {
		_ = s.process.Kill() // It may have ended already.
		<-s.ended
		s.process = nil
	}
}

// Hang stops the process and leaves its connections open.
func (s *RedisServer) Hang() { s.signal("STOP") }

// Resume undoes Hang.
func (s *RedisServer) Resume() { s.signal("CONT") }

// signal goes through the shell, because not every system's syscall package has these signals.
func (s *RedisServer) signal(name string) {
	if output, err := exec.Command("bash", "-c", fmt.Sprintf("kill -%s %d", name, s.process.Pid)).CombinedOutput(); err != nil {
		s.tb.Fatalf("%v: %s", err, output)
	}
}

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
