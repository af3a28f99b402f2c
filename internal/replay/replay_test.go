package replay

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/schemas"
)

func TestVerdictsGiveALineItsHardest(t *testing.T) {
	var out bytes.Buffer
	v := NewVerdicts(&out)
	v.Request(nil, 2, schemas.Limit, nil)
	v.Request(nil, 2, schemas.Ban, nil)
	v.Request(nil, 2, schemas.Allow, nil)
	v.Request(nil, 3, schemas.Allow, nil)
	if err := v.Flush(4); err != nil {
		t.Fatal(err)
	}
	v.Request(nil, 6, schemas.Challenge, nil)
	for range 2 {
		if err := v.Flush(7); err != nil {
			t.Fatal(err)
		}
	}
	if want := "skip\nban\nallow\nskip\nskip\nchallenge\nskip\n"; out.String() != want {
		t.Errorf("got %q, want %q", &out, want)
	}
}

func TestDecisionsAreInertAndOnlyDecisions(t *testing.T) {
	const agent = "\x1b\x7f\u009b\u202e"
	decision := schemas.Decision{ID: "1", Action: schemas.Challenge, Traits: schemas.Traits{Agent: agent}}
	var out bytes.Buffer
	d := NewDecisions(&out)
	d.Outcome(actions.Outcome{Entries: []actions.Entry{
		{Kind: schemas.AuditRefusal}, {Kind: schemas.AuditDecision, Decision: decision}, {Kind: schemas.AuditShadow},
	}})
	if err := d.Flush(0); err != nil {
		t.Fatal(err)
	}
	var got schemas.Decision
	if err := json.Unmarshal(out.Bytes(), &got); err != nil || got.Traits.Agent != agent || strings.ContainsAny(out.String(), agent) {
		t.Errorf("wrote %q, %v", &out, err)
	}
}

func TestAlertsAreCountedAndBounded(t *testing.T) {
	var result Result
	for i := range 3 * maxAlerts {
		result.alert("again", time.Unix(int64(i), 0))
		result.alert(strings.Repeat("x", i), time.Time{})
	}
	if first := result.Alerts[0]; len(result.Alerts) != maxAlerts || first.Times != 3*maxAlerts || first.First.Unix() != 0 {
		t.Errorf("kept %d, the first being %+v", len(result.Alerts), first)
	}
}
