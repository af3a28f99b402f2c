package testenv

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

// ClickHouseServer is a real server that a test may stop and start.
type ClickHouseServer struct {
	// URL is for the native protocol, and HTTPURL for the other one.
	URL, HTTPURL string

	tb       testing.TB
	dir      string
	ports    [2]string
	process  *os.Process
	ended    chan struct{}
	lifeline *os.File
}

// ClickHouse gives the URL in LEVEE_TEST_CLICKHOUSE, which must name no database, or else that of a private server.
// It also gives a name for the test's database.
func ClickHouse(tb testing.TB) (url, database string) {
	tb.Helper()
	if url = os.Getenv("LEVEE_TEST_CLICKHOUSE"); url == "" {
		url = PrivateClickHouse(tb).URL
	}
	return url, "levee_test_" + strings.ToLower(rand.Text())
}

func clickHouseScript() string {
	_, source, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(source), "..", "..", "deployments", "local", "clickhouse")
}

// PrivateClickHouse starts a server for one test, which takes less than a second.
func PrivateClickHouse(tb testing.TB) *ClickHouseServer {
	tb.Helper()
	if output, err := exec.Command(clickHouseScript(), "check").CombinedOutput(); err != nil {
		Skip(tb, fmt.Sprintf("ClickHouse is not available: %v: %s", err, strings.TrimSpace(string(output))))
	}
	s := &ClickHouseServer{tb: tb, dir: tb.TempDir()}
	tb.Cleanup(func() {
		s.Stop()
		if output, _ := os.ReadFile(filepath.Join(s.dir, "log")); tb.Failed() && len(output) > 0 {
			tb.Logf("ClickHouse's log:\n%s", output)
		}
	})
	// Another process can take a port between the look and the start.
	var err error
	for range 3 {
		if err = s.choosePorts(); err == nil {
			err = s.launch()
		}
		if err == nil {
			return s
		}
	}
	tb.Fatal(err)
	return nil
}

func (s *ClickHouseServer) choosePorts() error {
	for i := range s.ports {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		defer listener.Close()
		_, s.ports[i], _ = net.SplitHostPort(listener.Addr().String())
	}
	s.URL, s.HTTPURL = "clickhouse://127.0.0.1:"+s.ports[0], "http://127.0.0.1:"+s.ports[1]
	return nil
}

// Start brings a stopped server back, with its data and ports.
func (s *ClickHouseServer) Start() {
	s.tb.Helper()
	err := s.launch()
	// A client's socket may have been given one of the ports meanwhile.
	for tries := 0; err != nil && tries < 20; tries++ {
		<-time.After(time.Second)
		err = s.launch()
	}
	if err != nil {
		s.tb.Fatal(err)
	}
}

func (s *ClickHouseServer) launch() error {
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
	// The pipe closes however the test binary ends, and then the watcher kills the server.
	const watch = `(read -r -u 3 || kill -9 $$) & exec "$@" 3<&-`
	cmd := exec.Command("bash", "-c", watch, "bash", clickHouseScript(), "serve", filepath.Join(s.dir, "data"), s.ports[0], s.ports[1])
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, log, []*os.File{watched}
	if err := cmd.Start(); err != nil {
		lifeline.Close()
		return err
	}
	ended := make(chan struct{})
	s.process, s.ended, s.lifeline = cmd.Process, ended, lifeline
	go func() { _ = cmd.Wait(); close(ended) }()
	if err := s.awaitPorts(); err != nil {
		s.Stop()
		output, _ := os.ReadFile(log.Name())
		return fmt.Errorf("ClickHouse did not start: %w\n%s", err, output)
	}
	return nil
}

func (s *ClickHouseServer) awaitPorts() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	for waiting := s.ports[:]; len(waiting) > 0; {
		if conn, err := new(net.Dialer).DialContext(ctx, "tcp", "127.0.0.1:"+waiting[0]); err == nil {
			conn.Close()
			waiting = waiting[1:]
			continue
		}
		select {
		case <-s.ended:
			return os.ErrProcessDone
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(20 * time.Millisecond):
		}
	}
	return nil
}

// Stop kills the server as kill -9 does.
func (s *ClickHouseServer) Stop() {
	if s.process == nil {
		return
	}
	fmt.Fprintln(s.lifeline) // A line dismisses the watcher.
	s.lifeline.Close()
	_ = s.process.Kill() // It may have ended by itself.
	<-s.ended
	s.process = nil
}

// Query gives a statement's answer as tab-separated text.
func (s *ClickHouseServer) Query(statement string) string {
	s.tb.Helper()
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Post(s.HTTPURL, "text/plain", strings.NewReader(statement))
	if err != nil {
		s.tb.Fatal(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		s.tb.Fatalf("%s: %v %s", statement, err, answer)
	}
	return strings.TrimSuffix(string(answer), "\n")
}

// Hang freezes the server, so that it takes connections and answers nothing, until resume is called.
func (s *ClickHouseServer) Hang() (resume func()) {
	signal := func(name string) {
		if output, err := exec.Command("bash", "-c", fmt.Sprintf("kill -%s %d", name, s.process.Pid)).CombinedOutput(); err != nil {
			s.tb.Fatalf("signal ClickHouse: %v: %s", err, output)
		}
	}
	signal("STOP")
	return func() { signal("CONT") }
}
