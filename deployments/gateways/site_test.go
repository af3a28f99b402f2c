//go:build linux

// Package gateways tests the shipped configurations. It needs Linux, where all of 127.0.0.0/8 can send.
package gateways

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

const (
	host = "shop.test"
	// balancer is the one trusted proxy.
	balancer = "127.0.0.200"
	quota    = 3
)

// site is an application behind a gateway, with a copy of the shipped files in dir.
type site struct {
	dir, port         string
	addr, hooks, spoe string
	secure            bool
	gate              *enforcer.Gate
	stopGate          func()
	hookConnections   atomic.Int32
	clients           atomic.Uint32
	// cookies are the last that the application saw.
	cookies atomic.Pointer[string]

	mu sync.Mutex
	// served counts by Test-Id what reached the application, and sent is what the log must show.
	served map[string]int
	sent   []logged
	events []schemas.Event
}

func newSite(t *testing.T) *site {
	ports := testenv.ReservePorts(t, 4)
	s := &site{
		dir: t.TempDir(), port: ports[0], served: map[string]int{},
		addr: "127.0.0.1:" + ports[0], hooks: "127.0.0.1:" + ports[1], spoe: "127.0.0.1:" + ports[2],
	}
	app := httptest.NewServer(s)
	t.Cleanup(app.Close)
	_, appPort, _ := net.SplitHostPort(app.Listener.Addr().String())
	places := strings.NewReplacer(
		"9752", ports[1], "9753", ports[2], "9754", ports[3], "3000", appPort,
		"listen 80;", "listen "+s.addr+";", "bind :80", "bind "+s.addr, `":80"`, s.addr, "\n:80 {", "\n:"+s.port+" {",
		"0.0.0.0, port_value: 80", "127.0.0.1, port_value: "+s.port,
		"/etc/levee/", s.dir+"/", "/etc/", s.dir+"/", "/dev/log", s.path("syslog"),
	)
	logs := regexp.MustCompile(`/var/log/\w+/`)
	check(t, fs.WalkDir(os.DirFS("."), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && filepath.Ext(name) != ".go" {
			s.write(t, name, logs.ReplaceAllLiteralString(places.Replace(read(t, name)), s.dir+"/"))
		}
		return err
	}))
	s.write(t, "levee.log", "")
	return s
}

// ServeHTTP is the application. It answers with what it was sent, and with any status that Test-Status asks for.
func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	s.served[r.Header.Get("Test-Id")]++
	s.mu.Unlock()
	if cookies := r.Header.Get("Cookie"); cookies != "" {
		s.cookies.Store(&cookies)
	}
	body, _ := io.ReadAll(r.Body)
	for name, values := range r.Header {
		if strings.EqualFold(strings.ReplaceAll(name, "_", "-"), "X-Traffic-Class") {
			w.Header()["Seen-Class"] = append(w.Header()["Seen-Class"], values...)
		}
	}
	w.Header().Set("Content-Type", "text/plain")
	if status, err := strconv.Atoi(r.Header.Get("Test-Status")); err == nil {
		w.Header().Set("WWW-Authenticate", `Basic realm="app"`)
		w.WriteHeader(status)
	}
	fmt.Fprintf(w, "app: %s %s %s", r.Method, r.RequestURI, echo(string(body)))
}

// echo stands for a long body by its hash. Traefik, with or without levee, cuts off about one in a hundred
// long answers to a POST, by a race in Go's reverse proxy.
func echo(body string) string {
	if len(body) > 1<<10 {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(body)))
	}
	return body
}

// startGate runs a gate in this process, since only there can a test impose any decision.
func (s *site) startGate(t *testing.T) {
	var err error
	s.gate, err = enforcer.New(enforcer.Options{
		Secret: []byte("a secret of thirty-two bytes...."), MaxKeys: 1 << 12, Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
		Policy: enforcer.Policy{
			Enforce: schemas.Ban, Contact: "help@example.com", Challenge: enforcer.Challenge{Work: 2000, Allowance: 2},
			// Decisions and the quota are for this site, so they only hold if the gateway names the host.
			Sites:          []enforcer.Site{{Name: "shop", Hosts: []string{host, "*." + host}}},
			TrustedProxies: []netip.Prefix{netip.MustParsePrefix(balancer + "/32")},
			Quotas: []enforcer.Quota{
				{Name: "api", Sites: []string{"shop"}, Routes: []string{"/api/**"}, Limit: quota, Per: time.Hour},
				{Name: "login", Sites: []string{"shop"}, Routes: []string{"/login"}, Methods: []string{"POST"}, Limit: 1, Per: time.Hour},
			},
		},
		Events: func(_ context.Context, batch []schemas.Event) error {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.events = append(s.events, batch...)
			return nil
		},
	})
	check(t, err)
	gateways := backstage.Gateways{Logged: true}
	hooks, err := backstage.Of(s.gate).Hooks(gateways)
	check(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	var servers sync.WaitGroup
	forHooks, forSPOE := counting{listen(t, s.hooks), &s.hookConnections}, counting{listen(t, s.spoe), &s.hookConnections}
	servers.Go(func() { _ = s.gate.Serve(ctx, forHooks, hooks, enforcer.Server{}) })
	servers.Go(func() { _ = backstage.Of(s.gate).ServeSPOE(ctx, forSPOE, gateways) })
	s.stopGate = sync.OnceFunc(func() {
		cancel()
		servers.Wait()
		s.gate.Close()
	})
	t.Cleanup(s.stopGate)
}

type counting struct {
	net.Listener
	accepted *atomic.Int32
}

func (l counting) Accept() (net.Conn, error) {
	defer l.accepted.Add(1)
	return l.Listener.Accept()
}

// impose puts a decision on an address, and returns the address.
func (s *site) impose(t *testing.T, action schemas.Action, addr string) string {
	subject, err := schemas.ParseSubject(addr)
	check(t, err)
	now := time.Now()
	s.gate.Put(&schemas.Decision{ID: "c0ffee" + addr, Site: "shop", Subject: subject, Action: action, Start: now, Expires: now.Add(time.Hour)})
	return addr
}

// launch runs a program until the test ends, and shows its output if the test fails.
func (s *site) launch(t *testing.T, program string, args ...string) *os.Process {
	var output bytes.Buffer
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = s.dir, &output, &output
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill() // The test may have ended it.
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("%s said:\n%.6000s", filepath.Base(program), &output)
		}
	})
	return cmd.Process
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) write(t *testing.T, name, text string) {
	check(t, os.MkdirAll(filepath.Dir(s.path(name)), 0o700))
	check(t, os.WriteFile(s.path(name), []byte(text), 0o600))
}

// edit changes the copy of a shipped file.
func (s *site) edit(t *testing.T, name, from, to string) {
	text := read(t, s.path(name))
	if strings.Count(text, from) != 1 {
		t.Fatalf("%s does not have %q just once", name, from)
	}
	s.write(t, name, strings.Replace(text, from, to, 1))
}

func read(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	check(t, err)
	return string(data)
}

func listen(t *testing.T, addr string) net.Listener {
	listener, err := net.Listen("tcp", addr)
	check(t, err)
	return listener
}

func check(t *testing.T, err error) {
	if t.Helper(); err != nil {
		t.Fatal(err)
	}
}

func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
