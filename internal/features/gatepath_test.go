package features

import (
	"testing"

	"github.com/levee/levee/schemas"
)

func TestAGatesOwnURLsInALogAreNoServedPages(t *testing.T) {
	for path, want := range map[string]bool{
		"/.levee/challenge/verify": true, "/.levee/challenge/wait": true, "/.levee/challenge/land": true,
		"/.levee/challenge/../../login": false, "/.levee/challenge/%2e%2e": false, "/.levee/x/y": false, "/challenge/land": false,
	} {
		var o Observation
		NewObserver(1).Observe(&schemas.Event{Method: "GET", Path: path, Status: 204}, 0, &o)
		if o.Refused() != want {
			t.Errorf("%s is taken for the gate's: %t, want %t", path, o.Refused(), want)
		}
	}
}
