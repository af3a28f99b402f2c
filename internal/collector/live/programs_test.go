//go:build unix

package live

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/levee/levee/internal/testenv"
)

// startDaemon runs a program in the foreground until the test ends, and waits for a file that shows it is ready.
func startDaemon(t *testing.T, ready, program string, args ...string) *os.Process {
	t.Helper()
	var output bytes.Buffer
	command := exec.Command(testenv.Need(t, program), args...)
	command.Stdout, command.Stderr = &output, &output
	must(t, command.Start())
	t.Cleanup(func() {
		_ = command.Process.Signal(syscall.SIGTERM)
		if err := command.Wait(); t.Failed() {
			t.Logf("%s: %v\n%s", program, err, &output)
		}
	})
	eventually(t, program+" listens", func() bool { return exists(ready) })
	return command.Process
}

// shortTempDir keeps a Unix socket's path within its limit of about 100 bytes.
func shortTempDir(t *testing.T) string {
	dir, err := os.MkdirTemp("", "live") //nolint:usetesting // t.TempDir puts the test's name in the path.
	must(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return dir
}

// startNginx returns nginx's process id and a function that requests the paths /first to /last.
func startNginx(t *testing.T, accessLog string) (pid int, request func(first, last int)) {
	dir := shortTempDir(t)
	config, socket := filepath.Join(dir, "nginx.conf"), filepath.Join(dir, "http.sock")
	appendTo(t, config, fmt.Sprintf(`daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
  client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
  access_log %s combined;
  server { listen unix:%s; set_real_ip_from unix:; return 404; }
}`, accessLog, socket))
	process := startDaemon(t, filepath.Join(dir, "nginx.pid"), "nginx", "-p", dir, "-c", config, "-e", "stderr")
	client := http.Client{Transport: &http.Transport{DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}}
	t.Cleanup(client.CloseIdleConnections)
	return process.Pid, func(first, last int) {
		for n := first; n <= last; n++ {
			r, err := http.NewRequest(http.MethodHead, fmt.Sprint("http://localhost/", n), nil)
			must(t, err)
			r.Header.Set("X-Real-IP", "203.0.113.7")
			response, err := client.Do(r)
			must(t, err)
			must(t, response.Body.Close())
		}
	}
}

func logrotate(t *testing.T, log, directives string) *exec.Cmd {
	dir := t.TempDir()
	config := filepath.Join(dir, "logrotate.conf")
	appendTo(t, config, fmt.Sprintf("%s {\nrotate 20\n%s\n}\n", log, directives))
	command := exec.Command(testenv.Need(t, "logrotate"), "--force", "--state", filepath.Join(dir, "state"), config)
	command.Stderr = t.Output()
	return command
}

func TestReport14NginxRotatedUnderLoad(t *testing.T) {
	for _, pattern := range []string{"access.log", "access.log*"} {
		t.Run(pattern, func(t *testing.T) {
			s := newStepper(t, pattern)
			pid, request := startNginx(t, s.log)
			tail, err := NewTail(s.options)
			must(t, err)
			r := run(t, tail, 10_000)
			const round = 1000
			for n := 0; n < 4*round; n += round {
				request(n+1, n+100)
				rotation := logrotate(t, s.log, fmt.Sprintf("create\ncompress\ndelaycompress\npostrotate\nkill -USR1 %d\nendscript", pid))
				must(t, rotation.Start())
				request(n+101, n+round)
				must(t, rotation.Wait())
				got := numbers(r.take(t, round).Events)
				slices.Sort(got)
				wantSpan(t, got, n+1, n+round)
			}
			request(0, 0)
			wantSpan(t, numbers(r.take(t, 1).Events), 0, 0)
		})
	}
}

// Lines that are written while logrotate copies can be lost before any reader sees them, so nginx is idle then.
func TestReport14NginxAndCopytruncate(t *testing.T) {
	for _, directives := range []string{"copytruncate", "copytruncate\ncompress\ndelaycompress", "copytruncate\nextension .log"} {
		for _, pattern := range []string{"access.log", "access*"} {
			s := newStepper(t, pattern)
			_, request := startNginx(t, s.log)
			s.start()
			for n := 0; n < 300; n += 100 {
				request(n+1, n+20)
				eventually(t, "nginx has logged", func() bool {
					s.poll()
					return len(s.all.Events) >= n+20
				})
				request(n+21, n+50)
				awaitLogged(t, s.log, n+50)
				must(t, logrotate(t, s.log, directives).Run())
				request(n+51, n+100)
				awaitLogged(t, s.log, n+100)
				if n == 100 {
					s.start()
				}
				s.want(1, n+100)
			}
		}
	}
}

// awaitLogged is needed because nginx logs a request after it has answered.
func awaitLogged(t *testing.T, log string, n int) {
	eventually(t, "nginx has logged", func() bool {
		text, _ := os.ReadFile(log)
		return bytes.Contains(text, fmt.Appendf(nil, " /%d ", n))
	})
}

func TestSyslogFromNginx(t *testing.T) {
	source := newSyslog(t)
	r := run(t, source, 100)
	_, request := startNginx(t, "syslog:server="+source.Addr().String())
	request(1, 50)
	got := r.take(t, 50)
	wantSpan(t, numbers(got.Events), 1, 50)
	if event := got.Events[0]; event.Client.String() != "203.0.113.7" || event.Status != http.StatusNotFound {
		t.Errorf("got %+v", event)
	}
}

func TestSyslogFromRsyslog(t *testing.T) {
	for _, forwarding := range []string{
		`protocol="udp"`,
		`protocol="tcp"`,
		`protocol="tcp" TCP_Framing="octet-counted" template="RSYSLOG_SyslogProtocol23Format"`,
	} {
		t.Run(forwarding, func(t *testing.T) {
			source := newSyslog(t)
			r := run(t, source, 100)
			dir := shortTempDir(t)
			config, socket := filepath.Join(dir, "rsyslog.conf"), filepath.Join(dir, "log.sock")
			appendTo(t, config, fmt.Sprintf(`global(workDirectory=%q localHostname="web1" net.enableDNS="off")
module(load="imuxsock" SysSock.Use="off")
input(type="imuxsock" Socket=%q)
if $programname == "nginx" then action(type="omfwd" target="127.0.0.1" port="%d" %s)
`, dir, socket, source.Addr().(*net.TCPAddr).Port, forwarding))
			startDaemon(t, socket, "rsyslogd", "-n", "-f", config, "-i", "NONE")
			conn := dial(t, "unixgram", &net.UnixAddr{Name: socket}, "")
			for n := 1; n <= 50; n++ {
				_, err := fmt.Fprint(conn, "<190>Mar 14 09:26:53 nginx: ", line(n))
				must(t, err)
			}
			wantSpan(t, numbers(r.take(t, 50).Events), 1, 50)
		})
	}
}
