package daemon

import (
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/actions/store/sqlitestore"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

const googlebot = "66.249.66.1"

func (r *rig) isChallenged(v visit) bool {
	r.t.Helper()
	return r.visit(v).body != "the site"
}

func TestAChallengeOnARouteMeetsWhomItsPreviewNames(t *testing.T) {
	t.Parallel()
	const stranger = "192.0.2.10"
	r := newRig(t, behindLoopback).asProxy().start()
	lines := world(r.now().Add(-6*time.Minute), 300, sim.Readers)
	r.feed(lines)
	known := regular(t, r, lines)
	at := r.now().Add(-time.Minute)
	r.feed([]string{
		line(stranger, at, "GET /deals/shoes", 200, aBrowser), line(stranger, at, "GET /Deals/hats", 200, aBrowser),
		line(bystander, at, "GET /deals/shoes", 200, "okhttp/4.12"), line(known, at, "GET /deals/shoes", 200, aBrowser),
		line(googlebot, at, "GET /deals/shoes", 200, "Googlebot/2.1"), line(stranger, at, "GET /about", 200, aBrowser),
	})
	order := admin.ChallengeOrder{Route: "/deals/*", Author: "on-call"}
	p, err := r.client.PreviewChallenge(t.Context(), order)
	check(t, err)
	wantEqual(t, "the preview", fmt.Sprint(p.Challenged, p.Addresses, p.Browsers, p.Tools, p.SparedVisitors, p.SparedCrawlers, p.PerMinute, p.Share), "3 2 2 1 1 1 3 0.5")
	wantEqual(t, "decisions after a preview", len(r.decisions()), 0)

	wantChallenged := func(want ...string) {
		t.Helper()
		for _, from := range []string{stranger, known, googlebot} {
			wantEqual(t, "a challenge for "+from, r.isChallenged(visit{from, http.MethodGet, "/deals/shoes", aBrowser}), slices.Contains(want, from))
			wantEqual(t, "a challenge elsewhere", r.isChallenged(page(from)), false)
		}
	}
	_, err = r.client.Challenge(t.Context(), order)
	check(t, err)
	wantChallenged(stranger)
	check(t, r.stop())
	r.start()
	wantChallenged(stranger)
	order.Everyone = true
	receipt, err := r.client.Challenge(t.Context(), order)
	check(t, err)
	wantChallenged(stranger, known)
	wantEqual(t, "decisions", len(r.decisions()), 1)
	wantEqual(t, "labels", r.order(admin.Unban, receipt.Decision.ID, "").Labels, 0)
	wantChallenged()
}

func TestAPreviewOfABusySiteIsACloseEstimate(t *testing.T) {
	t.Parallel()
	r := newRig(t, "").start()
	var lines []string
	for i := range 12_000 {
		lines = append(lines, line(fmt.Sprintf("10.%d.%d.1", i/250, i%250), r.now(), "GET /"+[...]string{"a", "b", "c", "d"}[i%4], 200, "curl/8.5.0"))
	}
	r.feed(lines)
	p, err := r.client.PreviewChallenge(t.Context(), admin.ChallengeOrder{Route: "/b"})
	if err != nil || !p.Sampled || p.SiteRequests != 12_000 || p.Share < 0.2 || p.Share > 0.3 {
		t.Errorf("a quarter of the requests is previewed as %+v, %v", p, err)
	}
}

// onEachStore runs a test with the decisions in SQLite and in Redis.
func onEachStore(t *testing.T, yaml string, test func(*testing.T, *rig)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(t, newRig(t, behindLoopback+yaml).asProxy().start()) })
	t.Run("redis", func(t *testing.T) {
		test(t, newRig(t, behindLoopback+yaml+"\nredis: {url: '"+testenv.StartRedis(t).URL()+"'}").asProxy().start())
	})
}

func TestARaisedBudgetHoldsAcrossARestartAndEnds(t *testing.T) {
	onEachStore(t, "ladder: {ban_budget: 1}", func(t *testing.T, r *rig) {
		scans := func(from string, first int) schemas.Action {
			r.feed(scanAs(from, r.now(), "curl/8.5.0", first))
			return r.hardest(from)
		}
		wantEqual(t, "within the budget", scans("203.0.1.1", 0), schemas.Ban)
		wantEqual(t, "beyond it", scans("203.0.2.1", 0), schemas.Challenge)
		raise := func(order admin.BudgetOrder) error {
			order.Author = "on-call"
			_, err := r.client.Budget(t.Context(), order)
			return err
		}
		wantStatus(t, raise(admin.BudgetOrder{Bans: 1}), http.StatusConflict, "no more than ladder.ban_budget")
		wantStatus(t, raise(admin.BudgetOrder{Bans: 5, Site: "shop"}), http.StatusConflict, "no site")
		check(t, raise(admin.BudgetOrder{Bans: 5, For: "10m"}))
		wantEqual(t, "the same scanner after the raise", scans("203.0.2.1", scanLines), schemas.Ban)
		check(t, r.stop())
		wantEqual(t, "bans left after a restart", r.start().status().Sites[0].BansLeft, 3)
		r.advance(10 * time.Minute)
		wantEqual(t, "after the raise has ended", scans("203.0.3.1", 0), schemas.Challenge)

		check(t, raise(admin.BudgetOrder{Bans: 9, For: "5h"}))
		check(t, raise(admin.BudgetOrder{Reset: true}))
		check(t, r.stop())
		wantEqual(t, "the budget after a reset", r.start().status().Sites[0].BanBudget, 1)
	})
}

