package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/schemas"
)

func TestStatusShowsWebSocketsOnlyWhereThereAreAny(t *testing.T) {
	for want, sockets := range map[string]admin.WebSockets{
		"": {},
		"WebSockets|2 open, 0 of them guarded; closed by the gate: none\n": {Open: 2},
		"WebSockets|3 open, 1 of them guarded; closed by the gate: 1 banned, 2 no join\n" +
			"|messages: 1,200 allowed, 7 over quota\n|failed checks: 4 json depth; refusals left undone: 4\n": {
			Open: 3, Guarded: 1, Spared: 4, Closed: map[string]uint64{"no_join": 2, "banned": 1}, Faults: map[string]uint64{"json_depth": 4},
			Messages: map[string]map[schemas.GateOutcome]uint64{
				"join": {schemas.GateAllowed: 200, schemas.GateOverQuota: 7}, "other": {schemas.GateAllowed: 1000, schemas.GateMalformed: 0},
			},
		},
	} {
		var got strings.Builder
		showEnforcers(func(label, format string, args ...any) {
			fmt.Fprintln(&got, label+"|"+fmt.Sprintf(format, args...))
		}, &admin.Status{Gate: &admin.Gate{WebSockets: sockets}})
		if _, rest, _ := strings.Cut(got.String(), " dropped\n"); rest != want {
			t.Errorf("got\n%swant it to end with\n%s", got.String(), want)
		}
	}
}
