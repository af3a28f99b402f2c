package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/schemas"
)

func TestObservesUntilToldToEnforce(t *testing.T) {
	r := newRig(t, "").start()
	r.feed(scan(scanner, r.now()))
	receipt := r.order(admin.Ban, bystander, "")
	if decisions := r.decisions(); len(decisions) != 2 || !decisions[0].Observed || !decisions[1].Observed || r.status().Mode != admin.Observing {
		t.Errorf("want two observed bans, got %+v", decisions)
	}
	if got := receipt.Decision.Expires.Sub(r.now()); got != config.Default().Ladder.BanFor {
		t.Errorf("a ban without a length lasts %s, want ladder.ban_for", got)
	}
	wantText(t, strings.Join(receipt.Notes, " "), "only observing")
	wantText(t, r.logs.String(), "only observing", "msg=decision action=ban subject="+scanner)
	if got := r.metric(`levee_decisions_in_force{action="ban",observed="true",site="default"}`); got != 1 {
		t.Errorf("the gauge shows %v observed bans, want 1", got)
	}
}

func TestHistoryIsAuditedAndNotInForce(t *testing.T) {
	for _, age := range []time.Duration{5 * time.Hour, 200 * 24 * time.Hour} {
		r := newRig(t, "enforce: ban")
		r.write(scan(scanner, r.now().Add(-age))...)
		r.start().untilEvents(scanLines)
		if x := r.explain(scanner); !slices.ContainsFunc(x.History, isBan) || len(r.decisions()) > 0 {
			t.Errorf("an attack of age %s: %+v", age, x)
		}
		if warnings := r.warnings(); !strings.Contains(warnings, "over before they were made") || strings.Contains(warnings, "new lines are stamped") {
			t.Errorf("history should be told from a wrong clock: %s", warnings)
		}
	}
}

func TestOldLinesAfterCurrentOnesAreStillJudged(t *testing.T) {
	r := newRig(t, "enforce: ban").start()
	r.feed([]string{line(bystander, r.now(), "GET /", 200, "curl/8.5.0")})
	r.feed(scan(scanner, r.now().Add(-20*time.Minute)))
	r.feed(scan("192.0.2.7", r.now().AddDate(0, -3, 0)))
	if recent, old := r.hardest(scanner), r.explain("192.0.2.7"); recent != schemas.Ban || len(old.Decisions) > 0 || !slices.ContainsFunc(old.History, isBan) {
		t.Errorf("20 minutes old: %s; 3 months old: %+v", recent, old)
	}
}

func TestStatusDoubtsTheLogsClock(t *testing.T) {
	for offset, want := range map[time.Duration]string{-5 * time.Hour: "stamped 5h in the past", 2 * time.Hour: "stamped 2h ahead"} {
		r := newRig(t, "enforce: ban").start()
		r.feed(scan(scanner, r.now().Add(offset)))
		wantText(t, r.warnings(), want, "input.time_zone")
		if status := r.status(); !status.Ready || status.LagSeconds != 0 || status.Sources[0].DelaySeconds != -offset.Seconds() || len(r.decisions()) > 0 {
			t.Errorf("with an offset of %s: %+v", offset, status)
		}
	}
}

func TestWrongFormatIsLoud(t *testing.T) {
	r := newRig(t, "").start()
	r.write(strings.Repeat("kernel: secret\x1b[2J panic\n", 50))
	r.until("the error is logged", func() bool { return strings.Contains(r.logs.String(), "level=ERROR") })
	wantText(t, r.warnings(), "100% of the recent lines could not be read")
	if logs := r.logs.String(); strings.Count(logs, "skipped a line") > problemsPerPeriod || strings.Contains(logs, "secret") || strings.Contains(logs, "\x1b") {
		t.Errorf("bad lines should be logged sparingly, and by their shape alone:\n%s", logs)
	}
}

