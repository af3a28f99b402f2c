// Package local holds only the test of the scripts beside it.
package local

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/segmentio/kafka-go"

	"github.com/levee/levee/internal/testenv"
)

// stack is up and down with ports and a folder of their own.
type stack struct {
	dir string
	// ports are Kafka's, its controller's, Redis's, and ClickHouse's two.
	ports []string
}

func newStack(t *testing.T) *stack {
	return &stack{dir: t.TempDir(), ports: testenv.ReservePorts(t, 5)}
}

func (s *stack) command(name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.Env = append(os.Environ(), "LEVEE_LOCAL_DIR="+s.dir)
	for i, name := range []string{"KAFKA", "KAFKA_CONTROLLER", "REDIS", "CLICKHOUSE", "CLICKHOUSE_HTTP"} {
		cmd.Env = append(cmd.Env, "LEVEE_"+name+"_PORT="+s.ports[i])
	}
	return cmd
}

func (s *stack) run(t *testing.T, script string) string {
	t.Helper()
	output, err := s.command(script).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func (s *stack) wantFailure(t *testing.T, want string) {
	t.Helper()
	if output, err := s.command("./up").CombinedOutput(); err == nil || !strings.Contains(string(output), want) {
		t.Errorf("up gave %v and %q, want a failure with %q", err, output, want)
	}
}

func (s *stack) wantAllClosed(t *testing.T) {
	t.Helper()
	for _, port := range s.ports {
		if conn, err := net.Dial("tcp", "127.0.0.1:"+port); err == nil {
			conn.Close()
			t.Errorf("port %s is open", port)
		}
	}
}

// needServers keeps up from downloading.
func needServers(t *testing.T) {
	for _, script := range []string{"./kafka", "./clickhouse"} {
		if output, err := exec.Command(script, "check").CombinedOutput(); err != nil {
			testenv.Skip(t, strings.TrimSpace(string(output)))
		}
	}
	for _, redis := range []string{"redis-server", "valkey-server", "../../.cache/redis/root/usr/bin/redis-server"} {
		if _, err := exec.LookPath(redis); err == nil {
			return
		}
	}
	testenv.Skip(t, "there is no Redis; run deployments/local/redis fetch")
}

// downAtExit runs down when a pipe closes, which it does however the test binary ends.
func (s *stack) downAtExit(t *testing.T) {
	watcher := s.command("bash", "-c", `trap '' INT; read -r; exec ./down &>/dev/null`)
	lifeline, err := watcher.StdinPipe()
	if err == nil {
		err = watcher.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		lifeline.Close()
		if err := watcher.Wait(); err != nil {
			t.Errorf("down: %v", err)
		}
	})
}

func TestUpAndDown(t *testing.T) {
	needServers(t)
	s := newStack(t)
	s.downAtExit(t)
	s.run(t, "./up")

	transport := &kafka.Transport{DialTimeout: time.Minute, MetadataTTL: time.Minute}
	defer transport.CloseIdleConnections()
	client := &kafka.Client{Addr: kafka.TCP("127.0.0.1:" + s.ports[0]), Transport: transport}
	layout, err := client.Metadata(t.Context(), &kafka.MetadataRequest{Topics: []string{"gateway-logs"}})
	if err != nil || len(layout.Topics[0].Partitions) != 6 {
		t.Errorf("Kafka gave %+v and %v, want 6 partitions", layout, err)
	}
	redis, err := net.Dial("tcp", "127.0.0.1:"+s.ports[2])
	if err != nil {
		t.Fatal(err)
	}
	defer redis.Close()
	fmt.Fprint(redis, "SET a b\r\n")
	if answer, err := bufio.NewReader(redis).ReadString('\n'); answer != "+OK\r\n" {
		t.Errorf("Redis gave %q and %v", answer, err)
	}
	answer, err := http.Get("http://127.0.0.1:" + s.ports[4] + "/?query=SELECT+1")
	if err != nil {
		t.Fatal(err)
	}
	if answer.Body.Close(); answer.StatusCode != http.StatusOK {
		t.Errorf("ClickHouse gave %s", answer.Status)
	}

	if output := s.run(t, "./up"); strings.Contains(output, "Starting") || !strings.Contains(output, s.ports[0]) {
		t.Errorf("a second up said %q", output)
	}
	moved := newStack(t)
	moved.dir = s.dir
	moved.wantFailure(t, "already up on other ports")

	s.run(t, "./down")
	s.wantAllClosed(t)
	if output := s.run(t, "./down"); output != "" {
		t.Errorf("a second down said %q", output)
	}
}

func TestBusyPort(t *testing.T) {
	s := newStack(t)
	s.downAtExit(t)
	other, err := net.Listen("tcp", "127.0.0.1:"+s.ports[2])
	if err != nil {
		t.Fatal(err)
	}
	s.wantFailure(t, "port "+s.ports[2]+", which redis needs, is in use by another program; stop that, or set LEVEE_REDIS_PORT")
	other.Close()
	s.wantAllClosed(t)
}

func TestDownSparesAProcessThatGotAnOldPid(t *testing.T) {
	s := newStack(t)
	bystander := exec.Command("cat")
	stdin, err := bystander.StdinPipe()
	if err == nil {
		err = bystander.Start()
	}
	if err == nil {
		err = os.WriteFile(filepath.Join(s.dir, "redis.pid"), fmt.Appendf(nil, "%d long-ago 6379\n", bystander.Process.Pid), 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
	s.run(t, "./down")
	stdin.Close()
	if err := bystander.Wait(); err != nil {
		t.Errorf("the other process ended with %v", err)
	}
}
