package daemon

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/rollout"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

func (r *rig) roll(verb rollout.Verb, order admin.PolicyOrder) rollout.Receipt {
	r.t.Helper()
	order.Author = "on-call"
	receipt, err := r.client.OrderPolicy(r.t.Context(), verb, order)
	check(r.t, err)
	return receipt
}

// wantPolicy checks the version in force, and its ban_for and limit_for.
func (r *rig) wantPolicy(version int, banFor, limitFor string) {
	r.t.Helper()
	policy, err := r.client.Policy(r.t.Context(), "", "")
	check(r.t, err)
	wantEqual(r.t, "the version", policy.Version.Number, version)
	wantText(r.t, policy.YAML, "ban_for: "+banFor+"\n", "limit_for: "+limitFor+"\n")
	ban := r.order(admin.Ban, scanner, "").Decision
	wantEqual(r.t, "a ban's length", config.FormatDuration(ban.Expires.Sub(ban.Start)), banFor)
}

func (r *rig) policyRows() string {
	// The row of a start waits in the core for its first tick.
	check(r.t, r.daemon.onCore(r.t.Context(), func(*pipeline.Core) { r.daemon.handOver() }))
	r.untilWritten()
	rows, err := r.daemon.folder.audit.Query(r.t.Context(), audit.Query{Kind: schemas.AuditPolicy})
	check(r.t, err)
	var text strings.Builder
	for _, row := range rows {
		fmt.Fprintln(&text, row.Rule, row.Author, row.Summary)
	}
	return text.String()
}

func TestAFilesEditsCountAndNothingElseUndoesAPolicy(t *testing.T) {
	t.Parallel()
	r := newRig(t, "ladder: {ban_for: 1h}").start()
	reload := func(yaml string) admin.Reload {
		r.configure(yaml)
		result, err := r.client.Reload(t.Context())
		check(t, err)
		return result
	}
	receipt := r.roll(rollout.Apply, admin.PolicyOrder{YAML: "ladder: {ban_for: 2h}\nallow: [192.0.2.7]", Reason: "a partner at 192.0.2.7"})
	wantText(t, fmt.Sprint(receipt.Notes), "other values for allow, ladder.ban_for")
	wantEqual(t, "what a reload leaves", fmt.Sprint(reload("ladder: {ban_for: 1h}").UnlikeFile), "[allow ladder.ban_for]")
	check(t, r.stop())
	// The versions need no checkpoint.
	for _, name := range []string{checkpointFile, previousFile} {
		check(t, r.daemon.folder.remove(name))
	}
	r.start().wantPolicy(2, "2h", "10m")
	wantEqual(t, "the guard", r.explain("192.0.2.7").Exempt, "allowlist")

	reload("ladder: {ban_for: 1h, limit_for: 5m}")
	r.wantPolicy(3, "2h", "5m")
	check(t, r.stop())
	r.configure("ladder: {ban_for: 3h, limit_for: 5m}")
	check(t, os.WriteFile(r.path("data", versionsFile), []byte(`{"Format": 1, "Val`), 0o600))
	r.start().wantPolicy(4, "3h", "5m")
	wantText(t, r.logs.String(), "versions cannot be read and are set aside")

	r.roll(rollout.Rollback, admin.PolicyOrder{})
	r.wantPolicy(5, "2h", "5m")
	r.roll(rollout.Rollback, admin.PolicyOrder{})
	r.wantPolicy(6, "2h", "10m")
	r.roll(rollout.Rollback, admin.PolicyOrder{Version: admin.FileVersion})
	r.wantPolicy(7, "3h", "5m")
	wantEqual(t, "the metric", r.metric("levee_policy_version"), 7)
	rows := r.policyRows()
	wantText(t, rows, "policy.apply on-call Policy 2 is in force. Changed: allow, ladder.ban_for from 1h to 2h. Reason: a partner at", "Back to policy 3.")
	if strings.Contains(rows, "192.0.2.7") {
		t.Errorf("the audit holds an address:\n%s", rows)
	}
}

func TestBadOrdersOnThePolicyChangeNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, "").start()
	const valid = "enforce: ban"
	for _, c := range []struct {
		verb   rollout.Verb
		order  admin.PolicyOrder
		status int
		want   string
	}{
		{rollout.Apply, admin.PolicyOrder{YAML: "\nenforce: bann", Name: "p.yaml"}, 422, "p.yaml:2: enforce"},
		{rollout.Apply, admin.PolicyOrder{YAML: strings.Repeat("\n", config.MaxPolicyBytes+1)}, 400, "256 KiB"},
		{rollout.Apply, admin.PolicyOrder{YAML: valid, Share: "10%"}, 400, "only a try"},
		{rollout.Try, admin.PolicyOrder{YAML: valid, Share: "0.1"}, 400, "% sign"},
		{rollout.Try, admin.PolicyOrder{YAML: valid, Share: "NaN%"}, 400, "from 0.1%"},
		{rollout.Try, admin.PolicyOrder{YAML: valid, For: "5s"}, 400, "from 1m"},
		{rollout.Try, admin.PolicyOrder{YAML: "enforce: off"}, 409, "nothing to try"},
		{rollout.Promote, admin.PolicyOrder{}, 409, "no policy is on trial"},
		{rollout.Rollback, admin.PolicyOrder{}, 409, "no version before policy 1"},
		{rollout.Rollback, admin.PolicyOrder{Version: "9"}, 409, "no policy 9"},
	} {
		_, err := r.client.OrderPolicy(t.Context(), c.verb, c.order)
		wantStatus(t, err, c.status, c.want)
	}
	_, err := r.client.OrderModel(t.Context(), rollout.Pin, admin.ModelOrder{})
	wantStatus(t, err, 409, "no model yet")
	wantEqual(t, "a dry run's changes", len(r.roll(rollout.Apply, admin.PolicyOrder{YAML: valid, DryRun: true}).Changes), 1)
	if status := r.status(); status.Rollout.Current.Number != 1 || status.Mode != admin.Observing {
		t.Errorf("got %+v", status.Rollout)
	}
	r.roll(rollout.Try, admin.PolicyOrder{YAML: valid, Share: "10%"})
	wantText(t, r.warnings(), "the one on trial is enforced on 10% of subjects")
	_, err = r.client.OrderPolicy(t.Context(), rollout.Try, admin.PolicyOrder{YAML: valid})
	wantStatus(t, err, 409, "policy 2 is on trial")
}

func TestTrialsEndByTheClockAndOutliveARestart(t *testing.T) {
	t.Parallel()
	r := newRig(t, "enforce: ban").start()
	run := func(yaml string) {
		r.roll(rollout.Try, admin.PolicyOrder{YAML: yaml})
		r.advance(sim.End * time.Second)
		r.feed(world(r.now(), sim.End, sim.Readers))
		r.tick()
	}
	run("gate: {quotas: [{name: all, limit: 600, per: 1m}]}")
	check(t, r.stop())
	r.start().tick()
	wantEqual(t, "the trials running", r.metric("levee_policy_trial_running"), 1)
	r.advance(5 * time.Minute)
	r.until("the candidate is promoted", func() bool { return r.status().Rollout.Running == 2 })
	const verdict = "Policy 2 was promoted after 30m in shadow: with "
	wantText(t, r.policyRows(), "policy.promote levee "+verdict)
	wantText(t, r.logs.String(), verdict)

	run("gate: {quotas: [{name: all, limit: 3, per: 1m}]}")
	r.advance(time.Minute)
	r.tick()
	wantText(t, r.warnings(), "Policy 3 was rolled back early", "unsuspected clients newly refused by a quota")
	for series, want := range map[string]float64{
		`levee_rollouts_total{kind="policy",outcome="promoted"}`: 1, `levee_rollouts_total{kind="policy",outcome="rolled_back"}`: 1,
		"levee_policy_trial_running": 0, "levee_policy_version": 2,
	} {
		wantEqual(t, series, r.metric(series), want)
	}

	pinned, err := r.client.OrderModel(t.Context(), rollout.Rollback, admin.ModelOrder{})
	check(t, err)
	check(t, r.stop())
	wantEqual(t, "the model after a restart", r.start().metric(`levee_model_version{site="default"}`), float64(pinned.Version))
	if age, drift := r.metric(`levee_model_age_seconds{site="default"}`), r.metric(`levee_model_drift{feature="score",site="default"}`); age < 60 || drift <= 0 {
		t.Errorf("the model's age is %g, and its drift %g", age, drift)
	}
}