func TestAnUndoLiftsAndIsNotDecidedAgain(t *testing.T) {
	onEachStore(t, "", func(t *testing.T, r *rig) {
		const earlier, allowed = "203.0.1.1", "192.0.2.9"
		r.feed(scan(earlier, r.now()))
		r.advance(10 * time.Minute)
		r.feed(scan(scanner, r.now()))
		r.order(admin.Ban, bystander, "1h")
		r.order(admin.Allow, allowed, "1h")
		r.advance(time.Second)
		order := admin.UndoOrder{Since: "12:05", Author: "on-call"}
		plan, err := r.client.PreviewUndo(t.Context(), order)
		check(t, err)
		r.wantVisit(page(scanner), http.StatusForbidden)
		done, err := r.client.Undo(t.Context(), order)
		check(t, err)
		for _, receipt := range []admin.UndoReceipt{plan, done} {
			wantEqual(t, "decisions, subjects and strikes", fmt.Sprint(receipt.Lifted.Total, receipt.Subjects, receipt.Strikes), "2 2 1")
		}
		wantEqual(t, "labels", len(r.labels()), 0)
		for range 2 {
			r.advance(5 * time.Second)
			r.feed([]string{line(scanner, r.now(), "GET /one-more.php", 404, "curl/8.5.0")})
			r.wantVisit(page(scanner), http.StatusOK)
			r.wantVisit(page(bystander), http.StatusOK)
			r.wantVisit(page(earlier), http.StatusForbidden)
			wantEqual(t, "decisions left", len(r.decisions()), 2)
			check(t, r.stop())
			r.start()
		}
		// New abuse counts, as a first offence.
		r.feed(scan(scanner, r.now()))
		if held := r.explain(scanner).Decisions; len(held) != 1 || held[0].Action != schemas.Ban || held[0].Strike != 1 {
			t.Errorf("after new abuse: %+v", held)
		}
	})
}

func TestAnUndoEndsACampaign(t *testing.T) {
	t.Parallel()
	r := newRig(t, "enforce: ban").start()
	r.feed(world(r.now(), sim.Onset+60, sim.Readers, sim.Stuffing))
	done, err := r.client.Undo(t.Context(), admin.UndoOrder{Since: "1h", Author: "on-call"})
	if err != nil || done.ByRule["campaign.member"] == 0 {
		t.Fatalf("got %+v, %v", done, err)
	}
	r.advance(time.Minute)
	r.feed(world(r.now(), 55, sim.Readers))
	if left := r.decisions(); len(left) > 0 {
		t.Errorf("decided again: %+v", left[0])
	}
}

// fill gives a rig that has not started so many challenges, each with its strike.
func (r *rig) fill(count int) {
	var change store.Change
	for i := range count {
		d := schemas.Decision{
			ID: fmt.Sprintf("%016x", i), Site: "default", Subject: schemas.AddressSubject(netip.AddrFrom4([4]byte{10, byte(i >> 16), byte(i >> 8), byte(i)})),
			Action: schemas.Challenge, Start: r.now(), Expires: r.now().Add(time.Hour), Strike: 1, Evidence: schemas.Evidence{Detector: "flood", Rule: "flood.repeat"},
		}
		standing := store.Standing{Site: d.Site, Subject: d.Subject, Strikes: 1, CleanSince: d.Expires, ForgetAt: d.Expires, StruckAt: [8]uint32{uint32(d.Start.Unix())}}
		change.Put, change.Standings = append(change.Put, d), append(change.Standings, standing)
	}
	file, err := sqlitestore.Open(r.path("data", decisionsFile))
	check(r.t, err)
	check(r.t, file.Apply(r.t.Context(), change))
	check(r.t, file.Close())
}

func TestALargeUndoGoesInPartsAndLosesNothing(t *testing.T) {
	t.Parallel()
	const count = 9000
	r := newRig(t, "enforce: ban")
	r.fill(count)
	r.start()
	done, err := r.client.Undo(t.Context(), admin.UndoOrder{Since: "1m", Rule: "flood", Author: "on-call"})
	check(t, err)
	wantEqual(t, "decisions and strikes", fmt.Sprint(done.Lifted.Total, done.Strikes, len(done.Lifted.First)), fmt.Sprint(count, count, admin.MaxListed))
	wantEqual(t, "lost records", r.status().Storage.Lost, 0)
	wantEqual(t, "stored decisions", len(r.stored()), 0)
	rows := slices.DeleteFunc(r.auditRows(), func(row schemas.AuditRecord) bool { return row.Rule != actions.RuleUndo })
	wantEqual(t, "rows in the audit", len(rows), count)
}
