package pipeline

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/levee/levee/internal/sim"
	"github.com/levee/levee/internal/tombstone"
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

func TestNoticesOnClientsDoNotCrowdOutThoseOnTheGate(t *testing.T) {
	tr := newTrial()
	for i := range 2 * maxGateNotices {
		e := notice(0, "websocket.flood")
		e.User = fmt.Sprint(i)
		tr.Process(e)
	}
	tr.Process(notice(time.Second, "breaker.opened"))
	if rows := tr.finish().ofKind(schemas.AuditGate); len(rows) != maxGateNotices+1 {
		t.Errorf("there are %d rows, of which the last is %s", len(rows), rows[len(rows)-1].Rule)
	}
}

func TestANoticeOnItsWayToTheCourtIsForgottenToo(t *testing.T) {
	hashes := func(s schemas.Subject) []schemas.Digest {
		return []schemas.Digest{xxh3.HashString128(s.String()).Bytes()}
	}
	court := NewFleetCourt(enforcing(), Options{Forgotten: tombstone.NewRegister(hashes, time.Hour)}, 1)
	court.Erase(subject("user:ann"), sim.Epoch.Add(time.Second))
	for _, user := range []string{"user:ann", "user:bob"} {
		if err := court.Hear(0, &Report{Notice: &GateNotice{Time: sim.Epoch, Subject: subject(user)}}); err != nil {
			t.Fatal(err)
		}
	}
	if entries := court.Take().Entries; len(entries) != 1 || entries[0].Decision.Subject.ID != "bob" {
		t.Errorf("got %+v", entries)
	}
}
