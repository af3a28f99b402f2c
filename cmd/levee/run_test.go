//go:build unix

package main

import (
	"errors"
	"os"
	"reflect"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/actions/store/sqlitestore"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/schemas"
)

func TestRunFromTailToUnban(t *testing.T) {
	h := newHost(t)
	h.start("--tail", "access.log", "--enforce")
	h.says(h.levee("decisions"), "No decision is in force")
	h.feed(probing("203.0.113.7", time.Now()))

	decisions := h.decisions()
	if len(decisions) != 1 || decisions[0].Action != schemas.Ban || decisions[0].Observed {
		t.Fatalf("want one ban, got %+v", decisions)
	}
	id := decisions[0].ID
	h.says(h.levee("decisions"), id, "203.0.113.7", "scan.paths")
	h.says(h.levee("reload"), "Reloaded.")
	h.says(h.levee("status"), "enforcing", "no gate carries the decisions out", "--listen", "150 lines, 100% parsed as combined", "current: 1 ban", "199 of 200")
	h.says(h.levee("explain", id), "203.0.113.7: under a ban", decisions[0].Summary, "missing_routes", "150 requests", "History")
	h.says(h.levee("unban", "203.0.113.7", "--author", "on-call", "--reason", "our own audit"), "Lifted", id)
	h.says(h.levee("unban", id), "Nothing on 203.0.113.7", "evidence are cleared")
	h.says(h.levee("explain", "203.0.113.7"), "no decision is in force", "By on-call: our own audit")

	h.says(h.exits(exitFailed, "run", "--admin", "127.0.0.1:0"), "another levee is running")
	if status := h.end(syscall.SIGTERM); status != exitDone {
		t.Errorf("exit status %d after SIGTERM", status)
	}
	h.says(h.exits(exitFailed, "status"), "no levee is running", "levee run --tail")
}

func (h *host) standings() []store.Standing {
	db, err := sqlitestore.Open(h.path("levee-data/decisions.db"))
	h.check(err)
	state, err := db.Load(h.Context(), time.Now())
	h.check(errors.Join(err, db.Close()))
	return state.Standings
}

func TestReport23KillKeepsDecisionsStrikesPardonsAndModel(t *testing.T) {
	const scanner, pardoned, banned = "203.0.113.7", "198.51.100.23", "192.0.2.99"
	h := newHost(t)
	world := sim.New(1)
	world.Start = time.Now().Add(-(sim.End + 120) * time.Second)
	sim.Readers(world)
	var history strings.Builder
	for _, hit := range world.Hits() {
		if hit.Time.Before(time.Now()) {
			history.WriteString(strings.TrimSuffix(sim.Line(&hit.Event), "\n") + "\n")
		}
	}
	h.start("--tail", "access.log", "--enforce")
	h.feed(history.String())
	// A checkpoint that begins while a line is being fed may or may not hold it, so such a round is repeated.
	for saved := false; !saved; {
		before := time.Now()
		h.feed(sim.Line(&schemas.Event{Time: before, Client: world.Address(), Method: "GET", Path: "/", Status: 200}) + "\n")
		fed := time.Now()
		h.until("the model is in a checkpoint", func() bool { return h.status().Storage.CheckpointAt.After(before) })
		saved = h.status().Storage.CheckpointAt.After(fed)
	}

	// A folder in the place of the draft keeps later checkpoints from being written, so these lines are sure to be read again.
	h.check(os.MkdirAll(h.path("levee-data/checkpoint.tmp/taken"), 0o700))
	attack := probing(scanner, time.Now()) + probing(pardoned, time.Now())
	h.feed(attack)
	h.levee("ban", banned, "--for", "10m")
	h.levee("unban", pardoned)
	decisions, audited := h.decisions(), [][]schemas.AuditRecord{h.explain(scanner).History, h.explain(pardoned).History}
	h.end(syscall.SIGKILL)
	h.says(h.exits(exitFailed, "decisions"), "no levee is running")
	standings := h.standings()
	h.check(os.RemoveAll(h.path("levee-data/checkpoint.tmp")))

	h.start("--tail", h.path("access.log"), "--enforce")
	if got := h.decisions(); len(decisions) != 2 || !reflect.DeepEqual(got, decisions) {
		t.Errorf("before the kill: %+v\nright after the start: %+v", decisions, got)
	}
	h.until("the attack is read again", func() bool { return h.status().Events >= 300 })
	if status := h.status(); status.Events != 300 || status.Sites[0].ModelClients == 0 {
		t.Errorf("the model should come from the checkpoint, and only the attack be read again: %+v", status)
	}
	if got := h.decisions(); !reflect.DeepEqual(got, decisions) {
		t.Errorf("before the kill: %+v\nafter the lines were read again: %+v", decisions, got)
	}
	if got := [][]schemas.AuditRecord{h.explain(scanner).History, h.explain(pardoned).History}; !reflect.DeepEqual(got, audited) {
		t.Errorf("the audit had %+v\nand has %+v", audited, got)
	}
	if requests := h.explain(scanner).Activity[0].Requests; requests != 150 {
		t.Errorf("the scanner has %d requests, want 150", requests)
	}
	h.end(syscall.SIGTERM)
	strikes := 0
	for _, standing := range standings {
		strikes += standing.Strikes
	}
	if got := h.standings(); strikes != 1 || !reflect.DeepEqual(got, standings) {
		t.Errorf("strikes and pardons were %+v\nand are %+v", standings, got)
	}
}

