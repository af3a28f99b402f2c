package clickhouseaudit

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/levee/levee/schemas"
)

// idsPerQuery keeps a statement well within the server's limit of 256 KiB.
const idsPerQuery = 2000

type rowKey struct{ id, kind string }

type row struct {
	key    rowKey
	values []any
}

// Append has three defences against doubles, since ClickHouse has no unique keys. It leaves out the rows
// that are stored already. It names each insert by its rows, so that the server drops a repeat that
// overtakes the original. And it looks again afterwards, to merge what a racing writer also sent.
func (d *database) Append(ctx context.Context, records []schemas.AuditRecord) error {
	var rows []row
	seen := map[rowKey]bool{}
	for i := range records {
		values, err := toRow(&records[i])
		if err != nil {
			return fmt.Errorf("append to the audit: %w", err)
		}
		if key := (rowKey{records[i].ID, string(records[i].Kind)}); !seen[key] {
			seen[key], rows = true, append(rows, row{key, values})
		}
	}
	return d.session(ctx, func(ctx context.Context, conn clickhouse.Conn) error {
		if len(rows) == 0 {
			return conn.Ping(ctx)
		}
		return d.store(ctx, conn, rows)
	})
}

func (d *database) store(ctx context.Context, conn clickhouse.Conn, rows []row) error {
	for inserts := 0; ; inserts++ {
		copies, err := d.countCopies(ctx, conn, rows)
		if err != nil {
			return err
		}
		missing := slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return copies[r.key] > 0 })
		switch {
		case len(missing) == 0:
			if slices.Max(slices.Collect(maps.Values(copies))) > 1 {
				d.mergeDoubles(ctx, conn)
			}
			return nil
		case inserts == 0:
			err = d.insert(ctx, conn, missing, tokenOf(missing))
		case inserts == 1:
			// The server remembers the token, though its rows have been deleted since.
			err = d.insert(ctx, conn, missing, rand.Text())
		default:
			err = fmt.Errorf("%d rows were accepted and cannot be read back", len(missing))
		}
		if err != nil {
			return err
		}
	}
}

func (d *database) countCopies(ctx context.Context, conn clickhouse.Conn, rows []row) (map[rowKey]uint64, error) {
	copies := map[rowKey]uint64{}
	for chunk := range slices.Chunk(rows, idsPerQuery) {
		ids := make([]string, len(chunk))
		for i := range chunk {
			ids[i] = chunk[i].key.id
		}
		var found []struct {
			ID     string `ch:"id"`
			Kind   string `ch:"kind"`
			Copies uint64 `ch:"copies"`
		}
		if err := conn.Select(ctx, &found, d.expand("SELECT id, kind, count() AS copies FROM $db.audit WHERE id IN ? GROUP BY id, kind"), ids); err != nil {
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

func (d *database) insert(ctx context.Context, conn clickhouse.Conn, rows []row, token string) error {
	ctx = clickhouse.Context(ctx, clickhouse.WithSettings(clickhouse.Settings{
		"async_insert": 0, "insert_deduplicate": 1, "insert_deduplication_token": token,
	}))
	batch, err := conn.PrepareBatch(ctx, d.expand("INSERT INTO $db.audit ("+columns+")"))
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
func (d *database) mergeDoubles(ctx context.Context, conn clickhouse.Conn) {
	if err := conn.Exec(ctx, d.expand("OPTIMIZE TABLE $db.audit FINAL")); err != nil {
		d.log.Warn("two writers sent the same audit rows; until ClickHouse merges them, only the views and FINAL count them once", "error", err)
	}
}
