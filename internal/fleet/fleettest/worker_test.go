//go:build linux

package fleettest

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

const token = "the-admin-token-of-the-tests"

// worker is one levee process, with a data folder that began empty.
type worker struct {
	f        *fleet
	dir, url string
	program  string
	client   *admin.Client
	process  *exec.Cmd
	ended    chan struct{}
	// ending says that the test expects the process to end.
	ending bool
}

// launch adds a worker, and does not wait for it.
func (f *fleet) launch(args ...string) *worker {
	f.Helper()
	listen := "127.0.0.1:" + testenv.ReservePorts(f, 1)[0]
	w := &worker{f: f, dir: f.TempDir(), program: cmp.Or(f.program, levee), url: "http://" + listen, ended: make(chan struct{})}
	f.check(os.WriteFile(filepath.Join(w.dir, "levee.yaml"), fmt.Appendf(nil, `
kafka: {topic: %s, %s}
fleet: {group: %s, partitions: %d, failover: %s}
redis: {url: %q}
audit: {hash_key: {env: HASH_KEY}, retired_hash_keys: [%s]}
admin: {listen: %q, token: {env: TOKEN}}
%s
`, f.logs.topic, f.connection, f.group, f.shares, f.failover, f.redis.URL(), f.retiredKeys, listen, f.settings), 0o600))
	return w.run(args...)
}

// run starts the process, in the worker's folder.
func (w *worker) run(args ...string) *worker {
	f := w.f
	stderr, err := os.Create(filepath.Join(w.dir, "stderr"))
	f.check(err)
	defer stderr.Close()
	w.client, err = admin.NewClient(w.url, token)
	f.check(err)
	w.process = w.command(append([]string{"run", "--config", "levee.yaml"}, args...)...)
	w.process.Stderr = stderr
	f.check(w.process.Start())
	go func() { _ = w.process.Wait(); close(w.ended) }()
	f.workers = append(f.workers, w)
	number := len(f.workers)
	f.Cleanup(func() {
		if w.kill(); f.Failed() {
			f.Logf("the log of worker %d:\n%s", number, regexp.MustCompile(` why=.*`).ReplaceAllString(w.log(), ""))
		}
	})
	return w
}

func (w *worker) command(args ...string) *exec.Cmd {
	cmd := exec.Command(w.program, args...)
	cmd.Dir, cmd.Env = w.dir, []string{"HASH_KEY=" + w.f.key, "TOKEN=" + token, "KAFKA_PASSWORD=" + password}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// levee runs an operator's command in the worker's folder.
func (w *worker) levee(args ...string) string {
	w.f.Helper()
	output, err := w.command(args...).CombinedOutput()
	if err != nil {
		w.f.Fatalf("levee %s: %v\n%s", strings.Join(args, " "), err, output)
	}
	return string(output)
}

func (w *worker) log() string {
	text, err := os.ReadFile(filepath.Join(w.dir, "stderr"))
	w.f.check(err)
	return string(text)
}

func (w *worker) isRunning() bool {
	select {
	case <-w.ended:
		return false
	default:
		return true
	}
}

func (w *worker) kill() {
	w.ending = true
	_ = w.process.Process.Kill() // It may have ended by itself.
	<-w.ended
}

func (w *worker) stop() {
	w.f.Helper()
	w.f.check(w.process.Process.Signal(syscall.SIGTERM))
	w.exits(0)
}

// exits waits for the end, and gives the worker's log.
func (w *worker) exits(want int) string {
	w.f.Helper()
	w.ending = true
	w.f.until("the worker exits", func() bool { return !w.isRunning() })
	if got := w.process.ProcessState.ExitCode(); got != want {
		w.f.Fatalf("the worker's exit status is %d, want %d", got, want)
	}
	return w.log()
}

// ask repeats a question until it is answered, as it may not be during a start or a rebalance.
func (w *worker) ask(what string, question func() error) {
	w.f.Helper()
	w.f.until("the worker gives "+what, func() bool {
		if !w.ending && !w.isRunning() {
			w.f.Fatalf("a worker has ended: %v", w.process.ProcessState)
		}
		return question() == nil
	})
}

func (w *worker) status() *admin.Status {
	w.f.Helper()
	var status admin.Status
	w.ask("its status", func() (err error) { status, err = w.client.Status(w.f.Context()); return err })
	return &status
}

// own is the work that this worker has.
func (w *worker) own() admin.Worker { return w.status().Fleet.Workers[0] }

func (w *worker) decisions() (decisions []schemas.Decision) {
	w.f.Helper()
	w.ask("the decisions", func() (err error) { decisions, err = w.client.Decisions(w.f.Context()); return err })
	return decisions
}

// requests is how many the subject's share has counted.
func (w *worker) requests(subject string) (requests int) {
	w.f.Helper()
	var explanation admin.Explanation
	w.ask("an explanation", func() (err error) { explanation, err = w.client.Explain(w.f.Context(), subject); return err })
	for _, activity := range explanation.Activity {
		requests += int(activity.Requests)
	}
	return requests
}

func (w *worker) awaitRequests(subject string, want int) {
	w.f.Helper()
	var got int
	if poll(func() bool { got = w.requests(subject); return got >= want }); got != want {
		w.f.Fatalf("%d requests of %s have counted, want %d", got, subject, want)
	}
}

func (w *worker) wantNoDecision(subjects ...string) {
	w.f.Helper()
	decisions := w.decisions()
	for _, subject := range subjects {
		for _, d := range on(subject, decisions) {
			w.f.Errorf("%s has a %s: %s", subject, d.Action, d.Summary)
		}
	}
}

func (w *worker) get(path string) (status int, body string) {
	w.f.Helper()
	w.ask(path, func() error {
		response, err := http.Get(w.url + path)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		status, body = response.StatusCode, string(text)
		return err
	})
	return status, body
}

func (w *worker) isReady() bool {
	w.f.Helper()
	status, _ := w.get("/readyz")
	return status == http.StatusOK
}

func (w *worker) awaitReady() {
	w.f.Helper()
	w.f.until("the worker is ready", w.isReady)
}

// metric sums a metric over its labels.
func (w *worker) metric(name string) (sum float64) {
	w.f.Helper()
	_, page := w.get("/metrics")
	for _, match := range regexp.MustCompile(`(?m)^`+name+`(?:\{.*\})? (\S+)$`).FindAllStringSubmatch(page, -1) {
		value, err := strconv.ParseFloat(match[1], 64)
		w.f.check(err)
		sum += value
	}
	return sum
}
