package doctor

import (
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions/audit/clickhouseaudit"
	"github.com/levee/levee/internal/daemon"
	"github.com/levee/levee/internal/testenv"
)

func TestClickHouse(t *testing.T) {
	t.Parallel()
	c, server := newClinic(t), testenv.PrivateClickHouse(t)
	options := func(url, more string) Options { return c.options(tailed+"clickhouse: {url: %q, %s}", url, more) }
	with := func(url, more string) outcome {
		return c.examine(options(url, more)).without("clickhouse.disk", "data.space")
	}
	for _, url := range []string{server.URL, server.HTTPURL} {
		with(url, "").troubles(0).has(OK, "clickhouse.schema", "no schema yet", "").has(OK, "clickhouse.grants", "may read, write and erase", "").
			has(OK, "clickhouse.clock", "within", "")
	}
	if made := server.Query("SELECT count() FROM system.databases WHERE name = 'levee'"); made != "0" {
		t.Error("the checks made the database")
	}

	settings := options(server.URL, "").Settings
	statements, err := clickhouseaudit.Schema(daemon.ClickHouseOptions(&settings))
	c.must(err)
	for _, statement := range statements {
		server.Query(statement)
	}
	with(server.URL, "").troubles(0).has(OK, "clickhouse.schema", "up to date", "")

	with("clickhouse://"+c.vacant(), "").troubles(1).has(Failure, "clickhouse.server", "refused", "start the server")
	with(strings.Replace(server.HTTPURL, "http", "clickhouse", 1), "").troubles(1).has(Failure, "clickhouse.server", "", "with http:// for this port")
	with(strings.Replace(server.HTTPURL, "http", "https", 1), "").troubles(1).has(Failure, "clickhouse.server", "", "with http://")
	with(strings.Replace(server.HTTPURL, "//", "//nobody@", 1), logIn).troubles(1).has(Failure, "clickhouse.server", "Authentication failed", "LEVEE_CLICKHOUSE_PASSWORD")
	with(server.URL+"?readonly=1", "").troubles(1).has(Failure, "clickhouse.grants", "read-only", "without the setting readonly")
	with(server.URL, "cluster: nosuch").troubles(1).has(Failure, "clickhouse.schema", "0 shards", "system.clusters")

	skewed := options(server.URL, "")
	skewed.Now = shifted(time.Hour)
	c.examine(skewed).has(Failure, "clickhouse.clock", "behind", "NTP")

	server.Query("INSERT INTO levee.migrations (number, version) SELECT 98, 1")
	with(server.URL, "").troubles(1).has(Warning, "clickhouse.schema", "newer levee has added", "upgrade")
	server.Query("INSERT INTO levee.migrations (number, version) SELECT 99, 99")
	with(server.URL, "").troubles(1).has(Failure, "clickhouse.schema", "format clickhouse, version 99", "upgrade levee")

	defer server.Hang()()
	hung := options(server.URL, "")
	hung.Limit = time.Second
	c.examine(hung).has(Failure, "clickhouse.server", "no answer came in time", "hung")
}

// The tests' server has one user, with every right, and the host's disk.
func TestClickHouseGrantsAndDisk(t *testing.T) {
	c := newClinic(t)
	judge := func(config string, facts clickhouseaudit.Facts) outcome {
		e, r := newExam(t.Context(), c.options("%s", config)), new(report)
		facts.User, facts.Known = "levee", 1
		e.checkClickHouseSchema(r.on("schema", ""), &facts)
		e.checkClickHouseGrants(r.on("grants", ""), &facts)
		checkClickHouseDisk(r.on("disk", ""), &facts)
		return outcome{t, r.findings()}
	}
	judge("", clickhouseaudit.Facts{Free: 1 << 20, LacksToWrite: []string{"SELECT ON levee.*"}, LacksToMigrate: []string{"CREATE DATABASE ON levee.*"}}).troubles(3).
		has(Failure, "schema", "may not be changed", "levee clickhouse schema --config").
		has(Failure, "grants", "may not keep the audit", `GRANT SELECT ON levee.* TO "levee"`).has(Failure, "disk", "only 1.0 MiB", "audit.retention")
	judge("", clickhouseaudit.Facts{Free: 1 << 30, LacksToErase: []string{"ALTER DELETE ON levee.audit"}}).troubles(2).
		has(Warning, "grants", "levee forget would fail", "GRANT ALTER DELETE").has(Warning, "disk", "only 1.0 GiB", "enlarge")
}
