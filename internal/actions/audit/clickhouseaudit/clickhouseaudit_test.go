package clickhouseaudit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"go.uber.org/goleak"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/actions/audit/internal/audittest"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/internal/tombstone"
	"github.com/levee/levee/schemas"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const week = 7 * 24 * time.Hour

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// fixture is an empty database, and a reviewer's connection to its server.
type fixture struct {
	*testing.T
	options Options
	conn    clickhouse.Conn
}

func newFixture(t *testing.T, url, name string) *fixture {
	f := &fixture{T: t, options: Options{URL: url, Database: name, Retention: week}}
	client, err := parseURL(url)
	check(t, err)
	f.conn, err = clickhouse.Open(client)
	check(t, err)
	t.Cleanup(func() {
		f.exec("DROP DATABASE IF EXISTS $db")
		f.conn.Close()
	})
	return f
}

func (f *fixture) expand(statement string) string {
	return layout{database: f.options.Database}.expand(statement)
}

func (f *fixture) exec(statement string) {
	f.Helper()
	check(f.T, f.conn.Exec(context.Background(), f.expand(statement)))
}

func (f *fixture) expect(query, want string) {
	f.Helper()
	var got string
	check(f.T, f.conn.QueryRow(f.Context(), f.expand("SELECT ifNull(toString(("+query+")), '')")).Scan(&got))
	if got != want {
		f.Errorf("%s: got %s, want %s", query, got, want)
	}
}

func (f *fixture) open() audit.Log {
	log, err := Open(f.options)
	check(f.T, err)
	return log
}

// append starts a levee of its own.
func (f *fixture) append(records ...schemas.AuditRecord) {
	f.Helper()
	check(f.T, f.open().Append(f.Context(), records))
}

func numbered(from, to int) (records []schemas.AuditRecord) {
	for n := from; n < to; n++ {
		records = append(records, audittest.Record(fmt.Sprint("r", n), 0))
	}
	return records
}

func contract(t *testing.T, url, prefix string) {
	databases := 0
	audittest.Run(t, func(t *testing.T) audittest.Opener {
		databases++
		f := newFixture(t, url, fmt.Sprint(prefix, databases))
		return func() (audit.Log, error) { return Open(f.options) }
	})
}

func TestContract(t *testing.T) {
	url, name := testenv.ClickHouse(t)
	contract(t, url, name)
}

func TestContractOverHTTP(t *testing.T) { contract(t, testenv.PrivateClickHouse(t).HTTPURL, "levee") }

func TestOnAServer(t *testing.T) {
	url, name := testenv.ClickHouse(t)
	for title, test := range map[string]func(*fixture){
		"racing workers": racingWorkers, "doubles are merged": doublesAreMerged, "late insert": lateInsert,
		"deleted rows": deletedRows, "wild values": wildValues, "retention": retention, "retention of roll-ups": rollupRetention, "rates": rates,
		"newer schema": newerSchema, "printed schema": printedSchema, "lost database": lostDatabase, "kept sums": sumsAreKept,
	} {
		t.Run(title, func(t *testing.T) { test(newFixture(t, url, name)) })
	}
}

func racingWorkers(f *fixture) {
	var workers sync.WaitGroup
	for worker := range 6 {
		log := f.open()
		workers.Go(func() {
			for round := range 3 {
				if err := log.Append(f.Context(), numbered(round*100+worker*10, round*100+worker*10+50)); err != nil {
					f.Error(err)
				}
			}
		})
	}
	workers.Wait()
	f.expect("SELECT count(), uniqExact(id) FROM $db.audit", "(300,300)")
	f.expect("SELECT arraySort(groupUniqArray((number, version))) FROM $db.migrations", "[(1,1)]")
}

// A writer died after it lost a race, and its spool delivers the rows again.
func doublesAreMerged(f *fixture) {
	f.append(numbered(0, 3)...)
	f.exec("INSERT INTO $db.audit (id, kind, time, summary) SELECT id, kind, time, 'second' FROM $db.audit WHERE id = 'r1'")
	f.append(numbered(1, 2)...)
	f.expect("SELECT count(), countIf(summary = 'second') FROM $db.audit", "(3,0)")
}

