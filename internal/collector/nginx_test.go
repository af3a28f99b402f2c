package collector

import (
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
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
	server { listen %s; location / { return 204; } location /files/ { root .; error_log error.log; } }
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

// nginx writes a missing file's name to its error log decoded, line feeds and quotes included.
func TestRealNginxErrorLogFramesNobody(t *testing.T) {
	dir := t.TempDir()
	addr, stop := startNginx(t, dir)
	forged := "\n203.0.113.9" + combinedLine[10:] + "\n#Fields: date time c-ip\n"
	send(t, addr, "GET /files/"+url.PathEscape(forged)+" HTTP/1.0\r\n\r\n")
	stop()
	errorLog, err := os.ReadFile(filepath.Join(dir, "error.log"))
	if err != nil || !strings.Contains(string(errorLog), "\n203.0.113.9 ") {
		t.Fatalf("nginx did not write the client's line: %q, %v", errorLog, err)
	}

	for name, wrap := range map[string]func(stream, line string) string{
		"cri":      func(stream, line string) string { return "2026-03-14T09:26:56Z " + stream + " F " + line },
		"docker":   func(stream, line string) string { return `{"log":` + quote(line+"\n") + `,"stream":"` + stream + `"}` },
		"filebeat": func(stream, line string) string { return `{"message":` + quote(line) + `,"stream":"` + stream + `"}` },
	} {
		t.Run(name, func(t *testing.T) {
			p := newParser(t, Options{TrustIdentity: true})
			// Some gateways write their access log to stderr.
			events, _ := p.Parse(wrap("stderr", combinedLine), nil)
			for line := range strings.SplitSeq(string(errorLog), "\n") {
				events, _ = p.Parse(wrap("stderr", line), events)
			}
			events, _ = p.Parse(wrap("stdout", "2026-03-14 09:26:53 203.0.113.9"), events)
			events, _ = p.Parse(wrap("stdout", combinedLine), events)
			if len(events) != 3 {
				t.Fatalf("got %d events, want two real ones around the forged one", len(events))
			}
			for i, e := range events {
				if isForged := i == 1; e.ClientUnverified != isForged || e.Authenticated == isForged {
					t.Errorf("event %d, authenticated %t: %s", i, e.Authenticated, toJSON(e))
				}
			}
		})
	}

	t.Run("bare", func(t *testing.T) {
		p := newParser(t, Options{})
		var events []schemas.Event
		for line := range strings.Lines(string(errorLog) + strings.Repeat(combinedLine+"\n", 100)) {
			events, _ = p.Parse(line, events)
		}
		if len(events) != 101 || !events[0].ClientUnverified || events[100].ClientUnverified {
			t.Errorf("of %d events, the forged one should be unverified and the last not", len(events))
		}
	})
}

func TestOtherErrorsCastNoDoubt(t *testing.T) {
	const head, tail = "2026/03/14 09:26:53 [error] 7#7: ", `, client: 192.0.2.10, server: , request: "GET / HTTP/1.1"`
	for _, line := range []string{
		head + `*1 limiting requests, excess: 5.000 by zone "one"` + tail,
		head + "*1 upstream timed out (110: Connection timed out)" + tail,
		head + `using the "epoll" event method`,
		"<187>Mar 14 09:26:53 gw1 nginx: " + head + `*1 open() "/srv/a" failed` + tail,
	} {
		p := newParser(t, Options{})
		_, cause := p.Parse(line, nil)
		before, _, _ := strings.Cut(line, head)
		if events, _ := p.Parse(before+combinedLine, nil); !errors.Is(cause, ErrUnknownFormat) || len(events) != 1 || events[0].ClientUnverified {
			t.Errorf("after %q (%v): %+v", line, cause, events)
		}
	}
}
