package daemon

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/schemas"
)

func (r *rig) labels() []schemas.AuditRecord {
	r.t.Helper()
	labels, err := r.client.Labels(r.t.Context(), admin.LabelQuery{Limit: audit.MaxLimit})
	check(r.t, err)
	return labels
}

func (r *rig) waiting() []schemas.Decision {
	r.t.Helper()
	waiting, err := r.client.Waiting(r.t.Context())
	check(r.t, err)
	return waiting.First
}

func TestBansWaitForAPerson(t *testing.T) {
	onEachStore(t, "ladder: {confirm_bans: true}", func(t *testing.T, r *rig) {
		r.feed(scan(scanner, r.now()))
		check(t, r.stop())
		waiting := r.start().waiting()
		if len(waiting) != 1 || r.hardest(scanner) != schemas.Challenge || waiting[0].Guard != actions.GuardWaiting || !r.isChallenged(page(scanner)) {
			t.Fatalf("waiting: %+v", waiting)
		}
		wantEqual(t, "levee_waiting_bans", r.metric("levee_waiting_bans"), 1)
		wantText(t, r.warnings(), "wait for a person")

		hash := r.daemon.folder.keys.Digests(waiting[0].Subject)[0]
		receipt := r.order(admin.Confirm, "hash:"+hash.String(), "")
		wantEqual(t, "the ban's end", receipt.Members.Made.First[0].Expires, r.now().Add(4*time.Hour))
		check(t, r.stop())
		r.start().wantVisit(page(scanner), http.StatusForbidden)
		wantEqual(t, "the step", r.hardest(scanner), schemas.Ban)
		wantEqual(t, "bans that wait", len(r.waiting()), 0)
		wantEqual(t, "bans by a second confirmation", r.order(admin.Confirm, scanner, "").Members.Made.Total, 0)

		// The person thinks again.
		r.advance(time.Second)
		r.order(admin.Unban, scanner, "")
		r.wantVisit(page(scanner), http.StatusOK)
		labels := r.labels()
		if len(labels) != 2 || labels[0].Action != schemas.Allow || labels[1].Action != schemas.Ban {
			t.Fatalf("labels: %+v", labels)
		}
		for _, label := range labels {
			if label.DecisionID != waiting[0].ID || label.Rule != waiting[0].Rule || label.SubjectHash != hash || len(label.Reasons) == 0 ||
				label.Author != "on-call" || label.Expires.Sub(label.Time) != 365*24*time.Hour {
				t.Errorf("label: %+v", label)
			}
		}
	})
}

func TestOnlyVerdictsOnSuspectsAreLabels(t *testing.T) {
	t.Parallel()
	r := newRig(t, "enforce: ban").start()
	_, err := r.client.Order(t.Context(), admin.Confirm, admin.Order{Subject: bystander, Author: "on-call"})
	wantStatus(t, err, http.StatusConflict, "holds nothing against it")
	_, err = r.client.Order(t.Context(), admin.Unban, admin.Order{Subject: "hash:0123456789abcdef0123456789abcdef", Author: "on-call"})
	wantStatus(t, err, http.StatusNotFound, "has the hash")
	wantEqual(t, "labels for a stranger", r.order(admin.Ban, bystander, "1h").Labels+r.order(admin.Unban, bystander, "").Labels, 0)

	r.feed(scan(scanner, r.now()))
	wantEqual(t, "labels for a suspect's ban", r.order(admin.Ban, scanner, "1h").Labels, 1)
	// The next day, its decisions are only in the audit.
	r.advance(24 * time.Hour)
	wantEqual(t, "labels for a late pardon", r.order(admin.Unban, scanner, "").Labels, 1)
	r.advance(time.Second)
	wantEqual(t, "labels for the same pardon again", r.order(admin.Unban, scanner, "").Labels, 0)
	wantEqual(t, "bans by a late confirmation", r.order(admin.Confirm, scanner, "").Members.Made.Total, 1)

	check(t, r.daemon.folder.audit.Prune(t.Context(), r.now().Add(300*24*time.Hour)))
	wantEqual(t, "labels beyond the ordinary retention", len(r.labels()), 3)
}

func TestOrdersOnAWholeCampaign(t *testing.T) {
	t.Parallel()
	const office = "192.0.2.44"
	r := newRig(t, behindLoopback).asProxy().start()
	r.feed(world(r.now(), sim.Onset+60, sim.Readers, sim.Stuffing))
	members := slices.DeleteFunc(r.decisions(), func(d schemas.Decision) bool { return d.Rule != "campaign.member" })
	campaign, member := "campaign:"+members[0].Campaign, members[0].Subject.String()
	shared := members[0]
	shared.ID, shared.Guard, shared.Traits = "00000000000000aa", "shared_address", schemas.Traits{Route: "/login"}
	check(t, shared.Subject.UnmarshalText([]byte(office)))
	check(t, r.daemon.onCore(t.Context(), func(core *pipeline.Core) { core.Restore(store.State{Decisions: []schemas.Decision{shared}}) }))

	receipt := r.order(admin.Confirm, campaign, "")
	if m := receipt.Members; m.Made.Total != len(members) || !slices.Equal(m.FirstLeftOut, []pipeline.LeftOut{{Subject: shared.Subject, Guard: shared.Guard}}) {
		t.Fatalf("of %d members, banned %d and left out %v", len(members), m.Made.Total, m.FirstLeftOut)
	}
	wantEqual(t, "labels of the members, the office and the campaign", len(r.labels()), len(members)+2)
	wantEqual(t, "a member's step", r.hardest(member), schemas.Ban)
	r.wantVisit(page(member), http.StatusForbidden)
	r.wantVisit(page(office), http.StatusOK)

	r.advance(time.Second)
	receipt = r.order(admin.Allow, campaign, "1h")
	wantEqual(t, "allows", receipt.Members.Made.Total, len(members)+1)
	wantEqual(t, "labels", receipt.Labels, len(members)+2)
	r.wantVisit(page(member), http.StatusOK)
	for _, d := range r.decisions() {
		if d.Action != schemas.Allow || d.Subject.Kind != schemas.KindAddress {
			t.Fatalf("after the allow: %+v", d)
		}
	}
}
