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

func TestAClientWhoseMessagesKeepBeingLimitedGetsItsOwnBreaker(t *testing.T) {
	f := newFused(t, guarding(), upstreamBreaker, withQuotas(signalling))
	c := call(t, f.proxyTo(echoMessages, Server{}), suspect, "/ws")
	c.passing(aJoin)
	for range limitedPerMinute {
		c.want(aJoin, "rate_limited")
	}
	f.admitted(7, suspect, "GET /")
	f.admitted(3, suspect, "GET /broken")
	f.expect("after 3 failures of 10", f.via(suspect, "GET /"), 503)
}
