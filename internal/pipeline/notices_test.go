package pipeline

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/schemas"
)

func notice(at time.Duration, rule string) *schemas.Event {
	return &schemas.Event{Time: sim.Epoch.Add(at), Client: netip.IPv4Unspecified(), Note: true, Notice: schemas.Notice{Rule: rule, Summary: "It failed."}}
}

func TestAGatesNoticeIsRecordedAndIsNoTraffic(t *testing.T) {
	tr, ofUser := newTrial(), notice(0, "hot_key.limited")
	ofUser.Site, ofUser.User = "example.com", "u1"
	for _, e := range []*schemas.Event{notice(0, "breaker.opened"), notice(0, "breaker.opened"), ofUser, notice(0, "<b>no rule</b>")} {
		tr.Process(e)
	}
	rows := tr.finish().ofKind(schemas.AuditGate)
	var got []string
	for _, d := range rows {
		got = append(got, fmt.Sprint(d.Site, " ", d.Rule, " ", d.Subject.ID))
	}
	if fmt.Sprintf("%q", got) != `["* breaker.opened " "* breaker.opened " "default hot_key.limited u1"]` || rows[0].ID != rows[1].ID || rows[0].ID == rows[2].ID {
		t.Fatalf("got %+v", rows)
	}
	if stats := tr.Stats(); stats.Events != 0 || stats.Subjects != 0 {
		t.Errorf("the notices counted as traffic: %+v", stats)
	}
}

func TestNoticesCannotFillTheAudit(t *testing.T) {
	tr := newTrial()
	for i := range 4000 {
		tr.Process(notice(time.Duration(i)*30*time.Millisecond, "breaker.opened"))
	}
	if got := len(tr.finish().ofKind(schemas.AuditGate)); got != 2*maxGateNotices {
		t.Errorf("two minutes gave %d rows", got)
	}
}
