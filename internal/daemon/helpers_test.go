package daemon

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/schemas"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	scanner   = "203.0.113.7"
	bystander = "198.51.100.23"
)

// hangTime ends a wait that would never end. It is no measure of speed.
const hangTime = 30 * time.Second

type syncBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// rig is a daemon in this process, with a config file, a log to follow and a clock that stands still.
type rig struct {
	t       *testing.T
	dir     string
	clock   atomic.Int64
	logs    syncBuffer
	options Options
	// beforeRun may change a daemon that has been opened.
	beforeRun func(*Daemon)

	daemon *Daemon
	client *admin.Client
	stop   func() error
}

func newRig(t *testing.T, yaml string) *rig {
	r := &rig{t: t, dir: t.TempDir()}
	r.clock.Store(time.Date(2030, 3, 14, 12, 0, 0, 0, time.UTC).UnixNano())
	r.configure(yaml)
	r.write()
	// The key seeds the core, so with a fixed one every run decides alike.
	check(t, os.Mkdir(r.path("data"), 0o700))
	check(t, os.WriteFile(r.path("data", hashKeyFile), []byte("the-hash-key-of-the-tests\n"), 0o600))
	r.options = Options{Now: r.now, Log: slog.New(slog.NewTextHandler(&r.logs, nil)), Reload: func() (config.Config, error) {
		settings, err := config.Load(r.path("levee.yaml"))
		settings.DataDir, settings.Admin.Listen = r.path("data"), "127.0.0.1:0"
		settings.Sources.Tail = append(settings.Sources.Tail, config.TailSource{Path: r.path("access.log")})
		return settings, err
	}}
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(r.logs.String())
		}
	})
	return r
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r *rig) now() time.Time             { return time.Unix(0, r.clock.Load()).UTC() }
func (r *rig) advance(d time.Duration)    { r.clock.Add(int64(d)) }
func (r *rig) path(name ...string) string { return filepath.Join(r.dir, filepath.Join(name...)) }

func (r *rig) configure(yaml string) {
	check(r.t, os.WriteFile(r.path("levee.yaml"), []byte(yaml), 0o600))
}