func TestPoliciesAndSharesReachEdgesThroughRedis(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	addUsers(t, server)
	as := func(user string) string { return "redis://" + user + ":PASSWORD@" + server.Addr }
	r := newRig(t, behindLoopback).adjust(func(c *config.Config) { c.Redis.URL = as("levee") }).start()
	edge := r.startEdge(as("gate"), "allow: [192.0.2.250]")
	// refused gives those among 40 new clients that a second request is too many for.
	network := 0
	refused := func(e *rig) (clients []string) {
		network++
		for i := range 40 {
			from := fmt.Sprintf("198.18.%d.%d", network, i)
			if e.visit(page(from)); e.visit(page(from)).status == http.StatusTooManyRequests {
				clients = append(clients, from)
			}
		}
		return clients
	}
	reach := func(e *rig) {
		r.until("the edge has the policy", func() bool {
			e.daemon.reloading.Lock()
			defer e.daemon.reloading.Unlock()
			return e.daemon.versions.latest.Load().Stamp == r.daemon.versions.latest.Load().Stamp
		})
	}
	r.roll(rollout.Try, admin.PolicyOrder{YAML: "gate: {quotas: [{name: all, limit: 1, per: 1h}]}", Share: "30%"})
	reach(edge)
	share := refused(edge)
	for _, from := range share {
		subject, err := schemas.ParseSubject(from)
		check(t, err)
		wantEqual(t, "whether the court draws "+from, rollout.NewLottery(r.daemon.folder.secret).Draws(subject, 0.3), true)
	}
	if len(share) < 4 || len(share) > 20 {
		t.Errorf("%d of 40 are refused", len(share))
	}

	r.roll(rollout.Promote, admin.PolicyOrder{})
	reach(edge)
	wantEqual(t, "the clients refused", len(refused(edge)), 40)
	for range 2 {
		edge.wantVisit(page("192.0.2.250"), http.StatusOK)
	}
	r.until("the status has the edge's version", func() bool {
		return slices.ContainsFunc(r.status().Enforcers, func(e admin.Enforcer) bool { return e.Policy == 2 })
	})
	if denied := server.Client.ACLLog(t.Context(), 10).Val(); len(denied) > 0 {
		t.Errorf("the manual's users lack a right: %+v", denied[0])
	}
	server.Do("flushall")
	r.until("Redis has the policy again", func() bool { return server.Holds("{levee}:policy") })
	late := r.startEdge(as("gate"))
	reach(late)
	wantEqual(t, "the clients that a later edge refuses", len(refused(late)), 40)
	flagged := &Daemon{options: Options{Edge: &EdgeOptions{}, EnforceIsFlag: true}}
	bulletin, observing := *r.daemon.versions.latest.Load(), new(config.Default())
	bulletin.File = observing.Policy()
	wantEqual(t, "an edge with --enforce=off", modeOf(flagged.under(&bulletin, bulletin.Policy, observing)), admin.Observing)
	_, err := edge.daemon.Roll(t.Context(), &rollout.Order{Verb: rollout.Rollback})
	wantStatus(t, err, http.StatusConflict, "only enforces")
}

func TestTheEnforceFlagIsNeverSilentlyIgnored(t *testing.T) {
	t.Parallel()
	r := newRig(t, "").start()
	restart := func(flag, wantMode string) {
		t.Helper()
		check(t, r.stop())
		r.advance(time.Second)
		if r.configure(""); flag != "" {
			r.configure("enforce: " + flag)
		}
		r.options.EnforceIsFlag = flag != ""
		wantEqual(t, "the mode with the flag "+flag, r.start().status().Mode, wantMode)
	}
	r.roll(rollout.Apply, admin.PolicyOrder{YAML: "enforce: ban"})
	restart("", admin.Enforcing)
	wantText(t, r.warnings(), "started without enforcement, but policy 2 enforces")
	restart("off", admin.Observing)
	wantText(t, r.policyRows(), "Changed: enforce from ban to off. Reason: Started with --enforce=off.")
	restart("ban", admin.Enforcing)
	restart("", admin.Observing)

	restart("ban", admin.Enforcing)
	r.roll(rollout.Apply, admin.PolicyOrder{YAML: "enforce: off"})
	restart("ban", admin.Observing)
	wantText(t, r.warnings(), "only observes, which overrides this levee's --enforce")
	r.roll(rollout.Try, admin.PolicyOrder{YAML: "enforce: ban", Share: "10%"})
	restart("", admin.Observing)
	wantText(t, r.status().Rollout.Trial.Verdict, "rolled back early, because the config file or a flag overruled it")
	rows := r.policyRows()
	for number := 1; number <= 7; number++ {
		// However soon a start is followed by a stop, its row is kept.
		wantText(t, rows, fmt.Sprintf("Policy %d is in force.", number))
	}
}