// An insert that timed out arrives after its retry, and so after anyone would look for doubles.
func lateInsert(f *fixture) {
	records := numbered(0, 1)
	f.append(records...)
	f.exec("SYSTEM STOP MERGES $db.audit")
	values, err := toRow(&records[0])
	check(f.T, err)
	rows := []row{{key: rowKey{"r0", "decision"}, values: values}}
	check(f.T, f.open().(*database).insert(f.Context(), f.conn, auditTable, rows, tokenOf(rows)))
	f.expect("SELECT count() FROM $db.audit", "1")
}

func deletedRows(f *fixture) {
	f.append(numbered(0, 3)...)
	check(f.T, f.open().Prune(f.Context(), time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)))
	f.expect("SELECT count() FROM $db.audit", "0")
	f.append(numbered(0, 3)...)
	f.expect("SELECT count() FROM $db.audit", "3")
}

// The server refuses these statements unless its sums answer them, and those must forget what the rows do.
func sumsAreKept(f *fixture) {
	records := []schemas.AuditRecord{audittest.Record("pruned", 0), audittest.Record("erased", 100), audittest.Record("kept", 101)}
	f.append(records...)
	log, since := f.open().(*database), records[0].Time.Truncate(time.Hour)
	check(f.T, log.AppendRollup(f.Context(), audittest.Rollup("traffic", 5000)))
	forced := clickhouse.Context(f.Context(), clickhouse.WithSettings(clickhouse.Settings{"force_optimize_projection": 1}))
	expect := func(want int64) {
		f.Helper()
		filter := audit.Filter{Kinds: []schemas.AuditKind{schemas.AuditDecision}, Site: "shop", Since: since, Until: since.Add(week), Scope: audit.InCampaign}
		const shared = audit.ByKind | audit.BySite | audit.ByAction | audit.ByObserved | audit.ByRule | audit.ByGuard | audit.ByCampaign | audit.WithRequests | audit.WithMembers
		for _, fields := range []audit.Fields{shared | audit.BySubjectKind | audit.WithLastID, shared} {
			filter.Automatic = fields == shared
			statement, read, err := log.dialect().Tally(&filter, audit.Grouping{Step: 24 * time.Hour, Fields: fields})
			check(f.T, err)
			totals, err := collect(forced, log, read, statement.SQL, statement.Args...)
			if check(f.T, err); !statement.Summed || len(totals) != 1 || totals[0].Records != want {
				f.Errorf("got %+v, want %d records", totals, want)
			}
		}
	}
	expect(3)
	check(f.T, log.Erase(f.Context(), tombstone.Stones{records[1].SubjectHash: {At: records[2].Time, Until: records[2].Time}}))
	expect(2)
	statement, read, err := log.dialect().TrafficByRoute(&audit.Span{Site: "shop", Since: since, Until: since.Add(week)})
	check(f.T, err)
	_, err = collect(forced, log, read, statement.SQL, statement.Args...)
	check(f.T, err)
	check(f.T, log.Prune(f.Context(), records[1].Time))
	totals, err := log.Tally(f.Context(), audit.Filter{Since: since, Until: since.Add(24 * time.Hour)}, audit.Grouping{Fields: audit.ByRule})
	if check(f.T, err); len(totals) != 1 || totals[0].Records != 1 {
		f.Errorf("after pruning: got %+v, want 1 record", totals)
	}
}

func wildValues(f *fixture) {
	records := numbered(0, 1000)
	for i := range records {
		records[i].Time = time.Date(i*i/50-50, 1, 1, 0, 0, 0, 0, time.UTC)
		records[i].Expires = records[i].Time.Add(time.Hour)
	}
	records[0].Time, records[1].Time, records[2].Time = time.Time{}, time.Unix(0, 0), time.Date(1969, 7, 20, 20, 17, 40, 5, time.UTC)
	records[2].ID = "{a:b} ? $1 @x '\\ \xff"
	f.append(records...)
	f.append(records...)
	f.exec("OPTIMIZE TABLE $db.audit FINAL")
	f.expect("SELECT count(), toYear(min(time)), toYear(max(time)) FROM $db.audit", "(1000,1900,2262)")
	f.expect("SELECT sum(decisions) FROM $db.actions_by_rule", "1000")
	found, err := f.open().Query(f.Context(), audit.Query{ID: records[2].ID, Until: time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)})
	if check(f.T, err); len(found) != 1 || !found[0].Time.Equal(records[2].Time) {
		f.Errorf("got %+v", found)
	}
}