func (r *rig) write(text ...string) {
	file, err := os.OpenFile(r.path("access.log"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	check(r.t, err)
	_, err = file.WriteString(strings.Join(text, ""))
	check(r.t, err)
	check(r.t, file.Close())
}

func (r *rig) open() (*Daemon, error) {
	options := r.options
	var err error
	options.Settings, err = options.Reload()
	check(r.t, err)
	return Open(options)
}

func (r *rig) start() *rig {
	r.t.Helper()
	d, err := r.open()
	check(r.t, err)
	if r.beforeRun != nil {
		r.beforeRun(d)
	}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- d.Run(ctx) }()
	stop := sync.OnceValue(func() error { cancel(); return <-ended })
	r.t.Cleanup(func() { _ = stop() })
	token, err := admin.ReadToken(r.path("data", admin.TokenFile))
	check(r.t, err)
	r.daemon, r.stop = d, stop
	r.client, err = admin.NewClient(d.AdminURL(), token)
	check(r.t, err)
	if d.onCore(ctx, func(*pipeline.Core) {}) != nil {
		r.t.Fatalf("did not start: %v", stop())
	}
	return r
}

// until waits for something that files, sockets or the daemon's own ticker bring about.
func (r *rig) until(what string, holds func() bool) {
	r.t.Helper()
	poll, deadline := time.NewTicker(5*time.Millisecond), time.After(hangTime)
	defer poll.Stop()
	for !holds() {
		select {
		case <-poll.C:
		case <-deadline:
			r.t.Fatalf("gave up waiting until %s; status: %+v", what, r.daemon.Status(context.Background()))
		}
	}
}

// untilWritten waits until the outcomes so far are on disk. The daemon's own flush gives up early, to answer a look-up.
func (r *rig) untilWritten() {
	r.t.Helper()
	ctx, cancel := context.WithTimeout(r.t.Context(), hangTime)
	defer cancel()
	check(r.t, await(ctx, r.daemon.journal.commit(actions.Outcome{})))
}

// tick has the core do its timed work now.
func (r *rig) tick() {
	check(r.t, r.daemon.onCore(r.t.Context(), func(*pipeline.Core) { r.daemon.tick() }))
}

// pause holds the core's goroutine until resume is called.
func (r *rig) pause() (resume func()) {
	release := make(chan struct{})
	r.daemon.requests <- func() { <-release }
	resume = sync.OnceFunc(func() { close(release) })
	r.t.Cleanup(resume)
	return resume
}

func (r *rig) status() admin.Status {
	status, err := r.client.Status(r.t.Context())
	check(r.t, err)
	return status
}

// feed appends lines, and waits until the core has had them.
func (r *rig) feed(lines []string) {
	r.t.Helper()
	before := r.status().Events
	r.write(lines...)
	r.untilEvents(before + uint64(len(lines)))
}

func (r *rig) untilEvents(count uint64) {
	r.t.Helper()
	r.until(fmt.Sprint(count, " events are counted"), func() bool { return r.status().Events >= count })
}

func (r *rig) decisions() []schemas.Decision {
	decisions, err := r.client.Decisions(r.t.Context())
	check(r.t, err)
	return decisions
}

func (r *rig) explain(subject string) admin.Explanation {
	r.t.Helper()
	explanation, err := r.client.Explain(r.t.Context(), subject)
	check(r.t, err)
	return explanation
}

// hardest is the hardest step in force on a subject.
func (r *rig) hardest(subject string) (action schemas.Action) {
	for _, d := range r.explain(subject).Decisions {
		action = max(action, d.Action)
	}
	return action
}

func (r *rig) order(verb admin.Verb, subject, length string) admin.Receipt {
	r.t.Helper()
	receipt, err := r.client.Order(r.t.Context(), verb, admin.Order{Subject: subject, For: length, Author: "on-call"})
	check(r.t, err)
	return receipt
}

// auditRows gives the rows about subjects.
func (r *rig) auditRows() []schemas.AuditRecord {
	r.untilWritten()
	records, err := r.daemon.folder.audit.Query(r.t.Context(), audit.Query{Limit: audit.MaxLimit})
	check(r.t, err)
	return slices.DeleteFunc(records, func(record schemas.AuditRecord) bool {
		return record.Kind == schemas.AuditPolicy || record.Kind == schemas.AuditOperation
	})
}

func (r *rig) get(path string) (status int, body string) {
	request, err := http.NewRequestWithContext(r.t.Context(), http.MethodGet, r.daemon.AdminURL()+path, nil)
	check(r.t, err)
	return r.send(request)
}

func (r *rig) send(request *http.Request) (status int, body string) {
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
	check(r.t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	check(r.t, err)
	return response.StatusCode, string(data)
}

func (r *rig) metric(series string) float64 {
	r.t.Helper()
	_, body := r.get("/metrics")
	_, rest, found := strings.Cut(body, "\n"+series+" ")
	if !found {
		r.t.Fatalf("no metric %s in:\n%s", series, body)
	}
	text, _, _ := strings.Cut(rest, "\n")
	value, err := strconv.ParseFloat(text, 64)
	check(r.t, err)
	return value
}

func (r *rig) warnings() string { return strings.Join(r.status().Warnings, "\n") }

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func wantStatus(t *testing.T, err error, status int, parts ...string) {
	t.Helper()
	if admin.StatusOf(err) != status {
		t.Fatalf("got %v with status %d, want status %d", err, admin.StatusOf(err), status)
	}
	wantText(t, err.Error(), parts...)
}

func line(addr string, at time.Time, request string, status int, agent string) string {
	return fmt.Sprintf("%s - - [%s] \"%s HTTP/1.1\" %d 512 \"-\" %q\n", addr, at.Format("02/Jan/2006:15:04:05 -0700"), request, status, agent)
}

// word gives a name of letters alone, which no route takes for an id.
func word(n int) string {
	return string([]byte{'a' + byte(n%26), 'o', 'a' + byte(n/26%26), 'a', 'a' + byte(n/676%26)})
}

const scanLines = 150

// scan is enough probing for a ban, all within one second.
func scan(addr string, at time.Time) []string { return scanAs(addr, at, "curl/8.5.0", 0) }

func scanAs(addr string, at time.Time, agent string, first int) (lines []string) {
	for i := range scanLines {
		lines = append(lines, line(addr, at, "GET /"+word(first+i)+".php", 404, agent))
	}
	return lines
}

// world gives a simulated site's lines for so many seconds up to the given time.
func world(end time.Time, seconds int, scenarios ...func(*sim.World)) (lines []string) {
	w := sim.New(1)
	w.Start = end.Add(-time.Duration(seconds) * time.Second)
	for _, scenario := range scenarios {
		scenario(w)
	}
	for _, hit := range w.Hits() {
		if !hit.Time.After(end) {
			lines = append(lines, strings.TrimSuffix(sim.Line(&hit.Event), "\n")+"\n")
		}
	}
	return lines
}
