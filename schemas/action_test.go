package schemas_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/schemas"
)

func TestActionsAreOrderedAndNamed(t *testing.T) {
	ladder := []schemas.Action{schemas.Allow, schemas.Limit, schemas.Challenge, schemas.Ban}
	var again []schemas.Action
	text, err := json.Marshal(ladder)
	err = errors.Join(err, json.Unmarshal(text, &again))
	if err != nil || string(text) != `["allow","limit","challenge","ban"]` || !slices.Equal(again, ladder) || !slices.IsSorted(ladder) {
		t.Errorf("got %s, then %v, %v", text, again, err)
	}
	if err := new(schemas.Action).UnmarshalText([]byte("block")); !strings.Contains(fmt.Sprint(err), `"block" is not one of`) {
		t.Errorf("got %v", err)
	}
	if got := schemas.Action(9).String(); got != "action(9)" {
		t.Errorf("got %s", got)
	}
}

func TestDecisionIsInForceFromStartUntilExpiry(t *testing.T) {
	start := time.Unix(1e9, 0)
	decision := schemas.Decision{Start: start, Expires: start.Add(time.Hour)}
	for offset, want := range map[time.Duration]bool{-1: false, 0: true, time.Hour - 1: true, time.Hour: false} {
		if got := decision.InForce(start.Add(offset)); got != want {
			t.Errorf("%v after the start: got %t", offset, got)
		}
	}
}
