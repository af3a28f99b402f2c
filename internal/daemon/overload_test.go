package daemon

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/collector/live"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/schemas"
)

// outrun has the file's intake take two seconds over each second of its log.
func (r *rig) outrun(seconds int, backlog bool) {
	// Until then, the tail's own goroutine uses the intake.
	r.until("the tail has said where it is", func() (said bool) {
		check(r.t, r.daemon.onCore(r.t.Context(), func(*pipeline.Core) { said = len(r.daemon.loop.checkpoints.positions) > 0 }))
		return said
	})
	const step = 250 * time.Millisecond
	for began := r.now(); r.now().Sub(began) < time.Duration(seconds)*time.Second; r.tick() {
		r.advance(step)
		r.daemon.deliver(r.daemon.intakes[0], live.Batch{Parsing: step, Backlog: backlog, Events: crowdAt(began.Add(r.now().Sub(began) / 2))})
	}
}

func crowdAt(at time.Time) (events []schemas.Event) {
	for i := range 50 {
		events = append(events, schemas.Event{Time: at, ClientName: word(i), Method: "GET", Path: fmt.Sprint("/api/", at.UnixMilli()), Status: 200})
	}
	return events
}

func TestAnOverloadIsShedInOrderAndTold(t *testing.T) {
	r := newRig(t, "enforce: ban").start()
	r.outrun(10, false)
	status := r.status()
	if s := status.Shedding; s.Stage != "senders" || s.Requests["senders"] == 0 || status.Events != 2000 {
		t.Fatalf("%d events, and %+v", status.Events, s)
	}
	wantText(t, r.warnings(), "input has outrun levee", "models are not trained", "slow abuse may be missed")
	if r.metric("levee_shed_depth") != 4 || r.metric(`levee_shed_requests_total{stage="senders"}`) != float64(status.Shedding.Requests["senders"]) {
		t.Error("the metrics differ from the status")
	}

	shedSoFar := status.Shedding.Requests["learning"]
	r.outrun(1, true)
	if now := r.status().Shedding.Requests["learning"]; now != shedSoFar {
		t.Errorf("%d requests of a backlog were shed", now-shedSoFar)
	}
	for range 4 {
		r.feed(scanAs(scanner, r.now(), "curl/8.5.0", int(r.status().Events)))
	}
	if r.hardest(scanner) != schemas.Ban || len(r.auditRows()) == 0 {
		t.Error("a fast scan is not banned and audited")
	}

	for range 5 {
		r.advance(10 * time.Second)
		r.tick()
	}
	var told []string
	for _, match := range regexp.MustCompile(`level=(\w+) msg="[^"]*" stage=(\w+)`).FindAllStringSubmatch(r.logs.String(), -1) {
		told = append(told, match[1]+" "+match[2])
	}
	const want = "WARN detail, WARN learning, WARN floods, WARN senders, INFO senders, INFO floods, INFO learning, INFO detail"
	if got := strings.Join(told, ", "); got != want || strings.Contains(r.warnings(), "outrun") {
		t.Errorf("the log has %s; warnings: %s", got, r.warnings())
	}
}

func TestNothingIsShed(t *testing.T) {
	for name, c := range map[string]struct {
		yaml    string
		backlog bool
	}{"when switched off": {yaml: "overload: {shed: false}"}, "of a backlog": {backlog: true}} {
		r := newRig(t, c.yaml).start()
		r.outrun(10, c.backlog)
		if s := r.status().Shedding; s.Depth != 0 || s.Requests["detail"] != 0 {
			t.Errorf("%s: %+v", name, s)
		}
	}
}

func TestDroppedDatagramsArePressure(t *testing.T) {
	var d Daemon
	sources := []sourceReport{{Source: admin.Source{Status: live.Status{Dropped: 3}}}}
	if first, second := d.pressure(sources), d.pressure(sources); !first.Losing || second.Losing {
		t.Errorf("got %+v and then %+v", first, second)
	}
}
