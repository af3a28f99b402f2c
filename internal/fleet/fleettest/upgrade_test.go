//go:build linux && upgrade

package fleettest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/levee/levee/internal/compat/fixture"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

// buildNext gives the next release, and the one beyond it.
var buildNext = sync.OnceValues(func() ([2]string, error) {
	dir, replaced := filepath.Dir(levee), map[string]string{}
	sources, err := nextSources()
	for path, source := range sources {
		replaced[path] = filepath.Join(dir, fmt.Sprint(len(replaced), ".go"))
		err = errors.Join(err, os.WriteFile(replaced[path], []byte(source), 0o600))
	}
	programs, overlay := [2]string{levee + "-next", levee + "-beyond"}, filepath.Join(dir, "overlay.json")
	text, encodeErr := json.Marshal(map[string]any{"Replace": replaced})
	if err := errors.Join(err, encodeErr, os.WriteFile(overlay, text, 0o600)); err != nil {
		return programs, err
	}
	build := exec.Command("go", "build", "-overlay", overlay, "-o", programs[0], filepath.Join(testenv.Checkout(), "cmd", "levee"))
	if output, err := build.CombinedOutput(); err != nil {
		return programs, fmt.Errorf("build the next release: %w\n%s", err, output)
	}
	return programs, os.Link(programs[0], programs[1])
})

// releases gives this one and a stand-in for the next, or the one in LEVEE_PREVIOUS and this one. Then there is none beyond.
func releases(f *fleet) (older, newer, beyond string) {
	if previous := os.Getenv("LEVEE_PREVIOUS"); previous != "" {
		return previous, levee, ""
	}
	programs, err := buildNext()
	f.check(err)
	return levee, programs[0], programs[1]
}

// replace stops a worker, and starts another release on its data folder.
func (w *worker) replace(program string) *worker {
	w.f.Helper()
	if w.isRunning() {
		w.stop()
	}
	for _, trouble := range []string{"cannot be used", "passed over", "set aside", "cannot be read", "does not apply"} {
		if log := w.log(); strings.Contains(log, trouble) {
			w.f.Errorf("%s has logged %q", w.program, trouble)
		}
	}
	return (&worker{f: w.f, dir: w.dir, url: w.url, program: program, ended: make(chan struct{})}).run("--enforce")
}

// history is what each step of an upgrade adds to, and what all later steps must still have.
type history struct {
	*fleet
	send             func([]line)
	scanners, guests []string
	bans             []schemas.Decision
}

// train sends visits that have just ended, enough for a model.
func (h *history) train() {
	world := sim.New(2)
	sim.Readers(world)
	hits := world.Hits()
	shift := time.Since(hits[len(hits)-1].Time)
	for i := range hits {
		hits[i].Time = hits[i].Time.Add(shift)
	}
	h.send(linesOf(hits))
}

// step adds a ban, a sender with some evidence and a version of the policy.
func (h *history) step(w *worker, what string) {
	h.Helper()
	scanner, guest, now := h.address(), h.address(), time.Now()
	h.scanners, h.guests = append(h.scanners, scanner), append(h.guests, guest)
	h.send(slices.Concat(failures(guest, now, fewFailures), scan(scanner, now)))
	h.until(scanner+" is banned", func() bool {
		return slices.ContainsFunc(on(scanner, w.decisions()), func(d schemas.Decision) bool { return d.Action == schemas.Ban })
	})
	h.check(os.WriteFile(filepath.Join(w.dir, "policy.yaml"), fmt.Appendf(nil, "ladder: {ban_for: %dh}", 1+len(h.scanners)), 0o600))
	w.levee("policy", "apply", "policy.yaml")

	decisions := w.decisions()
	for _, ban := range h.bans {
		if !slices.ContainsFunc(decisions, func(d schemas.Decision) bool { return reflect.DeepEqual(d, ban) }) {
			h.Errorf("%s: the ban %s is gone or has changed", what, ban.ID)
		}
	}
	h.bans = append(h.bans, slices.DeleteFunc(on(scanner, decisions), func(d schemas.Decision) bool { return d.Action != schemas.Ban })...)
	if ban := h.bans[len(h.bans)-1]; len(h.scanners) > 1 && ban.Expires.Sub(ban.Start) != time.Duration(len(h.scanners))*time.Hour {
		h.Errorf("%s: the last step's policy is not in force: %+v", what, ban)
	}
	for _, guest := range h.guests {
		w.awaitRequests(guest, fewFailures)
	}
	h.until("there is a model", func() bool { return w.metric("levee_model_version") > 0 })
	h.Logf("%s: %d bans, %d senders' windows and model %v", what, len(h.bans), len(h.guests), w.metric("levee_model_version"))
}

