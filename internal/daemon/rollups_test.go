package daemon

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/rollup"
	"github.com/levee/levee/schemas"
)

// endMinutes lets enough time pass for the minutes so far to be written.
func (r *rig) endMinutes() {
	r.advance(time.Minute + 2*rollup.WaitSeconds*time.Second)
	r.until("the log is read to its end", func() bool {
		_, waiting := r.daemon.describeSources(r.now())
		return !waiting
	})
	r.tick()
	r.untilWritten()
}

func (r *rig) trafficRequests() (requests int64) {
	rows, err := r.daemon.folder.audit.Traffic(r.t.Context(), audit.Span{})
	check(r.t, err)
	for _, row := range rows {
		requests += row.Requests
	}
	return requests
}

func TestTrafficIsCountedOnce(t *testing.T) {
	r := newRig(t, "enforce: ban").start()
	lines := scan(scanner, r.now())
	r.feed(lines[:100])
	check(t, r.stop())
	r.start().feed(lines[100:])
	r.endMinutes()
	if got := r.trafficRequests(); got != scanLines {
		t.Errorf("got %d requests across a restart, want %d", got, scanLines)
	}
	check(t, r.stop())

	for _, name := range []string{checkpointFile, previousFile} {
		check(t, os.RemoveAll(r.path("data", name)))
	}
	check(t, os.Remove(r.path("access.log")))
	r.write()
	r.start().feed(lines)
	r.endMinutes()
	r.feed(lines[:7])
	r.advance(time.Minute)
	r.endMinutes()
	if got := r.trafficRequests(); got != scanLines+7 {
		t.Errorf("got %d requests after the same lines and 7 stragglers, want %d", got, scanLines+7)
	}
}

func TestRoutineRowsDoNotCrowdOutAHistory(t *testing.T) {
	r := newRig(t, "enforce: ban").start()
	var lines []string
	for minute := range 40 {
		lines = append(lines, scanAs(scanner, r.now().Add(time.Duration(minute-39)*time.Minute), "curl/8.5.0", minute*scanLines)...)
	}
	r.feed(lines)
	r.endMinutes()
	kinds := map[schemas.AuditKind]int{}
	history := r.explain(scanner).History
	for _, record := range history {
		kinds[record.Kind]++
	}
	if kinds[schemas.AuditFinding] == 0 || kinds[schemas.AuditEnforcement] == 0 || len(history)-kinds[schemas.AuditDecision] != maxRoutine ||
		!slices.ContainsFunc(history, func(record schemas.AuditRecord) bool { return record.Action == schemas.Limit }) {
		t.Errorf("got %v, want every decision since the first limit, and %d other rows", kinds, maxRoutine)
	}
}

func TestWaitingRollupsLeaveRoomForDecisions(t *testing.T) {
	j := newJournal(nil, nil, time.Now)
	for range 2 {
		j.add(job{Outcome: actions.Outcome{Entries: make([]actions.Entry, 1), Pages: []rollup.Page{{Enforcement: make([]rollup.EnforcementRow, maxRows)}}}})
	}
	if state := j.look(); state.rows != 2 || state.rollupRows != maxRows || state.lost != maxRows || state.behind {
		t.Errorf("got %+v", state)
	}
}
