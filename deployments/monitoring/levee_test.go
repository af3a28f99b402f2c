package monitoring

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/daemon"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

const allowedScanner = "203.0.113.7"

// levee is a real one, with a log, a gate, Redis and a webhook.
type levee struct {
	*admin.Client
	t        *testing.T
	url, log string
}

func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func startLevee(t *testing.T) *levee {
	dir, inbox := t.TempDir(), testenv.StartInbox(t)
	redis, prefix := testenv.Redis(t)
	check(t, os.WriteFile(filepath.Join(dir, "url"), []byte(inbox.URL), 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "key"), []byte("the hash key of the tests"), 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "access.log"), nil, 0o600))
	check(t, os.WriteFile(filepath.Join(dir, "list.txt"), []byte("2001:db8:bad::/48\n"), 0o600))
	settings, err := config.Parse(filepath.Join(dir, "levee.yaml"), fmt.Appendf(nil, `
data_dir: data
enforce: ban
allow: [%s]
sources: {tail: [{path: access.log}]}
gate:
  listen: "127.0.0.1:0"
  upstream: %q
  loopback: spare
  breakers: [{name: checkout, routes: [/checkout]}]
  feeds: [{name: list, file: list.txt}]
redis: {url: %q, prefix: %q}
audit: {hash_key: {file: key}}
admin: {listen: "127.0.0.1:0", token: {file: key}}
notify: {webhooks: [{name: chat, url: {file: url}}]}`, allowedScanner, inbox.URL, redis, prefix))
	check(t, err)
	d, err := daemon.Open(daemon.Options{Settings: settings, Log: slog.New(slog.DiscardHandler), Now: time.Now})
	check(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	go func() { stopped <- d.Run(ctx) }()
	t.Cleanup(func() { cancel(); check(t, <-stopped) })
	l := &levee{t: t, url: d.AdminURL(), log: filepath.Join(dir, "access.log")}
	l.Client, err = admin.NewClient(l.url, settings.Admin.Token.Reveal())
	check(t, err)
	until(t, "levee is ready", func() bool { return l.status().Ready })
	return l
}

func (l *levee) status() admin.Status {
	status, err := l.Status(l.t.Context())
	check(l.t, err)
	return status
}

// haveABadNight brings attacks, a guard's refusal, a pardon, a confirmation and requests to the gate.
func (l *levee) haveABadNight() {
	t, now, w := l.t, time.Now(), sim.New(1)
	w.Start = now.Add(-(sim.Onset + 100) * time.Second)
	for _, scenario := range []func(*sim.World){sim.Readers, sim.Botnet, sim.Flood, sim.Scanner} {
		scenario(w)
	}
	for range 50 {
		w.Bot().From(allowedScanner).As("curl/8.5.0").Send(sim.Onset, sim.Request{Target: "/" + w.Word() + ".php", Status: http.StatusNotFound})
	}
	var lines []string
	for _, hit := range w.Hits() {
		if hit.Time.Before(now) {
			lines = append(lines, strings.TrimSuffix(sim.Line(&hit.Event), "\n")+"\n")
		}
	}
	check(t, os.WriteFile(l.log, []byte(strings.Join(lines, "")), 0o600))
	until(t, "the log is read", func() bool { return l.status().Events >= uint64(len(lines)) })

	decisions, err := l.Decisions(t.Context())
	check(t, err)
	verbs := []admin.Verb{admin.Unban, admin.Confirm}
	for _, d := range decisions {
		if d.Rule == "campaign.member" && d.Action == schemas.Challenge && len(verbs) > 0 {
			_, err := l.Order(t.Context(), verbs[0], admin.Order{Subject: d.Subject.String(), Author: "on-call"})
			check(t, err)
			verbs = verbs[1:]
		}
	}
	// One request in 64 is timed.
	gate := "http://" + l.status().Gate.Listen
	for i := range 1200 {
		get(t, fmt.Sprint(gate, "/?", i))
	}
}

func get(t *testing.T, url string) string {
	response, err := http.Get(url)
	check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check(t, err)
	return string(body)
}
