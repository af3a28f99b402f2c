package actions

import (
	"testing"
	"time"

	"github.com/levee/levee/schemas"
)

func onPass(who string, after time.Duration) *schemas.Finding {
	f := finding(who, after, schemas.Challenge)
	f.VoidsPasses = true
	return f
}

func easing(who string, solved, after time.Duration) *schemas.Finding {
	f := finding(who, after, schemas.Limit)
	f.Eases, f.Since = true, start.Add(solved)
	return f
}

func TestVoidingReplacesAChallengeAndOutlivesItsRenewal(t *testing.T) {
	r := newRig(t)
	r.decide(finding(abuser, 0, schemas.Challenge), Facts{}, "challenge 1h0m0s")
	r.decide(onPass(abuser, time.Minute), Facts{}, "challenge 1h0m0s")
	if held := r.InForce(start.Add(time.Minute)); len(held) != 1 || !held[0].VoidsPasses || held[0].Strike != 1 {
		t.Fatalf("got %+v", held)
	}
	r.decide(finding(abuser, 40*time.Minute, schemas.Challenge), Facts{}, "challenge 4h0m0s")
	if held := r.InForce(start.Add(40 * time.Minute)); len(held) != 2 || !held[0].VoidsPasses || held[1].VoidsPasses {
		t.Errorf("got %+v", held)
	}
	r.decide(onPass("pass:p1", 0), Facts{}, "challenge 24h0m0s")
}

func TestEasingLiftsOnlyTheChallengeThatWasSolved(t *testing.T) {
	r := newRig(t)
	for _, who := range []string{abuser, "192.0.2.1"} {
		r.decide(finding(who, time.Minute, schemas.Challenge), Facts{}, "challenge 1h0m0s")
	}
	r.decide(onPass("192.0.2.2", 0), Facts{}, "challenge 1h0m0s")
	r.decide(finding("192.0.2.3", 0, schemas.Ban), Facts{}, "ban 4h0m0s")

	r.decide(easing("192.0.2.1", 0, 7*time.Minute), Facts{})
	for _, who := range []string{"192.0.2.2", "192.0.2.3", "192.0.2.4"} {
		r.decide(easing(who, 2*time.Minute, 7*time.Minute), Facts{})
	}
	r.decide(easing(abuser, 2*time.Minute, 7*time.Minute), Facts{}, "limit 10m0s")
	r.verdict(abuser, 8*time.Minute, schemas.Limit)
	r.decide(finding(abuser, 9*time.Minute, schemas.Challenge), Facts{}, "challenge 4h0m0s")
}

func TestALimitOnManyPeopleAllowsMore(t *testing.T) {
	for name, test := range map[string]struct {
		who    string
		shared bool
		agent  string
		want   float64
	}{
		"an address": {abuser, false, "", 120}, "one agent of many": {abuser, true, "curl", 120},
		"a shared address": {abuser, true, "", 960}, "a network": {"192.0.2.0/24", false, "", 960},
	} {
		r, f := newRig(t), finding(test.who, 0, schemas.Limit)
		f.Shared, f.Traits.Agent, f.PerMinute = test.shared, test.agent, 120
		r.Decide(f, Facts{})
		if got := r.InForce(start)[0].PerMinute; got != test.want {
			t.Errorf("%s may make %v requests a minute, want %v", name, got, test.want)
		}
	}
}
