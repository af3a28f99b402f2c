package collector

import (
	"testing"

	"github.com/levee/levee/schemas"
)

func TestOnlyOwnEventsReportAGateOutcome(t *testing.T) {
	const (
		request = `"time":"2026-03-14T09:26:53Z","ip":"192.0.2.10","method":"GET","path":"/","status":403`
		claims  = `"gate":"challenged","pass":"p1","decision":"d1","deliberate":true,"excess_syns":9,"whole_network":true`
		own     = `{"levee":1,` + request + `,` + claims + `}`
		quoting = `2026/03/14 09:26:53 [error] 7#7: *1 open() "/srv/`
	)
	if e := parseOne(t, Options{}, own); e.Gate != schemas.GateChallenged || e.Pass != "p1" || e.Decision != "d1" || !e.Deliberate || e.Note ||
		e.ExcessSYNs != 9 || !e.WholeNetwork {
		t.Errorf("got %s", toJSON(e))
	}
	if e := parseOne(t, Options{}, `{"levee":1,`+request+`,"gate":"newer","note":true}`); e.Gate != "" || !e.Note {
		t.Errorf("got %s", toJSON(e))
	}
	for name, lines := range map[string][]string{
		"a gateway's keys":    {`{` + request + `,` + claims + `,"note":true}`},
		"levee's variables":   {`{` + request + `,"levee_gate":"challenged","levee_pass":"p1","levee_decision":"d1","levee_note":"1"}`},
		"a client's text":     {`{` + request + `,"message":` + quote(own) + `}`},
		"an error's new line": {quoting, own},
	} {
		p := newParser(t, Options{})
		var events []schemas.Event
		for _, line := range lines {
			events, _ = p.Parse(line, events)
		}
		if len(events) != 1 || events[0].Gate != "" || events[0].Pass != "" || events[0].Decision != "" || events[0].Deliberate || events[0].Note ||
			events[0].ExcessSYNs != 0 {
			t.Errorf("%s gave %+v", name, events)
		}
	}
}
