package collector

import (
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/levee/levee/internal/testenv"
)

const (
	customDirective = `log_format custom '$remote_user|$remote_addr:$remote_port|$msec|$host|"$request"|$status|'
		'$body_bytes_sent|$request_time|$upstream_status|"$http_user_agent"|"$levee_tenant"';`
	jsonDirective = `log_format json escape=json '{"time_iso8601":"$time_iso8601","remote_addr":"$remote_addr",'
		'"remote_user":"$remote_user","request":"$request","status":$status,"upstream_status":$upstream_status,'
		'"http_user_agent":"$http_user_agent","message":"$http_user_agent","levee_tenant":"$levee_tenant"}';`
	nginxConfig = `daemon off; master_process off; pid nginx.pid; error_log stderr;
events {}
http {
	client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
	map $http_x_tenant $levee_tenant { default $http_x_tenant; }
	%s
	%s
	access_log combined.log combined;
	access_log custom.log custom;
	access_log json.log json;
	server { listen %s; return 204; }
}`
)

// startNginx returns its address, and a function that stops it.
func startNginx(t *testing.T, dir string) (string, func()) {
	nginx := testenv.Need(t, "nginx")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	addr := listener.Addr().String()
	listener.Close()
	config := writeFile(t, filepath.Join(dir, "nginx.conf"), fmt.Appendf(nil, nginxConfig, customDirective, jsonDirective, addr))

	cmd := exec.CommandContext(t.Context(), nginx, "-p", dir, "-c", config, "-e", "stderr")
	cmd.Stderr = t.Output()
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	stop := func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		_ = cmd.Wait()
	}
	t.Cleanup(stop)

	// nginx writes its pid file once it listens.
	poll, deadline := time.Tick(5*time.Millisecond), time.After(30*time.Second)
	for {
		select {
		case <-poll:
			if _, err := os.Stat(filepath.Join(dir, "nginx.pid")); err == nil {
				return addr, stop
			}
		case <-deadline:
			t.Fatal("nginx did not start")
		}
	}
}

func send(t *testing.T, addr, request string) {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
	if _, err := io.WriteString(conn, request); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadAll(conn); err != nil {
		t.Fatal(err)
	}
}

func TestRealNginx(t *testing.T) {
	fake := "203.0.113.9" + combinedLine[10:]
	cases := []struct{ request, user, agent, want string }{
		{"GET /a?b=1 HTTP/1.1", "jo", "curl", `{"method":"GET","path":"/a","query":"b=1","status":204}`},
		{"POST https://example.com/login HTTP/1.1", "", `a "b" \ é` + "\t\\", `{"method":"POST","path":"/login"}`},
		{`GET /"q"\x22/%20?"_200_1 HTTP/1.1`, `203.0.113.9 - - [x] "y`, fake, `{"path":"/\"q\"\\x22/%20"}`},
		{"GET / HTTP/1.1", "x|h|203.0.113.9", `","remote_addr":"203.0.113.9`, `{"status":204}`},
		{"GET / HTTP/1.1", "x\n203.0.113.9 - -", `{"log":` + quote(fake) + `}`, `{"status":204}`},
		{"GET /" + strings.Repeat("a", 7000) + " HTTP/1.1", strings.Repeat("| [", 1000), strings.Repeat("\x1b", 7000), `{"status":204}`},
		{request: "\x16\x03\x01\x02\x00\x01\xff", want: `{"method":"","path":"","status":400}`},
		{request: "GET /old", want: `{"method":"GET","path":"/old"}`},
	}
	dir := t.TempDir()
	addr, stop := startNginx(t, dir)
	for _, c := range cases {
		request := c.request + "\r\n"
		if c.agent != "" {
			request += "Host: 203.0.113.9\r\nConnection: close\r\nX-Tenant: acme\r\nX-Forwarded-For: 203.0.113.9\r\nUser-Agent: " + c.agent +
				"\r\nAuthorization: Basic " + base64.StdEncoding.EncodeToString([]byte(c.user+":secret")) + "\r\n\r\n"
		}
		send(t, addr, request)
	}
	stop()

	for _, log := range []struct{ name, format string }{
		{"combined", ""}, {"combined", combinedFormat}, {"custom", customDirective}, {"json", ""}, {"json", jsonDirective},
	} {
		t.Run(fmt.Sprint(log.name, " with log_format ", log.format != ""), func(t *testing.T) {
			got, summary, err := readAll(t, Options{LogFormat: log.format}, filepath.Join(dir, log.name+".log"))
			if err != nil || len(got.Events) != len(cases) {
				t.Fatalf("%d events, %+v, %v", len(got.Events), summary, err)
			}
			for i, e := range got.Events {
				c := cases[i]
				checkKeys(t, e, c.want)
				if e.Client.String() != "127.0.0.1" || e.User != c.user || e.Agent != c.agent || time.Since(e.Time).Abs() > time.Hour ||
					log.name != "combined" && c.agent != "" && e.Tenant != "acme" {
					t.Errorf("request %d gave %.400s", i, toJSON(e))
				}
			}
		})
	}
}
