package clickhouseaudit

import (
	"fmt"
	"strings"
	"testing"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/actions/audit/internal/audittest"
	"github.com/levee/levee/internal/compat"
	fixtures "github.com/levee/levee/internal/compat/fixture"
	"github.com/levee/levee/internal/testenv"
)

// The fixture is the statements that made the schema, and then those that insert its rows.
func TestFixture(t *testing.T) {
	server, databases := testenv.PrivateClickHouse(t), 0
	options := Options{URL: server.URL, Database: "written", Retention: week}
	at := func(options Options) audit.Log {
		log, err := Open(options)
		check(t, err)
		return log
	}
	rows := audittest.WriteEverything(t, at(options))
	statements, err := Schema(options)
	check(t, err)
	named := func(statements []string) string {
		return strings.ReplaceAll(strings.Join(statements, ";\n"), "`written`", "$db") + ";\n"
	}
	shape := server.Query("SELECT concat('.', table, '.', name) FROM system.columns WHERE database = 'written' ORDER BY 1") + "\n" + named(statements)
	for _, table := range []string{"audit", "traffic", "vectors"} {
		// The samples' times are far ahead, so no retention ends them.
		statements = append(statements, "INSERT INTO `written`."+table+" FORMAT JSONEachRow\n"+server.Query("SELECT * FROM written."+table+" FORMAT JSONEachRow"))
	}
	fixtures.Check(t, fixtures.Sample{
		Name: "clickhouse", Formats: []compat.Format{compat.ClickHouse}, Shape: shape,
		Write: func() ([]byte, any) { return []byte(named(statements)), rows },
		Read: func(dump []byte) any {
			databases++
			loaded := options
			loaded.Database = fmt.Sprint("loaded", databases)
			for statement := range strings.SplitSeq(strings.TrimSuffix(string(dump), ";\n"), ";\n") {
				server.Query(strings.ReplaceAll(statement, "$db", loaded.Database))
			}
			return audittest.ReadEverything(t, at(loaded))
		},
	})

	server.Query("INSERT INTO written.migrations (number, version) SELECT 99, 2")
	for _, options.KeepSchema = range []bool{false, true} {
		fixtures.WantNewer(t, at(options).Append(t.Context(), numbered(0, 2)), compat.ClickHouse)
	}
	if server.Query("SELECT count() FROM written.audit") != "2" {
		t.Error("the newer table has changed")
	}
}
