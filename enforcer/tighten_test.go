package enforcer

import (
	"testing"
	"time"

	"github.com/levee/levee/schemas"
)

func TestAnOpenCircuitTightensOnlyItsOwnRequests(t *testing.T) {
	f := newFused(t, withBreakers(Breaker{Name: "broken", Routes: []string{"/broken"}}), withQuotas(Quota{Name: "all", Limit: 20, Per: time.Hour}))
	f.crowd(30, "GET /broken")
	before := f.Stats().Outcomes
	f.admitted(15, suspect, "GET /broken")
	after := f.Stats().Outcomes
	if after[schemas.GateCircuitOpen]-before[schemas.GateCircuitOpen] != 10 || after[schemas.GateCrowded] != 5 || after[schemas.GateOverQuota] != 0 {
		t.Errorf("the outcomes went from %v to %v", before, after)
	}
	if got := f.admitted(20, suspect, "GET /"); got != 10 {
		t.Errorf("%d other requests passed, want the rest of the written quota", got)
	}
}
