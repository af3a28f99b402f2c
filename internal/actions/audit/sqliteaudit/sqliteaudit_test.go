package sqliteaudit

import (
	"bytes"
	"database/sql"
	"fmt"
	"math"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/actions/audit/internal/audittest"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/internal/rollup"
	"github.com/levee/levee/internal/sqlite"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func open(tb testing.TB) (log audit.Log, path string) {
	tb.Helper()
	path = filepath.Join(tb.TempDir(), "audit.db")
	log, err := Open(path)
	must(tb, err)
	tb.Cleanup(func() { must(tb, log.Close()) })
	return log, path
}

func TestContract(t *testing.T) {
	audittest.Run(t, func(t *testing.T) audittest.Opener {
		path := filepath.Join(t.TempDir(), "audit.db")
		return func() (audit.Log, error) { return Open(path) }
	})
}

func TestQueriesUseTheNarrowestIndex(t *testing.T) {
	log, _ := open(t)
	since := time.Unix(1, 0)
	for indexes, query := range map[string]audit.Query{
		"by_subject by_user by_device": {Digests: []schemas.Digest{{1}, {2}}, Site: "shop", Kind: schemas.AuditDecision, Since: since},
		"autoindex":                    {ID: "ab", Site: "shop"},
		"by_campaign":                  {Campaign: "c1", Since: since},
		"by_kind":                      {Kind: schemas.AuditPardon},
		"by_site":                      {Site: "shop", Since: since},
		"by_time":                      {},
	} {
		statement, args := selection(query)
		detail := func(rows *sql.Rows, into *string) error { return rows.Scan(new(int), new(int), new(int), into) }
		plan, err := sqlite.Collect(t.Context(), log.(*database).db, detail, "EXPLAIN QUERY PLAN "+statement, args...)
		must(t, err)
		for index := range strings.FieldsSeq(indexes) {
			if !strings.Contains(strings.Join(plan, "\n"), index) {
				t.Errorf("%+v does not use %s: %q", query, index, plan)
			}
		}
	}
}

func TestCanariesNeverReachTheFiles(t *testing.T) {
	keys, err := audit.NewKeys([]byte("canary-key-0123456789"))
	must(t, err)
	log, path := open(t)
	v4, v6 := netip.MustParseAddr("203.0.113.77"), netip.MustParseAddr("2001:db8:1:beef::1")
	for n, subject := range []schemas.Subject{
		schemas.AddressSubject(v4), schemas.AddressSubject(v6), schemas.PrefixSubject(netip.PrefixFrom(v4, 24)),
		{Kind: schemas.KindUser, ID: "canary-subject"}, {Kind: schemas.KindDevice, ID: "canary\xffsubject"},
		{Kind: schemas.KindHost, ID: "canary.example"},
	} {
		d := schemas.Decision{ID: fmt.Sprint(n), Subject: subject, Author: "on-call"}
		d.Traits = schemas.Traits{Route: "/canary", Agent: "canary", TLSFingerprint: "canary", Identity: "canary", MessageType: "canary"}
		d.Request = schemas.Request{
			User: "canary-user", Device: "canary-device", Example: "GET /?token=canary",
			TraceID: v4.String(), MessageType: "Cookie: canary",
		}
		d.Routes = []string{"/login?token=canary"}
		d.Summary = fmt.Sprintf("visible: %s, %s, %s, canary@example.com, https://example.com/?canary", subject, v4, v6)
		must(t, log.Append(t.Context(), []schemas.AuditRecord{keys.Record(schemas.AuditDecision, &d)}))
		found, err := log.Query(t.Context(), audit.Query{Digests: keys.Digests(subject)})
		if must(t, err); len(found) != 1 {
			t.Errorf("found %d records of %s, want 1", len(found), subject)
		}
	}
	subject, canary := schemas.AddressSubject(v4), "/reset?canary"
	must(t, log.AppendRollup(t.Context(), keys.Rollup([]rollup.Page{{
		Site: "shop", Part: "canary-host",
		Traffic:     []rollup.TrafficRow{{Series: rollup.Series{Route: canary, Tenant: rollup.Tenant{Name: "canary-tenant"}}}},
		Enforcement: []rollup.EnforcementRow{{Step: rollup.Step{Subject: subject}}},
		Allowed:     []rollup.AllowedRow{{Subject: subject, Route: canary, User: "canary", Device: "canary", TraceID: "of-canary", MessageType: "canary"}},
		Ordinary:    []rollup.VectorRow{{Subject: schemas.AddressSubject(v6), Values: measure.Vector{1, float32(math.NaN()), float32(math.Inf(1))}}},
		Findings:    []rollup.VectorRow{{Rank: 1, Subject: schemas.Subject{Kind: schemas.KindUser, ID: "canary"}}},
	}})))
	var stored []byte
	for _, suffix := range []string{"", "-wal", "-shm"} {
		data, err := os.ReadFile(path + suffix)
		must(t, err)
		stored = append(stored, data...)
	}
	for text, want := range map[string]bool{
		"visible": true, keys.TenantDigests("canary-tenant")[0].String(): true, "requests_per_minute": true,
		"203.0.0.0/16": true, "2001:db8:1::/48": true,
		"canary": false, "203.0.113": false, ":beef": false, string(v4.AsSlice()): false, string(v6.AsSlice()[:8]): false,
	} {
		if got := bytes.Contains(stored, []byte(text)); got != want {
			t.Errorf("%q is in the files: got %t, want %t", text, got, want)
		}
	}
}

func TestManual(t *testing.T) {
	page, err := os.ReadFile("../../../../docs/audit.md")
	must(t, err)
	for _, column := range regexp.MustCompile(`\w+`).FindAllString(columns+" "+trafficColumns+" "+vectorColumns, -1) {
		if !bytes.Contains(page, []byte("`"+column+"`")) {
			t.Errorf("the manual does not describe %s", column)
		}
	}

	log, path := open(t)
	records := []schemas.AuditRecord{audittest.Record("a", 0), audittest.Record("b", 1), audittest.Record("old", 2)}
	records[0].Time, records[1].Time, records[2].Time = time.Now(), time.Now().Add(-time.Hour), time.Now().Add(-25*time.Hour)
	must(t, log.Append(t.Context(), records))
	for n, suspect := range []bool{false, false, true} {
		traffic := audit.TrafficRow{ID: fmt.Sprint(n), Site: "shop", Route: "/a", Suspect: suspect, PerSecond: [60]uint32{4, uint32(5 * n)}}
		must(t, log.AppendRollup(t.Context(), audit.Rollup{Traffic: []audit.TrafficRow{traffic}}))
	}
	var got strings.Builder
	for _, sample := range regexp.MustCompile("(?s)```sql\n(.*?)```").FindAllSubmatch(page, -1) {
		output, err := exec.CommandContext(t.Context(), testenv.Need(t, "sqlite3"), "-init", os.DevNull, "-readonly", path, string(sample[1])).Output()
		must(t, err)
		got.Write(output)
	}
	if want := "203.0.0.0/16|flood.repeat|2|2\nshop|/a|8\n"; got.String() != want {
		t.Errorf("the sample queries gave %q, want %q", got.String(), want)
	}
}

func BenchmarkAppend10000(b *testing.B) {
	records := make([]schemas.AuditRecord, 10_000)
	for n := range records {
		records[n] = audittest.Record(fmt.Sprint(n), n)
	}
	for b.Loop() {
		b.StopTimer()
		log, _ := open(b)
		b.StartTimer()
		must(b, log.Append(b.Context(), records))
	}
}