func TestStormAlertsAndIsThrottled(t *testing.T) {
	r := newRig(t, "enforce: ban\nladder: {ban_budget: 2}").start()
	var storm []string
	for i := range 3 * loggedPerPeriod {
		storm = append(storm, scan(fmt.Sprintf("198.18.%d.1", i), r.now())...)
	}
	r.feed(storm)
	wantText(t, r.warnings(), "budget of 2 bans")
	if alerts, left := r.metric("levee_alerts_total"), r.metric(`levee_ban_budget_left{site="default"}`); alerts != 1 || left != 0 {
		t.Errorf("%v alerts and %v bans left, want 1 and 0", alerts, left)
	}
	r.advance(logPeriod)
	r.tick()
	logs := r.logs.String()
	wantText(t, logs, "level=ERROR msg=alert", "too many decisions to log each")
	if logged, audited := strings.Count(logs, "action=challenge"), len(r.auditRows()); logged != loggedPerPeriod || audited < 3*loggedPerPeriod {
		t.Errorf("%d challenges logged and %d rows audited", logged, audited)
	}
}

func TestReload(t *testing.T) {
	r := newRig(t, "")
	hangups := make(chan os.Signal)
	r.options.Hangups = hangups
	r.start()

	r.configure("enforce: ban\nallow: [" + bystander + "]\nlimits: {max_decisions: 500}")
	check(t, os.WriteFile(r.path("data", "crawlers.csv"), []byte("crawler,range\nexamplebot,192.0.2.0/24\n"), 0o600))
	hangups <- syscall.SIGHUP
	r.until("the signal has reloaded", func() bool { return r.status().Mode == admin.Enforcing })
	wantText(t, r.warnings(), "need a restart: limits.max_decisions")
	if allowed, crawler := r.explain(bystander).Exempt, r.explain("192.0.2.9").Exempt; allowed != "allowlist" || crawler != "crawler" {
		t.Errorf("after the reload the guards are %q and %q", allowed, crawler)
	}

	r.configure("enforce: bann\nladder: {ban_fr: 1h}")
	_, err := r.client.Reload(t.Context())
	wantStatus(t, err, http.StatusUnprocessableEntity, "bann", "ban_fr")
	wantText(t, r.warnings(), "old settings hold", "ban_fr")
	if logged := strings.Count(r.logs.String(), "level=ERROR"); logged != 2 || r.metric("levee_reload_success") != 0 {
		t.Errorf("%d problems logged, want 2 and a gauge of 0", logged)
	}

	r.configure("crawlers: {ranges_file: missing.csv}")
	_, err = r.client.Reload(t.Context())
	wantStatus(t, err, http.StatusUnprocessableEntity, "missing.csv")
	r.feed(scan(scanner, r.now()))
	if d := r.decisions(); len(d) != 1 || d[0].Observed || r.explain(bystander).Exempt != "allowlist" {
		t.Errorf("failed reloads changed the settings: %+v", d)
	}

	r.configure("")
	_, err = r.client.Reload(t.Context())
	check(t, err)
	if status := r.status(); status.Mode != admin.Observing || len(status.Warnings) > 0 || r.metric("levee_reload_success") != 1 {
		t.Errorf("after a good reload: %+v", status)
	}
}

func TestFolderIsPrivateAndLocked(t *testing.T) {
	r := newRig(t, "")
	check(t, errors.Join(os.Remove(r.path("data", hashKeyFile)), os.Chmod(r.path("data"), 0o755)))
	r.start()
	if _, err := r.open(); !errors.Is(err, ErrFolderInUse) {
		t.Errorf("a second levee got %v", err)
	}
	if address, err := admin.Locate(t.Context(), r.path("data")); err != nil || address != r.daemon.AdminURL() {
		t.Errorf("located %q, %v", address, err)
	}
	check(t, r.stop())
	entries, err := os.ReadDir(r.path("data"))
	check(t, err)
	names := []string{"."}
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	for _, name := range names {
		info, err := os.Stat(r.path("data", name))
		if check(t, err); info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s has mode %v", name, info.Mode())
		}
	}
	if _, err := admin.Locate(t.Context(), r.path("data")); !errors.Is(err, admin.ErrNotRunning) {
		t.Errorf("after the stop: %v", err)
	}
}

func TestBusyAdminPort(t *testing.T) {
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	defer busy.Close()
	r := newRig(t, "")
	load := r.options.Reload
	r.options.Reload = func() (config.Config, error) {
		settings, err := load()
		settings.Admin.Listen = busy.Addr().String()
		return settings, err
	}
	if _, err := r.open(); !errors.Is(err, syscall.EADDRINUSE) {
		t.Errorf("a port that was asked for: %v", err)
	}
	r.options.AdminMayMove = true
	if !r.start().status().Ready {
		t.Error("not ready on the free port")
	}
	wantText(t, r.logs.String(), "took a free one")
}

