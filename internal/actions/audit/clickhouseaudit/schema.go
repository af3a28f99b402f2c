package clickhouseaudit

import (
	"context"
	_ "embed"
	"fmt"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/levee/levee/internal/compat"
)

var (
	//go:embed migrations/1_tables.sql
	firstTables string
	//go:embed migrations/1_views.sql
	firstViews string
)

// migrations are in the order of their numbers. A released one never changes. Each statement is harmless when repeated,
// so that workers need no lock. The table migrations has each one's number, and the format's version since.
func migrations() []string {
	return []string{firstTables + firstViews}
}

const (
	createDatabase   = "CREATE DATABASE IF NOT EXISTS $db$cluster"
	createMigrations = `CREATE TABLE IF NOT EXISTS $db.migrations$cluster (number UInt32, version UInt32, applied_at DateTime('UTC') DEFAULT now())
ENGINE = $engine ORDER BY number`
)

// layout is what varies between installations.
type layout struct {
	database, cluster           string
	retention, trafficRetention time.Duration
	archived                    bool
}

// retentionTerm is the part of a table's TTL that shows the retention, as the server prints it back.
func (l layout) retentionTerm(of table) string {
	retention := l.retention
	if of == trafficTable {
		retention = l.trafficRetention
	} else if of == auditTable && l.archived {
		retention = forever
	}
	return fmt.Sprintf("toInt64(%d)", retention/time.Second)
}

// ttl counts from recorded_at too, which keeps the rows of an old log. A TTL past the year 2106 would wrap around.
func (l layout) ttl(of table) string {
	times := "recorded_at, time"
	if of == auditTable {
		times += ", ifNull(expires, time)"
	}
	return "toDateTime(least(toUnixTimestamp64Second(greatest(" + times + ")) + " + l.retentionTerm(of) + ", 4294967295), 'UTC')"
}

func (l layout) changeRetention(of table) string {
	return l.expand("ALTER TABLE $db." + string(of) + "$cluster MODIFY TTL " + l.ttl(of))
}

func (l layout) expand(statement string) string {
	cluster, engine := "", "ReplacingMergeTree"
	if l.cluster != "" {
		cluster, engine = " ON CLUSTER `"+l.cluster+"`", "Replicated"+engine
	}
	return strings.NewReplacer("$db", "`"+l.database+"`", "$cluster", cluster, "$engine", engine,
		"$ttl", l.ttl(auditTable), "$traffic_ttl", l.ttl(trafficTable), "$vectors_ttl", l.ttl(vectorTable)).Replace(statement)
}

// upgrade gives the statements that lead on from a number of migrations.
func (l layout) upgrade(from int) []string {
	statements := []string{l.expand(createMigrations)}
	for i, migration := range migrations()[from:] {
		for statement := range strings.SplitSeq(strings.TrimSuffix(strings.TrimSpace(migration), ";"), ";\n") {
			statements = append(statements, l.expand(strings.TrimSpace(statement)))
		}
		statements = append(statements, l.expand(fmt.Sprintf("INSERT INTO $db.migrations (number, version) SELECT %d, %d", from+i+1, compat.ClickHouse.Version())))
	}
	return statements
}

// Schema gives the statements that bring a database of any earlier version up to date, for someone who
// applies them by hand. It needs no URL.
func Schema(options Options) ([]string, error) {
	tables, err := options.layout()
	if options.URL != "" {
		_, tables, err = options.resolve()
	}
	if err != nil {
		return nil, err
	}
	statements := append([]string{tables.expand(createDatabase)}, tables.upgrade(0)...)
	return append(statements, tables.changeRetention(auditTable), tables.changeRetention(trafficTable), tables.changeRetention(vectorTable)), nil
}

// found is what a server has of a schema. The zero value is nothing.
type found struct {
	databases, tables   uint64
	migrations, version uint32
}

func (d *database) look(ctx context.Context, conn clickhouse.Conn) (f found, err error) {
	const look = "SELECT (SELECT count() FROM system.databases WHERE name = ?), (SELECT count() FROM system.tables WHERE database = ? AND name IN ('audit', 'migrations'))"
	if err := conn.QueryRow(ctx, look, d.database, d.database).Scan(&f.databases, &f.tables); err != nil || f.tables < 2 {
		return f, err
	}
	if err := conn.QueryRow(ctx, d.expand("SELECT max(number), max(version) FROM $db.migrations")).Scan(&f.migrations, &f.version); err != nil {
		return f, fmt.Errorf("read the schema's version: %w", err)
	}
	return f, nil
}

// prepare changes nothing that is up to date, so that levee can run without the right to.
func (d *database) prepare(ctx context.Context, conn clickhouse.Conn) error {
	schema, err := d.look(ctx, conn)
	if err != nil {
		return err
	}
	if err := compat.ClickHouse.Check(int(schema.version)); err != nil {
		return fmt.Errorf("database %s: %w", d.database, err)
	}
	have, known := int(schema.migrations), len(migrations())
	switch {
	case d.keepSchema:
		return nil
	case have > known:
		d.log.Info("a newer levee has added to the audit's schema; this one goes on writing, and leaves the schema and the retention alone",
			"migrations", have, "known", known)
		return nil
	case have < known:
		statements := d.upgrade(have)
		if schema.databases == 0 {
			statements = append([]string{d.expand(createDatabase)}, statements...)
		}
		for _, statement := range statements {
			if err := conn.Exec(ctx, statement); err != nil {
				return fmt.Errorf("migrate the schema (levee clickhouse schema prints it for a DBA): %w", err)
			}
		}
		d.log.Info("migrated the audit's schema", "database", d.database, "from", have, "to", known)
	}
	for _, of := range [...]table{auditTable, trafficTable, vectorTable} {
		if err := d.keepRetention(ctx, conn, of); err != nil {
			return err
		}
	}
	return nil
}

func (d *database) engineOf(ctx context.Context, conn clickhouse.Conn, of table) (engine string, err error) {
	if err := conn.QueryRow(ctx, "SELECT any(engine_full) FROM system.tables WHERE database = ? AND name = ?", d.database, string(of)).Scan(&engine); err != nil {
		return "", fmt.Errorf("read the retention: %w", err)
	}
	return engine, nil
}

func (d *database) keepRetention(ctx context.Context, conn clickhouse.Conn, of table) error {
	engine, err := d.engineOf(ctx, conn, of)
	if err != nil || strings.Contains(engine, d.retentionTerm(of)) {
		return err
	}
	if of == auditTable && !d.archived {
		if others, err := d.othersArchive(ctx, conn); err != nil {
			return err
		} else if others {
			d.log.Warn("another levee has archived this audit within the last week, so this one, which has no archive, does not have old rows deleted")
			return nil
		}
	}
	err = conn.Exec(ctx, d.changeRetention(of))
	if err == nil {
		d.log.Info("changed the audit's retention", "table", of)
		return nil
	}
	// Rows matter more than their retention, so a server that answers and refuses still gets them.
	if conn.Ping(ctx) != nil {
		return fmt.Errorf("change the retention: %w", err)
	}
	d.log.Warn("the audit's retention is not audit.retention or audit.traffic_retention; levee clickhouse schema prints the change for a DBA", "table", of, "error", err)
	return nil
}
