package daemon

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/incident"
	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/internal/testenv"
)

type notice struct {
	Type string
	Data struct {
		Severity, Summary string
		Incident          incident.Incident
	}
}

func withWebhook(t *testing.T, yaml string) (*rig, *testenv.Inbox) {
	inbox := testenv.StartInbox(t)
	t.Setenv("HOOK", inbox.URL)
	return newRig(t, yaml+"notify: {webhooks: [{name: chat, url: {env: HOOK}}]}\n"), inbox
}

// awaitNotices waits for the first of a type, and gives all.
func (r *rig) awaitNotices(inbox *testenv.Inbox, kind string) (notices []notice) {
	r.t.Helper()
	r.until("a webhook tells of "+kind, func() bool {
		notices = nil
		for _, post := range inbox.Posts() {
			notices = append(notices, notice{})
			check(r.t, json.Unmarshal(post.Body, &notices[len(notices)-1]))
		}
		return slices.ContainsFunc(notices, func(n notice) bool { return n.Type == kind })
	})
	return notices
}

func TestAnAttackIsToldOnceAndAsTheAuditHasIt(t *testing.T) {
	r, inbox := withWebhook(t, "enforce: ban\n")
	r.start().feed(world(r.now(), int(sim.Onset)+100, sim.Readers, sim.Botnet, sim.Flood, sim.Scanner))
	r.awaitNotices(inbox, "incident.opened")
	r.advance(2 * time.Minute)
	r.tick()
	wantEqual(t, "the count of incidents", r.metric(`levee_incidents_total{site="default"}`), 1)
	check(t, r.stop())

	r.start().advance(incident.Quiet)
	notices := slices.DeleteFunc(r.awaitNotices(inbox, "incident.ended"), func(n notice) bool { return n.Type == "incident.escalated" })
	var rows []incident.Activity
	for _, record := range r.auditRows() {
		if activity, counts := incident.ActivityOf(&record); counts {
			rows = append(rows, activity)
		}
	}
	want := incident.Group(rows, r.now())
	if len(notices) != 2 || len(want) != 1 || !reflect.DeepEqual(notices[1].Data.Incident, want[0]) {
		t.Fatalf("\nwebhooks %+v\n   audit %+v", notices, want)
	}
	wantText(t, want[0].Summary, "A flood and a campaign of", "requests a minute")
	for _, decision := range r.decisions() {
		for _, post := range inbox.Posts() {
			if prefix := decision.Subject.Prefix; prefix.IsValid() {
				r.search("a webhook", post.Body, prefix.Addr().String())
			}
		}
	}
}

func TestScannersPageNobodyUntilTheBudgetIsUsedUp(t *testing.T) {
	r, inbox := withWebhook(t, "enforce: ban\nladder: {ban_budget: 3}\n")
	r.start()
	for i := range 5 {
		r.feed(scan(fmt.Sprint("203.0.", 113+i, ".7"), r.now()))
	}
	notices := r.awaitNotices(inbox, "alert")
	if len(notices) != 1 || notices[0].Data.Severity != "critical" {
		t.Fatalf("got %+v", notices)
	}
	wantText(t, notices[0].Data.Summary, "site default: the budget of 3 bans an hour is used up")
}

func (r *rig) series() (names []string) {
	_, body := r.get("/metrics")
	for line := range strings.Lines(body) {
		if strings.HasPrefix(line, "levee_") {
			names = append(names, line[:strings.LastIndexByte(line, ' ')])
		}
	}
	return names
}

func TestHostileTrafficAddsNoSeries(t *testing.T) {
	r, _ := withWebhook(t, behindLoopback+"input: {trust_identity: true}\n")
	before := r.asProxy().start().series()
	var lines []string
	for i := range 3000 {
		name := word(i)
		lines = append(lines, fmt.Sprintf(`{"levee":1,"time":%q,"ip":"203.0.%d.%d","site":"%[4]s.example","method":%[4]q,"path":"/%[4]s/x","status":%[5]d,`+
			`"user_agent":%[4]q,"user":%[4]q,"tenant":%[4]q,"message_type":%[4]q}`+"\n", r.now().Format(time.RFC3339), i%20, i%3, name, 400+i%20))
	}
	r.feed(lines)
	r.feed(scan(scanner, r.now()))
	for i := range 50 {
		r.visit(visit{fmt.Sprint("198.51.100.", i), strings.ToUpper(word(i)), "/" + word(i), word(i)})
	}
	r.order(admin.Ban, "user:"+word(1), "1h")
	if r.metric(`levee_rule_decisions_total{rule="scan.paths"}`) == 0 || r.metric(`levee_rule_decisions_total{rule="manual"}`) != 1 {
		t.Error("the traffic led to no decision")
	}
	for _, name := range r.series() {
		// An order for all sites has the one site that is not in the config.
		if !slices.Contains(before, name) && !strings.Contains(name, `site="*"`) {
			t.Errorf("%s is new", name)
		}
	}
}

func TestSpansReachACollector(t *testing.T) {
	collector := testenv.StartInbox(t)
	t.Setenv("TOKEN", "the collector's")
	r := newRig(t, fmt.Sprintf("%straces: {endpoint: %q, token: {env: TOKEN}, share: 0}", behindLoopback, collector.URL)).asProxy().start()
	r.feed(scan(scanner, r.now()))
	r.wantVisit(page(bystander), http.StatusOK)
	r.wantVisit(visit{scanner, http.MethodGet, "/canary?canary", aBrowser}, http.StatusForbidden)
	r.until("the span is sent", func() bool { return r.metric(`levee_trace_spans_total{outcome="sent"}`) == 1 })

	post := collector.Posts()[0]
	var traces tracepb.TracesData
	check(t, proto.Unmarshal(post.Body, &traces))
	got := map[string]string{"path": post.Path, "type": post.Header.Get("Content-Type"), "token": post.Header.Get("Authorization")}
	batch := traces.GetResourceSpans()[0]
	for _, attribute := range append(batch.GetResource().GetAttributes(), batch.GetScopeSpans()[0].GetSpans()[0].GetAttributes()...) {
		got[attribute.GetKey()] = attribute.GetValue().GetStringValue()
	}
	for key, want := range map[string]string{
		"path": "/v1/traces", "type": "application/x-protobuf", "token": "Bearer the collector's",
		"service.name": "levee", "levee.verdict": "banned", "levee.rule": "scan.paths",
	} {
		wantEqual(t, key, got[key], want)
	}
	wantEqual(t, "the subject of the span's decision", r.explain(got["levee.decision.id"]).Subject.String(), scanner)
	r.search("a span", post.Body, scanner, "canary")
}