func TestConfiguredTokenIsNeverWritten(t *testing.T) {
	const token = "a-token-from-the-environment"
	r := newRig(t, "").start()
	earlier, err := admin.ReadToken(r.path("data", admin.TokenFile))
	check(t, errors.Join(err, r.stop()))
	t.Setenv("TEST_ADMIN_TOKEN", token)
	r.configure("admin: {token: {env: TEST_ADMIN_TOKEN}}")
	r.start().status()
	for given, want := range map[string]int{token: 0, earlier: http.StatusUnauthorized} {
		client, err := admin.NewClient(r.daemon.AdminURL(), given)
		check(t, err)
		if _, err := client.Status(t.Context()); admin.StatusOf(err) != want || want == 0 && err != nil {
			t.Errorf("with token %q: %v", given, err)
		}
	}
	if own, _ := admin.ReadToken(r.path("data", admin.TokenFile)); own == token {
		t.Error("the configured token is in the data folder")
	}
}

func TestSyslogHTTPAndStdinSources(t *testing.T) {
	t.Setenv("TEST_INGEST_TOKEN", "an-ingest-token-of-some-length")
	r := newRig(t, "enforce: ban\nsources: {syslog: [{listen: '127.0.0.1:0'}], http: [{listen: '127.0.0.1:0', token: {env: TEST_INGEST_TOKEN}}]}")
	r.options.Stdin = strings.NewReader(strings.Join(scan("192.0.2.7", r.now()), ""))
	sources := r.start().status().Sources

	conn, err := net.Dial("tcp", strings.TrimPrefix(sources[1].Name, "syslog "))
	check(t, err)
	_, err = io.WriteString(conn, "<190>Mar 14 12:00:00 web nginx: "+strings.Join(scan(scanner, r.now()), "<190>Mar 14 12:00:00 web nginx: "))
	check(t, errors.Join(err, conn.Close()))
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+strings.TrimPrefix(sources[2].Name, "http "),
		strings.NewReader(strings.Join(scan(bystander, r.now()), "")))
	check(t, err)
	request.Header.Set("Authorization", "Bearer an-ingest-token-of-some-length")
	if status, body := r.send(request); status != http.StatusOK {
		t.Fatalf("the batch got %d %s", status, body)
	}
	r.untilEvents(3 * scanLines)
	r.until("stdin has ended", func() bool { return r.status().Sources[3].State == "ended" })
	if decisions := r.decisions(); len(decisions) != 3 || !r.status().Ready {
		t.Errorf("want a ban from each source, got %+v", decisions)
	}
}

func TestFailedSourceIsNotReady(t *testing.T) {
	r := newRig(t, "")
	r.options.Stdin = iotest.ErrReader(errors.New("the pipe broke"))
	r.start().until("levee is not ready", func() bool { return !r.status().Ready })
	_, body := r.get("/readyz")
	wantText(t, body, "stdin has failed", "the pipe broke")
}

func TestNotReadyWhileStarting(t *testing.T) {
	r := newRig(t, "")
	var reasons []string
	r.beforeRun = func(d *Daemon) { reasons = d.NotReady() }
	if r.start(); !slices.Equal(reasons, []string{"starting"}) || len(r.daemon.NotReady()) > 0 {
		t.Errorf("before the start %q, and after it %q", reasons, r.daemon.NotReady())
	}
}

func TestFileNamedTwiceCountsOnce(t *testing.T) {
	r := newRig(t, "sources: {tail: [{path: ./access.log}]}").start()
	if sources := r.status().Sources; len(sources) != 1 {
		t.Errorf("got %+v", sources)
	}
}

func TestOverlappingTailsAreRefused(t *testing.T) {
	for _, path := range []string{"*.log", "link"} {
		r := newRig(t, "sources: {tail: [{path: '"+path+"'}]}")
		check(t, os.Symlink(r.path("access.log"), r.path("link")))
		d, err := r.open()
		check(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		wantText(t, fmt.Sprint(d.Run(ctx)), r.path(path), "access.log", "count twice")
	}
}
