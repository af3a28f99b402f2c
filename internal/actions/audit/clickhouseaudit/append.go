package clickhouseaudit

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/schemas"
)

const (
	// idsPerQuery keeps a statement well within the server's limit of 256 KiB.
	idsPerQuery = 2000
	// The ids of datedKinds derive from their times, or for a sample from its minute. A policy's, for one, does not.
	datedKinds = "('decision', 'finding', 'refusal', 'shadow', 'enforcement', 'sample')"
	timeSlack  = time.Minute
)

type table string

const auditTable, trafficTable, vectorTable table = "audit", "traffic", "vectors"

func (t table) columns() string {
	return map[table]string{auditTable: columns, trafficTable: trafficColumns, vectorTable: vectorColumns}[t]
}

// rowKey has a kind only in the audit's own table.
type rowKey struct{ id, kind string }

type row struct {
	key    rowKey
	time   time.Time
	values []any
	// restored says that the values end with that column.
	restored bool
}

// Append has three defences against doubles, since ClickHouse has no unique keys. It leaves out the rows
// that are stored already. It names each insert by its rows, so that the server drops a repeat that
// overtakes the original. And it looks again afterwards, to merge what a racing writer also sent.
func (d *database) Append(ctx context.Context, records []schemas.AuditRecord) error {
	if len(records) == 0 {
		return d.session(ctx, func(ctx context.Context, conn clickhouse.Conn) error { return conn.Ping(ctx) })
	}
	return d.AppendRollup(ctx, audit.Rollup{Records: records})
}

func recordRows(records []schemas.AuditRecord) (rows []row, err error) {
	for i := range records {
		values, err := toRow(&records[i])
		if err != nil {
			return nil, fmt.Errorf("append to the audit: %w", err)
		}
		rows = append(rows, row{key: rowKey{records[i].ID, string(records[i].Kind)}, time: storable(records[i].Time), values: values})
	}
	return rows, nil
}

func (d *database) store(ctx context.Context, conn clickhouse.Conn, into table, rows []row) error {
	if len(rows) == 0 {
		return nil
	}
	seen := map[rowKey]bool{}
	rows = slices.DeleteFunc(rows, func(r row) (repeat bool) {
		repeat, seen[r.key] = seen[r.key], true
		return repeat
	})
	for inserts := 0; ; inserts++ {
		copies, err := d.countCopies(ctx, conn, into, rows)
		if err != nil {
			return err
		}
		missing := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return copies[r.key] > 0 })
		switch {
		case len(missing) == 0:
			if slices.Max(slices.Collect(maps.Values(copies))) > 1 {
				d.mergeDoubles(ctx, conn, into)
			}
			return nil
		case inserts == 0:
			err = d.insert(ctx, conn, into, missing, tokenOf(missing))
		case inserts == 1:
			// The server remembers the token, though its rows have been deleted since.
			err = d.insert(ctx, conn, into, missing, rand.Text())
		default:
			err = fmt.Errorf("%d rows were accepted and cannot be read back", len(missing))
		}
		if err != nil {
			return err
		}
	}
}

func (d *database) countCopies(ctx context.Context, conn clickhouse.Conn, in table, rows []row) (map[rowKey]uint64, error) {
	copies := map[rowKey]uint64{}
	for chunk := range slices.Chunk(rows, idsPerQuery) {
		ids, kinds := make([]string, len(chunk)), map[string]bool{}
		for i := range chunk {
			ids[i], kinds[chunk[i].key.kind] = chunk[i].key.id, true
		}
		var found []struct {
			ID     string `ch:"id"`
			Kind   string `ch:"kind"`
			Copies uint64 `ch:"copies"`
		}
		// Rows are in the order of time, and so many ids at once would pass nearly every bloom filter.
		byTime := func(a, b row) int { return a.time.Compare(b.time) }
		args := []any{ids, slices.MinFunc(chunk, byTime).time.Add(-timeSlack).UnixNano(), slices.MaxFunc(chunk, byTime).time.Add(timeSlack).UnixNano()}
		const near = "time BETWEEN " + instant + " AND " + instant
		statement := "SELECT id, count() AS copies FROM $db." + string(in) + " WHERE id IN ? AND " + near + " GROUP BY id"
		if in == auditTable {
			statement = "SELECT id, kind, count() AS copies FROM $db.audit WHERE id IN ? AND (" + near + " OR kind NOT IN " + datedKinds + ") AND kind IN ? GROUP BY id, kind"
			args = append(args, slices.Collect(maps.Keys(kinds)))
		}
		if err := conn.Select(ctx, &found, d.expand(statement), args...); err != nil {
			return nil, fmt.Errorf("look for stored rows: %w", err)
		}
		for _, f := range found {
			copies[rowKey{f.ID, f.Kind}] = f.Copies
		}
	}
	return copies, nil
}

// tokenOf differs for different rows. The server would drop those too, in silence, if they shared a token.
func tokenOf(rows []row) string {
	hash := sha256.New()
	for _, r := range rows {
		fmt.Fprintf(hash, "%q %q\n", r.key.id, r.key.kind)
	}
	return hex.EncodeToString(hash.Sum(nil))
}

func (d *database) insert(ctx context.Context, conn clickhouse.Conn, into table, rows []row, token string) error {
	ctx = clickhouse.Context(ctx, clickhouse.WithSettings(clickhouse.Settings{
		"async_insert": 0, "insert_deduplicate": 1, "insert_deduplication_token": token,
	}))
	names := into.columns()
	if rows[0].restored {
		names += ", restored"
	}
	batch, err := conn.PrepareBatch(ctx, d.expand("INSERT INTO $db."+string(into)+" ("+names+")"))
	if err != nil {
		return fmt.Errorf("insert: %w", err)
	}
	defer batch.Close()
	for _, r := range rows {
		if err := batch.Append(r.values...); err != nil {
			return fmt.Errorf("insert: %w", err)
		}
	}
	if err := batch.Send(); err != nil {
		return fmt.Errorf("insert: %w", err)
	}
	return nil
}

// mergeDoubles only hastens what the server does in time, so its failure is no failure of the append.
func (d *database) mergeDoubles(ctx context.Context, conn clickhouse.Conn, in table) {
	if err := conn.Exec(ctx, d.expand("OPTIMIZE TABLE $db."+string(in)+" FINAL")); err != nil {
		d.log.Warn("two writers sent the same audit rows; until ClickHouse merges them, only the views and FINAL count them once", "table", in, "error", err)
	}
}