func TestRunLaysFlagsOverAReload(t *testing.T) {
	h := newHost(t)
	h.appendTo("levee.yaml", "enforce: 'off'\n")
	h.start("--config", "levee.yaml", "--enforce", "--trusted-proxy", "10.0.0.0/8")
	h.says(h.levee("status"), "there is no source")

	h.appendTo("levee.yaml", "allow: [203.0.113.7]\n")
	h.check(h.process.Process.Signal(syscall.SIGHUP))
	h.until("the allowlist is read", func() bool { return h.explain("203.0.113.7").Exempt == "allowlist" })
	if status := h.status(); status.Mode != admin.Enforcing || len(status.Reload.NeedRestart) > 0 {
		t.Errorf("the flags were lost: %+v", status)
	}

	h.appendTo("levee.yaml", "alow: []\n")
	h.check(h.process.Process.Signal(syscall.SIGHUP))
	h.until("the reload has failed", func() bool { return strings.Contains(h.levee("status"), "levee.yaml:3: alow") })
	h.says(h.exits(exitFailed, "ban", "203.0.113.7"), "allowlist guard")
}

func TestRunObservesStdin(t *testing.T) {
	h := newHost(t)
	h.stdin = strings.NewReader(probing("203.0.113.7", time.Now()))
	h.start("--tail", "-")
	h.until("the scan is found", func() bool { return strings.Contains(h.levee("decisions"), "ban (observed)") })
	h.says(h.levee("explain", "203.0.113.7"), "only observing")
	h.says(h.levee("ban", "198.51.100.23"), "(4h left)", "only observing")
	h.says(h.read("stderr"), "only observing")
}

func TestRunRefusesBadFlags(t *testing.T) {
	h := newHost(t)
	run := func(status int, args ...string) string {
		return h.exits(status, append([]string{"run", "--admin", "127.0.0.1:0"}, args...)...)
	}
	h.says(run(exitUsage, "access.log"), "--tail")
	h.says(run(exitUsage, "--admin", "9750"), "not a host and port")
	h.says(run(exitUsage, "--data", ""), "--data is empty")
	h.says(run(exitUsage, "--trusted-proxy", "10.0.0.0/33"), "--trusted-proxy")
	h.says(run(exitFailed, "--tail", "."), "is a folder")
	h.says(run(exitFailed, "--data", "access.log"), "data folder", "not a directory")
}

func TestNamesAdminAddress(t *testing.T) {
	h := newHost(t)
	h.appendTo("named.yaml", "admin: {listen: '127.0.0.1:9750'}")
	h.appendTo("other.yaml", "enforce: ban")
	if !namesAdminAddress(h.path("named.yaml")) || namesAdminAddress(h.path("other.yaml")) || namesAdminAddress("") {
		t.Error("only a config with admin.listen asks for a port")
	}
}
