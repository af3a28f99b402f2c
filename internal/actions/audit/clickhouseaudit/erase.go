package clickhouseaudit

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/tombstone"
	"github.com/levee/levee/schemas"
)

// stonesPerStatement keeps a statement well within the server's limits.
const stonesPerStatement = 100

// Tombstones gives those of every levee that shares the database.
func (d *database) Tombstones(ctx context.Context) (stones tombstone.Stones, err error) {
	err = d.session(ctx, func(ctx context.Context, conn clickhouse.Conn) error {
		stones, err = d.stonesSince(ctx, conn, time.Time{})
		return err
	})
	return stones, err
}

func (d *database) stonesSince(ctx context.Context, conn clickhouse.Conn, since time.Time) (tombstone.Stones, error) {
	var rows []struct {
		Hash  string    `ch:"hash"`
		At    time.Time `ch:"up_to"`
		Until time.Time `ch:"kept_until"`
	}
	if err := conn.Select(ctx, &rows, d.expand("SELECT hash, up_to, kept_until FROM $db.forgotten WHERE up_to >= "+instant), storable(since).UnixNano()); err != nil {
		return nil, fmt.Errorf("read the tombstones: %w", err)
	}
	stones := tombstone.Stones{}
	for _, row := range rows {
		var hash schemas.Digest
		if hash.UnmarshalText([]byte(row.Hash)) == nil {
			stones.Add(hash, tombstone.Stone{At: row.At.UTC(), Until: row.Until.UTC()})
		}
	}
	return stones, nil
}

// unlessForgotten has write store the rows that no tombstone covers. It looks again afterwards, since
// another levee may have set one meanwhile, and erased before these rows arrived.
func (d *database) unlessForgotten(ctx context.Context, conn clickhouse.Conn, rows *audit.Rollup, write func(*audit.Rollup) error) error {
	earliest := storable(time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC))
	note := func(at time.Time) {
		if at.Before(earliest) {
			earliest = at
		}
	}
	for i := range rows.Records {
		note(rows.Records[i].Time)
	}
	for i := range rows.Vectors {
		note(rows.Vectors[i].Time)
	}
	stones, err := d.stonesSince(ctx, conn, earliest)
	if err != nil {
		return err
	}
	if err := write(new(rows.Without(stones))); err != nil {
		return err
	}
	if stones, err = d.stonesSince(ctx, conn, earliest); err != nil {
		return err
	}
	// This includes the stones that were heeded above, for the case that an earlier attempt stored their rows and then failed.
	return d.eraseRows(ctx, conn, stonesFor(rows, stones))
}

// stonesFor gives the stones that cover any of the rows.
func stonesFor(rows *audit.Rollup, stones tombstone.Stones) tombstone.Stones {
	met := tombstone.Stones{}
	note := func(at time.Time, hashes ...schemas.Digest) {
		for _, hash := range hashes {
			if stones.Cover(at, hash) {
				met[hash] = stones[hash]
			}
		}
	}
	for i := range rows.Records {
		r := &rows.Records[i]
		note(r.Time, r.SubjectHash, r.UserHash, r.DeviceHash)
	}
	for i := range rows.Vectors {
		note(rows.Vectors[i].Time, rows.Vectors[i].SubjectHash)
	}
	return met
}

// covered gives conditions that together select a table's forgotten rows.
func covered(in table, stones tombstone.Stones) (conditions []string) {
	match := "subject_hash = '%[1]s'"
	if in == auditTable {
		match = "(subject_hash = '%[1]s' OR user_hash = '%[1]s' OR device_hash = '%[1]s')"
	}
	for hashes := range slices.Chunk(slices.Collect(maps.Keys(stones)), stonesPerStatement) {
		var terms []string
		for _, hash := range hashes {
			terms = append(terms, fmt.Sprintf(match, hash)+" AND time <= "+literal(stones[hash].At))
		}
		conditions = append(conditions, strings.Join(terms, " OR "))
	}
	return conditions
}

func literal(t time.Time) string {
	return strings.Replace(instant, "?", fmt.Sprint(storable(t).UnixNano()), 1)
}

func (d *database) CountCovered(ctx context.Context, stones tombstone.Stones) (total tombstone.Rows, err error) {
	err = d.session(ctx, func(ctx context.Context, conn clickhouse.Conn) error {
		for _, part := range []struct {
			in    table
			kinds string
			sum   *int64
		}{{auditTable, "kind != 'label'", &total.Records}, {auditTable, "kind = 'label'", &total.Labels}, {vectorTable, "true", &total.Vectors}} {
			for _, condition := range covered(part.in, stones) {
				rows, err := d.count(ctx, conn, part.in, part.kinds+" AND ("+condition+")")
				if err != nil {
					return err
				}
				*part.sum += rows
			}
		}
		return nil
	})
	return total, err
}

// Erase returns once every replica has rewritten the parts that held the rows.
func (d *database) Erase(ctx context.Context, stones tombstone.Stones) error {
	return d.session(ctx, func(ctx context.Context, conn clickhouse.Conn) error {
		// Without this the server would drop a repeat in silence, also after its rows have expired.
		settings := clickhouse.WithSettings(clickhouse.Settings{"async_insert": 0, "insert_deduplicate": 0})
		batch, err := conn.PrepareBatch(clickhouse.Context(ctx, settings), d.expand("INSERT INTO $db.forgotten (hash, up_to, kept_until)"))
		if err != nil {
			return fmt.Errorf("store the tombstones: %w", err)
		}
		defer batch.Close()
		for hash, stone := range stones {
			if err := batch.Append(hash.String(), storable(stone.At), storable(stone.Until)); err != nil {
				return fmt.Errorf("store the tombstones: %w", err)
			}
		}
		if err := batch.Send(); err != nil {
			return fmt.Errorf("store the tombstones: %w", err)
		}
		if err := d.catchUp(ctx, conn, auditTable, vectorTable); err != nil {
			return err
		}
		return d.eraseRows(ctx, conn, stones)
	})
}

func (d *database) eraseRows(ctx context.Context, conn clickhouse.Conn, stones tombstone.Stones) error {
	for _, in := range [...]table{auditTable, vectorTable} {
		for _, condition := range covered(in, stones) {
			if err := d.deleteWhere(ctx, conn, in, condition); err != nil {
				return fmt.Errorf("erase forgotten rows: %w", err)
			}
		}
	}
	return nil
}

func (d *database) count(ctx context.Context, conn clickhouse.Conn, in table, condition string) (rows int64, err error) {
	err = conn.QueryRow(ctx, d.expand("SELECT toInt64(count()) FROM $db."+string(in)+" WHERE ")+condition).Scan(&rows)
	return rows, err
}

// deleteWhere waits for a mutation. DELETE FROM would only hide the rows until some later merge.
func (d *database) deleteWhere(ctx context.Context, conn clickhouse.Conn, in table, condition string) error {
	if rows, err := d.count(ctx, conn, in, condition); err != nil || rows == 0 {
		return err
	}
	return conn.Exec(ctx, d.expand("ALTER TABLE $db."+string(in)+" DELETE WHERE ")+condition+" SETTINGS mutations_sync = 2")
}

// catchUp waits until this replica has all rows. A deletion reaches every replica, so it must not go by one that lacks some.
func (d *database) catchUp(ctx context.Context, conn clickhouse.Conn, tables ...table) error {
	if d.cluster == "" {
		return nil
	}
	for _, of := range tables {
		if err := conn.Exec(ctx, d.expand("SYSTEM SYNC REPLICA $db."+string(of))); err != nil {
			return fmt.Errorf("wait for the replica: %w", err)
		}
	}
	return nil
}