func retention(f *fixture) {
	old := audittest.Record("old log", 0)
	old.Time, old.Expires = time.Date(2015, 5, 17, 0, 0, 0, 0, time.UTC), time.Date(2015, 5, 18, 0, 0, 0, 0, time.UTC)
	f.append(old)
	for id, days := range map[string][2]int{"8 days": {8, 8}, "3 days": {3, 3}, "running": {30, -1}} {
		f.exec(fmt.Sprintf("INSERT INTO $db.audit (id, time, recorded_at, expires) SELECT '%s', now() - toIntervalDay(%d) AS t, t, now() - toIntervalDay(%d)",
			id, days[0], days[1]))
	}
	for _, step := range []struct {
		retention time.Duration
		want      string
	}{
		{week, "['3 days','old log','running']"},
		{250 * 52 * week, "['3 days','old log','running']"},
		{48 * time.Hour, "['old log','running']"},
	} {
		f.options.Retention = step.retention
		f.append()
		f.exec("OPTIMIZE TABLE $db.audit FINAL")
		f.expect("SELECT arraySort(groupArray(id)) FROM $db.audit", step.want)
	}
}

func rollupRetention(f *fixture) {
	f.options.TrafficRetention = 2 * week
	f.append()
	for _, table := range []string{"traffic", "vectors"} {
		f.exec("INSERT INTO $db." + table + " (id, time, recorded_at) SELECT toString(arrayJoin([3, 10, 15]) AS days), now() - toIntervalDay(days) AS t, t")
	}
	expect := func(table, want string) {
		f.exec("OPTIMIZE TABLE $db." + table + " FINAL")
		f.expect("SELECT arraySort(groupArray(id)) FROM $db."+table, want)
	}
	expect("traffic", "['10','3']")
	expect("vectors", "['3']")
	f.options.TrafficRetention, f.options.Retention = week, time.Hour
	f.append()
	expect("traffic", "['3']")
	expect("vectors", "[]")
}

// Two routes and three tenants share an hour, and each minute has a further row. The views must agree with counting each second.
func rates(f *fixture) {
	random, hour := rand.New(rand.NewPCG(1, 2)), time.Now().Truncate(time.Hour)
	var rollup audit.Rollup
	var site, route, tenant [3600]int
	for n := range 40 * 12 {
		minute := n / 12
		row := audit.TrafficRow{
			ID: fmt.Sprint(n), Time: hour.Add(time.Duration(minute) * time.Minute), Route: fmt.Sprint("/", n%2),
			TenantHash: schemas.Digest{byte(n % 3)}, Suspect: n%7 == 0,
		}
		for second := range row.PerSecond {
			count, at := random.IntN(100_000), minute*60+second
			row.PerSecond[second] = uint32(count)
			for counts, applies := range map[*[3600]int]bool{&site: true, &route: n%2 == 1, &tenant: n%3 == 1} {
				if applies && !row.Suspect {
					counts[at] += count
				}
			}
		}
		rollup.Traffic = append(rollup.Traffic, row)
	}
	check(f.T, f.open().AppendRollup(f.Context(), rollup))
	for from, counts := range map[string][]int{"site": site[:], "route WHERE route = '/1'": route[:], "tenant WHERE tenant_hash LIKE '01%'": tenant[:]} {
		slices.Sort(counts)
		total := 0
		for _, count := range counts {
			total += count
		}
		f.expect("SELECT requests, p99_per_second, peak_per_second FROM $db.rates_by_"+from, fmt.Sprintf("(%d,%d,%d)", total, counts[3600*99/100-1], counts[3599]))
	}
}

func (f *fixture) logs() *bytes.Buffer {
	var logs bytes.Buffer
	f.options.Log = slog.New(slog.NewTextHandler(&logs, nil))
	return &logs
}

func newerSchema(f *fixture) {
	f.append()
	f.exec("ALTER TABLE $db.audit ADD COLUMN verdict String AFTER id")
	f.exec("INSERT INTO $db.migrations (number, version) SELECT 99, 1")
	logs := f.logs()
	f.options.Retention = time.Hour
	f.append(numbered(0, 2)...)
	f.expect("SELECT count() FROM $db.audit", "2")
	f.expect("SELECT engine_full LIKE '%604800%' FROM system.tables WHERE name = 'audit' AND database = '"+f.options.Database+"'", "1")
	if !strings.Contains(logs.String(), "a newer levee has added") {
		f.Errorf("no warning in %q", logs)
	}
}

