package actions

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/levee/levee/schemas"
)

func (r *rig) undo(since, after time.Duration, rule string) (strikes int) {
	undo := &Undo{Order: Order{Site: schemas.AllSites, At: start.Add(after), Author: "ops"}, Since: start.Add(since), Rule: rule}
	for _, u := range r.PlanUndo(undo) {
		r.Undo(undo, u)
		strikes += u.Strikes
	}
	r.Take()
	return strikes
}

func TestAnUndoTakesBackOnlyTheStrikesSinceItsTime(t *testing.T) {
	r := newRig(t)
	r.decide(finding(abuser, 0, schemas.Challenge), Facts{}, "challenge 1h0m0s")
	r.decide(finding(abuser, day, schemas.Challenge), Facts{}, "challenge 4h0m0s")
	r.decide(finding(abuser, 2*day, schemas.Challenge), Facts{}, "challenge 16h0m0s")
	r.decide(finding(abuser, 2*day+time.Minute, schemas.Ban), Facts{}, "ban 64h0m0s")
	at := 2*day + time.Hour
	if strikes := r.undo(day, at, "scan"); strikes != 0 || len(r.InForce(start.Add(at))) != 1 {
		t.Fatalf("an undo of another rule took %d strikes", strikes)
	}
	// One of the two belongs to a decision that has ended.
	if strikes := r.undo(day, at, ""); strikes != 2 || len(r.InForce(start.Add(at))) != 0 {
		t.Fatalf("took %d strikes, and left %v", strikes, r.InForce(start.Add(at)))
	}
	if strikes := r.undo(day, at, ""); strikes != 0 {
		t.Errorf("a second undo took %d strikes", strikes)
	}
	r.decide(finding(abuser, at, schemas.Ban), Facts{})
	r.decide(finding(abuser, at+time.Minute, schemas.Challenge), Facts{}, "challenge 4h0m0s")
}

func TestAWaitingBanOutlastsMilderFindingsAndAsksOnce(t *testing.T) {
	r := newRig(t)
	r.settings.Ladder.ConfirmBans = true
	r.decide(finding(abuser, 0, schemas.Challenge), Facts{}, "challenge 1h0m0s")
	r.decide(finding(abuser, time.Minute, schemas.Ban), Facts{}, "challenge 4h0m0s "+GuardWaiting)
	r.decide(finding(abuser, 2*time.Minute, schemas.Ban), Facts{}, "finding "+GuardWaiting)
	r.decide(finding(abuser, 3*time.Hour, schemas.Challenge), Facts{}, "challenge 4h0m0s")
	if held := r.InForce(start.Add(3 * time.Hour)); len(held) != 2 || held[0].Guard != GuardWaiting || held[0].Strike != 1 {
		t.Errorf("in force: %+v", held)
	}
}

func TestRouteChallengesAreBounded(t *testing.T) {
	r := newRig(t)
	challenge := func(n int) error {
		_, err := r.ChallengeRoute(Order{Site: "default", At: start, For: time.Hour, Author: "ops"}, schemas.Traits{Route: fmt.Sprint("/", n), Pattern: true})
		return err
	}
	for n := range maxRouteChallenges {
		if err := challenge(n); err != nil {
			t.Fatal(err)
		}
	}
	if more, again := challenge(maxRouteChallenges), challenge(0); !errors.Is(more, ErrRefused) || again != nil {
		t.Errorf("one more gave %v, and one of them again %v", more, again)
	}
}