func TestUpgradeOfAFleet(t *testing.T) {
	clickHouse := testenv.PrivateClickHouse(t)
	f := newFleet(t, testenv.PrivateKafka(t, func(string, string) string { return shortSessions }))
	older, newer, beyond := releases(f)
	f.program, f.failover, f.settings = older, shortFailover, fmt.Sprintf("clickhouse: {url: %q}", clickHouse.URL)
	f.startMany(2)
	h, enforcer := &history{fleet: f, send: f.logs.send}, f.follow()
	h.train()
	h.step(f.running()[0], "before")
	// While the two differ the judge is restarted too, so that each judges for the other's shares.
	for _, to := range []string{newer, older} {
		for range 2 {
			workers := f.running()
			workers[slices.IndexFunc(workers, func(w *worker) bool { return w.program != to })].replace(to)
			f.awaitBalance()
			for range 2 {
				judge, others := f.judge()
				h.step(others[0], filepath.Base(judge.program)+" judges beside "+filepath.Base(others[0].program))
				if judge.program == others[0].program {
					break
				}
				judge.replace(judge.program)
				f.awaitBalance()
			}
		}
	}
	f.until("the enforcer and ClickHouse have every ban", func() bool {
		held, _ := enforcer.copies()
		rows := clickHouse.Query("SELECT id FROM levee.audit WHERE kind = 'decision'")
		return !slices.ContainsFunc(h.bans, func(d schemas.Decision) bool { return held[d.ID] == nil || !strings.Contains(rows, d.ID) })
	})
	if beyond == "" {
		return
	}
	f.says(clickHouse.Query("SELECT DISTINCT added FROM levee.audit"), "later")
	if !f.redis.Client.HExists(f.Context(), "{levee}:entries", "x"+h.bans[3].ID).Val() {
		t.Error("the next release's entry in Redis is gone")
	}

	// A worker that is two releases ahead disturbs nobody. Once it has had the fleet, this release refuses that.
	f.program, f.settings, f.redis = beyond, "", testenv.StartRedis(t)
	f.says(f.launch().exits(1), "refuses this worker")
	h.step(f.running()[0], "after a worker two releases ahead")
	for _, w := range f.running() {
		w.stop()
	}
	ahead := f.start()
	ahead.awaitRequests(h.guests[0], fewFailures)
	f.program, f.redis = older, testenv.StartRedis(t)
	f.says(f.launch().exits(1), "format fleet, version 2; this release reads up to version 1")
	ahead.stop()
	f.says(f.launch().exits(1), "version 2; this release reads up to version 1")
	f.program, f.redis = beyond, testenv.StartRedis(t)
	f.start().awaitRequests(h.guests[0], fewFailures)
}

func TestUpgradeOfOneMachine(t *testing.T) {
	f := &fleet{T: t, world: sim.New(1), key: "the hash key of the tests"}
	f.check(build())
	older, newer, beyond := releases(f)
	listen := "127.0.0.1:" + testenv.ReservePorts(t, 1)[0]
	w := &worker{f: f, url: "http://" + listen, program: older, ended: make(chan struct{})}
	w.dir = fixture.Place(t, t.TempDir(), map[string][]byte{
		"access.log": nil, "levee.yaml": fmt.Appendf(nil, "admin: {listen: %q, token: {env: TOKEN}}\nsources: {tail: [{path: access.log}]}", listen),
	})
	log, err := os.OpenFile(filepath.Join(w.dir, "access.log"), os.O_WRONLY|os.O_APPEND, 0)
	f.check(err)
	defer log.Close()
	h := &history{fleet: f, send: func(lines []line) {
		for _, l := range lines {
			_, err := fmt.Fprintln(log, l.text)
			f.check(err)
		}
	}}
	w.run("--enforce").awaitReady()
	for i, program := range []string{newer, older, newer, older} {
		if w = w.replace(program); i == 0 {
			// The model is thus the newer release's, with its features.
			h.train()
		}
		w.awaitReady()
		h.step(w, filepath.Base(program))
		for _, scanner := range h.scanners {
			f.says(w.levee("explain", scanner, "--output", "jsonl"), `"history":[{`)
		}
	}
	if beyond == "" {
		return
	}
	w = w.replace(beyond)
	w.awaitReady()
	w.stop()
	before := fixture.Files(t, filepath.Join(w.dir, "levee-data"))
	w = w.replace(older)
	f.says(w.exits(1), "checkpoint: written by a newer levee", "versions.json: written by a newer levee")
	for name, data := range before {
		if !bytes.Equal(data, fixture.Files(t, filepath.Join(w.dir, "levee-data"))[name]) {
			t.Errorf("the refusal has changed %s", name)
		}
	}
	w = w.replace(beyond)
	w.awaitReady()
	h.step(w, "two releases ahead")
}