func printedSchema(f *fixture) {
	statements, err := Schema(f.options)
	check(f.T, err)
	for _, statement := range append(statements, statements...) {
		f.exec(statement)
	}
	// With allow_ddl=0 the server refuses every change of schema, as it does for a user without the right.
	separator := "?"
	if strings.Contains(f.options.URL, "?") {
		separator = "&"
	}
	f.options.URL += separator + "allow_ddl=0"
	logs := f.logs()
	if f.append(numbered(0, 2)...); logs.Len() > 0 {
		f.Errorf("got %q", logs)
	}
	f.options.Retention = time.Hour
	if f.append(numbered(0, 4)...); !strings.Contains(logs.String(), "retention is not audit.retention") {
		f.Errorf("no warning in %q", logs)
	}
	f.expect("SELECT count() FROM $db.audit", "4")
	f.exec("DROP DATABASE $db")
	if err := f.open().Append(f.Context(), nil); err == nil || !strings.Contains(err.Error(), "levee clickhouse schema") {
		f.Errorf("got %v, want the remedy", err)
	}
}

func lostDatabase(f *fixture) {
	log := f.open()
	check(f.T, log.Append(f.Context(), nil))
	f.exec("DROP DATABASE $db")
	if _, refused := errors.AsType[*clickhouse.Exception](log.Append(f.Context(), numbered(0, 2))); !refused {
		f.Error("the server did not refuse the insert")
	}
	check(f.T, log.Append(f.Context(), numbered(0, 2)))
	f.expect("SELECT count() FROM $db.audit", "2")
}

func TestErrorsComeInTimeAndHoldNoPassword(t *testing.T) {
	const password = "zqxpassword"
	server := testenv.PrivateClickHouse(t)
	try := func(wait time.Duration, want string, urls ...string) {
		for _, url := range urls {
			log, err := Open(Options{URL: strings.Replace(url, "//", "//nobody:"+password+"@", 1), Retention: week})
			check(t, err)
			ctx, cancel := context.WithTimeout(t.Context(), wait)
			err = log.Append(ctx, numbered(0, 1))
			if cancel(); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), password) {
				t.Errorf("%s: got %v, want %q", url, err, want)
			}
		}
	}
	// chDB aborts after it has refused a login over the native protocol.
	try(time.Minute, "Authentication failed", server.HTTPURL)
	server.Hang()
	try(200*time.Millisecond, "deadline exceeded", server.URL, server.HTTPURL)
	server.Stop()
	try(time.Minute, "connection refused", server.URL, server.HTTPURL)
}

func TestOptions(t *testing.T) {
	for url, want := range map[string]string{
		"clickhouse://db":                       "[db:9000] levee fallback",
		"clickhouse://u:p%40@a,b:1/review":      "[a:9000 b:1] review p@",
		"clickhouse://[::1]?secure=true":        "[[::1]:9440] levee fallback",
		"https://db/?password=p":                "[db:8443] levee p",
		"db:9000":                               errScheme.Error(),
		"clickhouse://u:12/zqx@db":              errURL.Error(),
		"clickhouse://u:zqx%@db":                errURL.Error(),
		"clickhouse://:9000":                    errURL.Error(),
		"clickhouse://u:zqx@db?dial_timeout=10": errURL.Error(),
		"clickhouse://db/a%60b":                 "the database's name must be up to 128 letters, digits, _, . and -",
	} {
		client, tables, err := Options{URL: url, Password: "fallback", Retention: week}.resolve()
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%v %s %s", client.Addr, tables.database, client.Auth.Password)
		}
		if got != want {
			t.Errorf("%q: got %q, want %q", url, got, want)
		}
	}
}

// Replication needs a Keeper, so this only has the server parse the statements.
func TestReplicatedSchemaParses(t *testing.T) {
	url, name := testenv.ClickHouse(t)
	f := newFixture(t, url, name)
	statements, err := Schema(Options{Cluster: "main", Retention: week})
	check(t, err)
	for _, statement := range statements {
		var parsed string
		check(t, f.conn.QueryRow(t.Context(), "SELECT formatQuerySingleLine(?)", statement).Scan(&parsed))
		if !strings.HasPrefix(parsed, "INSERT") && !strings.Contains(parsed, " ON CLUSTER main") ||
			strings.Contains(parsed, "CREATE TABLE") && !strings.Contains(parsed, "ENGINE = ReplicatedReplacingMergeTree") {
			t.Errorf("not replicated: %s", parsed)
		}
	}
}
