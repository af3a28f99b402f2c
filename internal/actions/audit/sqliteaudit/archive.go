package sqliteaudit

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/levee/levee/internal/sqlite"
	"github.com/levee/levee/schemas"
)

const (
	dueRows = "time < ?1 AND (expires IS NULL OR expires < ?1) AND restored_at IS NULL"
	// batchRows bounds the one transaction that marks a batch.
	batchRows = 50_000
)

// ClaimArchiving always succeeds, since the data folder's lock keeps other levees out.
func (d *database) ClaimArchiving(context.Context) (release func(), err error) { return func() {}, nil }

func (d *database) CountDue(ctx context.Context, before time.Time) (rows int64, err error) {
	err = d.db.QueryRowContext(ctx, "SELECT count(*) FROM audit WHERE "+dueRows, sqlite.Time(before)).Scan(&rows)
	return rows, err
}

func (d *database) BeginBatch(ctx context.Context, name string, before time.Time) (batch string, err error) {
	const unfinished = "SELECT ifnull(min(archive_batch), '') FROM audit WHERE archive_batch IS NOT NULL"
	if err := d.db.QueryRowContext(ctx, unfinished).Scan(&batch); err != nil || batch != "" {
		return batch, err
	}
	const mark = "UPDATE audit SET archive_batch = ?2 WHERE rowid IN (SELECT rowid FROM audit WHERE " + dueRows + " ORDER BY time LIMIT ?3)"
	if _, err := d.db.ExecContext(ctx, mark, sqlite.Time(before), name, batchRows); err != nil {
		return "", err
	}
	err = d.db.QueryRowContext(ctx, unfinished).Scan(&batch)
	return batch, err
}

func (d *database) BatchDays(ctx context.Context, batch string) (map[string]int64, error) {
	days := map[string]int64{}
	_, err := sqlite.Collect(ctx, d.db, func(rows *sql.Rows, day *string) error {
		var count int64
		err := rows.Scan(day, &count)
		days[*day] = count
		return err
	}, "SELECT substr(time, 1, 10), count(*) FROM audit WHERE archive_batch = ? GROUP BY 1", batch)
	return days, err
}

// ReadBatch reads a page at a time, so that a slow archive does not hold the one connection.
func (d *database) ReadBatch(ctx context.Context, batch, day string, visit func(*schemas.AuditRecord) error) error {
	const page = "SELECT " + columns + " FROM audit WHERE archive_batch = ? AND (time, id, kind) > (?, ?, ?) AND time < ? ORDER BY time, id, kind LIMIT ?"
	// Every time of the day lies between the date alone and the date with the letter after T.
	for after, id, kind := day, "", ""; ; {
		records, err := sqlite.Collect(ctx, d.db, fromRow, page, batch, after, id, kind, day+"U", pruneBatch)
		if err != nil || len(records) == 0 {
			return err
		}
		last := &records[len(records)-1]
		after, id, kind = sqlite.Time(last.Time), last.ID, string(last.Kind)
		for i := range records {
			if err := visit(&records[i]); err != nil {
				return err
			}
		}
	}
}

func (d *database) EndBatch(ctx context.Context, batch string) error {
	return d.deleteWhere(ctx, "audit", "archive_batch = ?1", batch)
}

func (d *database) Restore(ctx context.Context, records []schemas.AuditRecord, now time.Time) error {
	err := sqlite.Transact(ctx, d.db, func(tx *sql.Tx) error {
		return sqlite.ExecEach(ctx, tx, insertion("audit", columns+", restored_at"), records, func(r *schemas.AuditRecord) ([]any, error) {
			values, err := toRow(r)
			return append(values, sqlite.Time(now)), err
		})
	})
	if err != nil {
		return fmt.Errorf("restore into the audit: %w", err)
	}
	return nil
}

func (d *database) PruneUnarchived(ctx context.Context, before time.Time) error {
	if err := d.prune(ctx, "audit", "restored_at < ?1", before); err != nil {
		return err
	}
	return d.prune(ctx, "vectors", "time < ?1", before)
}
