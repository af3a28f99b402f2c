package daemon

import (
	"fmt"
	"hash/crc32"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

func withClickHouse(server *testenv.ClickHouseServer, yaml string) string {
	return fmt.Sprintf("clickhouse: {url: %q, spool_mib: 1}\n%s", server.URL, yaml)
}

func (r *rig) untilDelivered() {
	r.t.Helper()
	r.until("ClickHouse has every row", func() bool {
		queued, spool := r.status().Storage.Queued, r.status().ClickHouse
		return queued == 0 && spool.SpoolRows+spool.RollupRows == 0 && spool.Failure == ""
	})
}

func TestDecisionsGoOnWithoutClickHouse(t *testing.T) {
	server := testenv.PrivateClickHouse(t)
	resume := server.Hang()
	r := newRig(t, withClickHouse(server, "enforce: ban")).start()
	r.feed(scan(scanner, r.now()))
	r.order(admin.Ban, bystander, "1h")
	r.until("the outage shows", func() bool { return r.status().ClickHouse.Failure != "" })
	explanation := r.explain(scanner)
	if r.hardest(scanner) != schemas.Ban || !explanation.HistoryUnavailable {
		t.Errorf("got %+v", explanation)
	}
	wantText(t, strings.Join(explanation.Notes, "\n"), "the history is unavailable")
	wantText(t, r.warnings(), "ClickHouse is unavailable")
	waiting := r.metric("levee_spool_records")
	if status, body := r.get("/readyz"); status != http.StatusOK || !strings.Contains(body, "ClickHouse is unavailable") ||
		r.metric("levee_clickhouse_up") != 0 || waiting < 3 {
		t.Errorf("got %d %q, and %v rows in the spool", status, body, waiting)
	}
	check(t, r.stop())

	resume()
	r.start().untilDelivered()
	if rows := server.Query("SELECT count() FROM levee.audit"); rows != fmt.Sprint(waiting) || r.metric("levee_clickhouse_up") != 1 {
		t.Errorf("got %s rows, want %v", rows, waiting)
	}
	r.until("the history is back", func() bool { return len(r.explain(scanner).History) > 0 })
	if _, err := os.Stat(r.path("data", auditFile)); !os.IsNotExist(err) {
		t.Errorf("%s: %v", auditFile, err)
	}
}

func TestAFullSpoolLosesRowsButNoBans(t *testing.T) {
	server := testenv.PrivateClickHouse(t)
	server.Stop()
	r := newRig(t, withClickHouse(server, "enforce: ban"))
	check(t, os.Mkdir(r.path("data", spoolFolder), 0o700))
	check(t, os.WriteFile(r.path("data", spoolFolder, "0000000000000001.v1.rows"), fullSegment(), 0o600))
	r.start().order(admin.Ban, bystander, "1h")
	r.until("the policy and the ban have overflowed", func() bool { return r.status().ClickHouse.Overflowed >= 2 })
	state, err := r.daemon.folder.store.Load(t.Context(), r.now())
	check(t, err)
	status, body := r.get("/readyz")
	if len(state.Decisions) != 1 || status != http.StatusServiceUnavailable ||
		r.metric("levee_spool_overflowed_records_total") != 2 || r.metric("levee_spool_damaged_lines_total") != 1 {
		t.Errorf("got %d decisions, %d and %+v", len(state.Decisions), status, r.status().ClickHouse)
	}
	wantText(t, body+r.warnings(), "spool is full", "records (2) were lost", "(1) were torn")
	server.Start()
	r.untilDelivered()
	if status, body := r.get("/readyz"); status != http.StatusOK || body != "ready\n" {
		t.Errorf("got %d %q", status, body)
	}
	r.order(admin.Unban, bystander, "")
	r.until("the ban's operation has waited for room", func() bool { return r.verifyOperations().Chains[0].Copies == 2 })
}

// fullSegment is a mebibyte of one record, with a torn tail.
func fullSegment() []byte {
	record := fmt.Sprintf(`{"id":"filler","summary":%q}`, strings.Repeat("x", 1000))
	line := fmt.Sprintf("%08x %s\n", crc32.ChecksumIEEE([]byte(record)), record)
	return []byte(strings.Repeat(line, 1100))[:1<<20]
}
