package daemon

import (
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/schemas"
)

func TestReport09PardonClearsTheEvidence(t *testing.T) {
	r := newRig(t, "enforce: ban").start()
	r.feed(scan(scanner, r.now()))
	network := r.order(admin.Ban, "203.0.113.0/24", "10m").Decision
	receipt := r.order(admin.Unban, scanner, "")
	if receipt.Lifted.Total != 1 || receipt.Lifted.First[0].Action != schemas.Ban || len(receipt.Remaining) != 1 || receipt.Remaining[0].ID != network.ID {
		t.Fatalf("got %+v", receipt)
	}
	r.order(admin.Unban, network.ID, "")

	r.advance(5 * time.Second)
	r.feed(scanAs(scanner, r.now(), "curl/8.5.0", scanLines)[:2])
	if decisions := r.decisions(); len(decisions) > 0 {
		t.Errorf("the old evidence counted again: %+v", decisions)
	}
}

func TestAllowAndRevoke(t *testing.T) {
	r := newRig(t, "enforce: ban").start()
	r.feed(scan(scanner, r.now()))
	allowed := r.order(admin.Allow, scanner, "1h")
	r.advance(time.Minute)
	r.feed(scanAs(scanner, r.now(), "curl/8.5.0", scanLines))
	if allowed.Lifted.Total != 1 || r.hardest(scanner) != schemas.Allow {
		t.Errorf("the allow should lift the ban and prevent another: %+v", allowed)
	}
	if receipt := r.order(admin.Unban, scanner, ""); receipt.Lifted.Total != 0 || len(receipt.Remaining) != 1 {
		t.Errorf("an unban of the address should leave its allow: %+v", receipt)
	}
	if receipt := r.order(admin.Unban, strings.ToUpper(allowed.Decision.ID), ""); receipt.Lifted.Total != 1 || len(r.decisions()) > 0 {
		t.Errorf("an unban of the allow's id should end it: %+v", receipt)
	}
}

func TestIDsOfEndedDecisions(t *testing.T) {
	r := newRig(t, "enforce: ban").start()
	r.feed(scan(scanner, r.now()))
	history := r.explain(scanner).History
	superseded := history[slices.IndexFunc(history, func(row schemas.AuditRecord) bool { return row.Action < schemas.Ban })].ID
	manual := r.order(admin.Ban, "user:guest", "1m").Decision.ID
	r.advance(2 * time.Minute)
	r.tick()
	for id, want := range map[string]string{superseded: scanner, manual: "user:guest"} {
		if x := r.explain(id); x.Subject.String() != want || x.Record.ID != id {
			t.Errorf("%s resolves to %q, want %s", id, x.Subject, want)
		}
	}

	r.advance(5 * time.Hour)
	r.until("the ended ban is pruned", func() bool { return r.explain(manual).Subject == schemas.Subject{} })
	if x := r.explain(manual); x.Record.ID != manual || len(x.History) != 1 {
		t.Errorf("the audit should still explain it: %+v", x)
	}
	_, err := r.client.Order(t.Context(), admin.Ban, admin.Order{Subject: manual, Author: "on-call"})
	wantStatus(t, err, http.StatusNotFound, "only a hash")
	if got := r.order(admin.Ban, superseded, "1h").Subject.String(); got != scanner {
		t.Errorf("a subject with a strike should still resolve, got %q", got)
	}

	r.advance(8 * 24 * time.Hour)
	r.until("the audit is pruned of all but the ban's label", func() bool {
		rows := r.auditRows()
		return len(rows) == 1 && rows[0].Kind == schemas.AuditLabel
	})
	_, err = r.client.Explain(t.Context(), manual)
	wantStatus(t, err, http.StatusNotFound, "no decision has the id")
}

func TestExplainAndPardonACampaign(t *testing.T) {
	r := newRig(t, "enforce: ban").start()
	// A minute into the attack, the campaign's decision and its members' are all in force.
	r.feed(world(r.now(), sim.Onset+60, sim.Readers, sim.Stuffing))
	decisions := r.decisions()
	at := slices.IndexFunc(decisions, func(d schemas.Decision) bool { return d.Subject.Kind == schemas.KindCampaign })
	if at < 0 {
		t.Fatalf("no campaign among %d decisions", len(decisions))
	}
	campaign := decisions[at].Subject
	x := r.explain(campaign.ID)
	if x.Subject != campaign || len(x.Decisions) == 0 || x.Related.Total == 0 || len(x.History) == 0 {
		t.Fatalf("got %+v", x)
	}
	member := x.Related.First[0].Subject.String()
	isCampaign := func(d schemas.Decision) bool { return d.Subject == campaign }
	if !slices.ContainsFunc(r.explain(member).Related.First, isCampaign) || !slices.ContainsFunc(r.order(admin.Unban, member, "").Remaining, isCampaign) {
		t.Error("a member's explanation and pardon should name its campaign's decision")
	}
	lifted := r.order(admin.Unban, campaign.String(), "").Lifted
	if after := r.explain(campaign.String()); lifted.Total < 2 || len(after.Decisions)+after.Related.Total > 0 {
		t.Errorf("lifted %d, and left %+v", lifted.Total, after.Related)
	}
}

func TestHistoryIsFoundUnderARetiredKey(t *testing.T) {
	t.Setenv("TEST_NEW_KEY", "a-new-key-of-sufficient-length")
	r := newRig(t, "enforce: ban").start()
	r.feed(scan(scanner, r.now()))
	check(t, r.stop())
	r.configure("audit: {hash_key: {env: TEST_NEW_KEY}, retired_hash_keys: [{file: data/hash.key}]}")
	if x := r.start().explain(scanner); !slices.ContainsFunc(x.History, isBan) || len(x.Decisions) != 1 {
		t.Errorf("got %+v", x)
	}
	wantText(t, r.logs.String(), "the hash key has changed")
}

func TestOrdersAreAnsweredDuringABacklog(t *testing.T) {
	r := newRig(t, "enforce: ban").start()
	// Batches stand ready without end, so an order that waited for a backlog to clear would never be answered.
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		f := newIntake(r.daemon.intakes[0].Source, checkpointHead{}, r.now())
		for f.preparer = r.daemon.loop.core.NewPreparer(); ; {
			select {
			case <-stop:
				return
			default:
				r.daemon.deliver(f, busyBatch(r.now()))
			}
		}
	}()
	defer func() { close(stop); <-stopped }()
	r.untilEvents(1)
	if r.order(admin.Ban, scanner, "10m"); r.hardest(scanner) != schemas.Ban {
		t.Error("the ban is not in force")
	}
}

func TestOrderOnAnIdentityThatNoInputTrusts(t *testing.T) {
	for yaml, wantNote := range map[string]bool{
		"":                              true,
		"input: {trust_identity: true}": false,
		"sources: {tail: [{path: other.log, input: {trust_identity: true}}]}":                       false,
		"input: {trust_identity: true}\nsources: {tail: [{path: access.log, input: {site: shop}}]}": true,
	} {
		r := newRig(t, "enforce: ban\n"+yaml).start()
		for _, receipt := range []admin.Receipt{r.order(admin.Ban, "user:guest", "1h"), r.order(admin.Allow, "device:d1", "1h")} {
			if strings.Contains(strings.Join(receipt.Notes, " "), "trust_identity") != wantNote {
				t.Errorf("with %q, an order on %s has the notes %q", yaml, receipt.Subject, receipt.Notes)
			}
		}
		if notes := r.order(admin.Ban, scanner, "1h").Notes; len(notes) > 0 {
			t.Errorf("a ban on an address has the notes %q", notes)
		}
	}
}
