package testenv

import (
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
)

// ReservePorts gives TCP ports that stay free while a server starts slowly, or is stopped. They lie below those that
// the system hands out, and a UDP socket on each keeps other tests' calls from choosing it.
func ReservePorts(tb testing.TB, n int) (ports []string) {
	tb.Helper()
	for tries := 0; len(ports) < n; tries++ {
		port := strconv.Itoa(20000 + rand.IntN(9000))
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

// script gives the path of one of the scripts in deployments/local.
func script(name string) string {
	return filepath.Join(Checkout(), "deployments", "local", name)
}

// needFetched skips the test unless the script's server can run.
func needFetched(tb testing.TB, name string) {
	tb.Helper()
	if output, err := exec.Command(script(name), "check").CombinedOutput(); err != nil {
		Skip(tb, fmt.Sprintf("%s is not available: %v: %s", name, err, output))
	}
}

// NeedServers skips a test that starts Kafka, Redis and ClickHouse in its own way, unless all can run.
func NeedServers(tb testing.TB) {
	tb.Helper()
	needFetched(tb, "kafka")
	needFetched(tb, "clickhouse")
	StartRedis(tb).Stop()
}

// process is a server that can be killed and launched again.
type process struct {
	// dir holds its log.
	dir      string
	cmd      *exec.Cmd
	ended    chan struct{}
	lifeline *os.File
}

// launch runs a script's serve command.
func (p *process) launch(name string, args ...string) error {
	return p.run(append([]string{script(name), "serve"}, args...)...)
}

func (p *process) run(command ...string) error {
	log, err := os.Create(filepath.Join(p.dir, "log"))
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
	cmd := exec.Command("bash", append([]string{"-c", watch, "bash"}, command...)...)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, log, []*os.File{watched}
	if err := cmd.Start(); err != nil {
		lifeline.Close()
		return err
	}
	ended := make(chan struct{})
	p.cmd, p.ended, p.lifeline = cmd, ended, lifeline
	go func() { _ = cmd.Wait(); close(ended) }()
	return nil
}

// Stop kills a private server as kill -9 does.
func (p *process) Stop() {
	if p.lifeline == nil {
		return
	}
	fmt.Fprintln(p.lifeline) // A line dismisses the watcher.
	p.lifeline.Close()
	_ = p.cmd.Process.Kill() // It may have ended by itself.
	<-p.ended
	p.lifeline = nil
}

// signal goes through the shell, because not every system's syscall package has STOP and CONT.
func (p *process) signal(tb testing.TB, name string) {
	if output, err := exec.Command("bash", "-c", fmt.Sprintf("kill -%s %d", name, p.cmd.Process.Pid)).CombinedOutput(); err != nil {
		tb.Fatalf("send %s to the server: %v: %s", name, err, output)
	}
}

// output is what the latest launch has written.
func (p *process) output() string {
	text, _ := os.ReadFile(filepath.Join(p.dir, "log")) // There is none before the first.
	return string(text)
}
