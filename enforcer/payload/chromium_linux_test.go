package payload_test

import (
	"cmp"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/enforcer/payload"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/internal/testenv/netns"
)

// browse opens a site in a Chromium that has a network of its own, so that its multicasts reach nobody.
func browse(t *testing.T, site http.Handler, page string) {
	program, network := testenv.Need(t, "chromium"), testenv.Network(t).Server
	// A link-local address would appear a second later, and Chromium drops its requests when the network changes.
	succeed(t, network.IP("link set "+netns.ServerDevice+" addrgenmode none", "address flush dev "+netns.ServerDevice+" scope link"))
	profile := must(os.MkdirTemp("", "levee-chromium"))(t) //nolint:usetesting // TempDir fails a test if a last child of Chromium still writes.
	t.Cleanup(func() { _ = os.RemoveAll(profile) })
	succeed(t, os.Mkdir(profile+"/Default", 0o700))
	succeed(t, os.WriteFile(profile+"/Default/Preferences", []byte(`{"webrtc":{"local_ips_allowed_urls":["*addresses.test*"]}}`), 0o600))
	server := &httptest.Server{Config: &http.Server{Handler: site}}
	succeed(t, network.Do(func() (err error) {
		server.Listener, err = net.Listen("tcp", "127.0.0.1:0")
		return err
	}))
	server.Start()
	t.Cleanup(server.Close)
	browser := exec.Command(program, "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--no-first-run", "--no-proxy-server",
		"--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--user-data-dir="+profile, server.URL+page)
	browser.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	succeed(t, network.Do(browser.Start))
	t.Cleanup(func() { _, _ = syscall.Kill(-browser.Process.Pid, syscall.SIGKILL), browser.Wait() })
}

func TestChromiumPassesTheDefaultsAndTakesAMendedOffer(t *testing.T) {
	checkers := map[string]*payload.Checker{
		"defaults": checker(t, payload.Options{}),
		"strict": checker(t, payload.Options{
			SDP: payload.SDP{Codecs: []string{"PCMU", "VP8"}}, Candidates: payload.Candidates{Deny: []string{netns.ServerIPv6}},
		}),
	}
	var mu sync.Mutex
	passed, ended := map[string]string{}, make(chan string, 1)
	site := http.NewServeMux()
	site.Handle("GET /", http.FileServer(http.Dir("testdata")))
	site.HandleFunc("POST /{name}", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		name := r.PathValue("name")
		if name == "end" {
			ended <- string(body)
			return
		}
		verdict, instead := outcome(t, checkers[name], enforcer.Message{Data: body})
		if verdict != "pass" && name == "defaults" || strings.HasPrefix(verdict, "refuse") {
			t.Errorf("%s: %s: %s", name, verdict, body)
		}
		onward := cmp.Or(instead, string(body))
		if strings.HasPrefix(verdict, "drop") {
			onward = "null"
		}
		mu.Lock()
		defer mu.Unlock()
		passed[name] += onward
		_, _ = io.WriteString(w, onward)
	})
	browse(t, site, "/call.html")
	select {
	case how := <-ended:
		if how != "connected" {
			t.Fatal(how)
		}
	case <-time.After(time.Minute):
		t.Fatal("the calls never ended")
	}
	mu.Lock()
	defer mu.Unlock()
	for _, part := range []string{".local ", netns.ServerIPv4, netns.ServerIPv6, "a=simulcast:", "webrtc-datachannel", `"answer"`, `"candidate":null`, "opus", "VP9"} {
		if !strings.Contains(passed["defaults"], part) {
			t.Errorf("Chromium sent no %q, so that went untested", part)
		}
	}
	for _, part := range []string{netns.ServerIPv6, "opus", "VP9"} {
		if strings.Contains(passed["strict"], part) {
			t.Errorf("%q was not cut out", part)
		}
	}
}
