package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"time"
)

// ErrReaderActive says that deleted rows are still in the write-ahead log, because another program is reading it.
var ErrReaderActive = errors.New("another program is reading the database, so deleted rows are not yet erased")

// Transact commits what work does, or nothing if it fails.
func Transact(ctx context.Context, db *sql.DB, work func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // It does nothing after a commit, and otherwise the first error matters.
	if err := work(tx); err != nil {
		return explain(err)
	}
	return tx.Commit()
}

// ExecEach runs one statement for every item.
func ExecEach[T any](ctx context.Context, tx *sql.Tx, query string, items []T, args func(*T) ([]any, error)) error {
	if len(items) == 0 {
		return nil
	}
	statement, err := tx.PrepareContext(ctx, query)
	if err != nil {
		return err
	}
	defer statement.Close()
	// The transaction already ends with ctx, and the driver would watch it anew for every row.
	unwatched := context.WithoutCancel(ctx)
	for i := range items {
		values, err := args(&items[i])
		if err == nil {
			_, err = statement.ExecContext(unwatched, values...)
		}
		if err != nil {
			return errors.Join(ctx.Err(), err)
		}
	}
	return nil
}

// Collect runs a query and scans every row.
func Collect[T any](ctx context.Context, db Querier, scan func(*sql.Rows, *T) error, query string, args ...any) ([]T, error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, explain(err)
	}
	defer rows.Close()
	var items []T
	for rows.Next() {
		var item T
		if err := scan(rows, &item); err != nil {
			return nil, err
		}
		items = append(items, item)
	}
	return items, explain(rows.Err())
}

// TruncateLog empties the write-ahead log, which holds earlier copies of changed pages.
func TruncateLog(ctx context.Context, db *sql.DB) error {
	var busy, frames, moved int
	if err := db.QueryRowContext(ctx, "PRAGMA wal_checkpoint(TRUNCATE)").Scan(&busy, &frames, &moved); err != nil {
		return err
	}
	if busy != 0 {
		return ErrReaderActive
	}
	return nil
}

// Time gives text that sorts by time and that SQLite's date functions read.
// Times outside the years 0 to 9999 become the nearest one inside.
func Time(t time.Time) string {
	switch t = t.UTC(); {
	case t.Year() < 0:
		return "0000-01-01T00:00:00.000000000Z"
	case t.Year() > 9999:
		return "9999-12-31T23:59:59.999999999Z"
	}
	return t.Format("2006-01-02T15:04:05.000000000Z")
}
