// Package sqliteaudit keeps the audit in one SQLite file, in tables that sqlite3 can query.
package sqliteaudit

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/sqlite"
	"github.com/levee/levee/schemas"
)

const applicationID = 0x6c766175 // "lvau"

// pruneBatch keeps each transaction of a long prune short, so that appends get their turn.
const pruneBatch = 2000

// A review can take seconds, so it has connections of its own and keeps no append waiting.
type database struct{ db, readers *sql.DB }

// Open gives the audit at path, creating it for its owner alone if there is none.
// A damaged file, or one from a newer levee, is refused and left as it was.
func Open(path string) (audit.Log, error) { return openWith(sqlite.Open, path) }

// OpenReadOnly gives an existing audit, also while levee is writing it. Appending and pruning fail.
func OpenReadOnly(path string) (audit.Log, error) { return openWith(sqlite.OpenReadOnly, path) }

func openWith(open func(string, sqlite.Schema) (*sql.DB, error), path string) (audit.Log, error) {
	schema := sqlite.Schema{ApplicationID: applicationID, Format: compat.AuditDB, Migrations: []string{auditTable + ";" + rollupTables}}
	db, err := open(path, schema)
	if err != nil {
		return nil, fmt.Errorf("audit: %w", err)
	}
	readers, err := sqlite.OpenReadOnly(path, schema)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("audit: %w", err), db.Close())
	}
	readers.SetMaxOpenConns(maxReaders)
	return &database{db: db, readers: readers}, nil
}

func (d *database) Append(ctx context.Context, records []schemas.AuditRecord) error {
	return d.AppendRollup(ctx, audit.Rollup{Records: records})
}

func insertion(table, columns string) string {
	return "INSERT INTO " + table + " (" + columns + ") VALUES (" + placeholders(strings.Count(columns, ",")+1) + ") ON CONFLICT DO NOTHING"
}

func (d *database) Query(ctx context.Context, query audit.Query) ([]schemas.AuditRecord, error) {
	if err := query.Validate(); err != nil {
		return nil, err
	}
	statement, args := selection(query)
	records, err := sqlite.Collect(ctx, d.db, fromRow, statement, args...)
	if err != nil {
		return nil, fmt.Errorf("query the audit: %w", err)
	}
	return records, nil
}

func selection(query audit.Query) (statement string, args []any) {
	conditions := []string{"TRUE"}
	where := func(condition string, values ...any) {
		conditions, args = append(conditions, condition), append(args, values...)
	}
	if len(query.Digests) > 0 {
		var digests []any
		for _, digest := range query.Digests {
			digests = append(digests, orNull(digest.String()))
		}
		in := " IN (" + placeholders(len(digests)) + ")"
		where("(subject_hash"+in+" OR user_hash"+in+" OR device_hash"+in+")", slices.Repeat(digests, 3)...)
	}
	if query.ID != "" {
		// No UTF-8 text holds the byte 0xff, so this range is exactly the ids with the prefix.
		where("id >= ? AND id < ?", query.ID, query.ID+"\xff")
	}
	if query.Campaign != "" {
		where("campaign = ?", query.Campaign)
	}
	// The conditions above select few rows. A unary plus keeps SQLite from preferring the index of a broad one.
	broad := ""
	if len(args) > 0 {
		broad = "+"
	}
	if query.Kind != "" {
		where(broad+"kind = ?", string(query.Kind))
	}
	if len(query.Kinds) > 0 {
		var kinds []any
		for _, kind := range query.Kinds {
			kinds = append(kinds, string(kind))
		}
		where(broad+"kind IN ("+placeholders(len(kinds))+")", kinds...)
	}
	if query.Site != "" {
		where(broad+"site = ?", query.Site)
	}
	if !query.Since.IsZero() {
		where(broad+"time >= ?", sqlite.Time(query.Since))
	}
	if !query.Until.IsZero() {
		where(broad+"time < ?", sqlite.Time(query.Until))
	}
	statement = "SELECT " + columns + " FROM audit WHERE " + strings.Join(conditions, " AND ") +
		" ORDER BY " + broad + "time DESC, id, kind LIMIT ?"
	return statement, append(args, cmp.Or(query.Limit, audit.DefaultLimit))
}

func placeholders(count int) string { return "?" + strings.Repeat(",?", count-1) }

func (d *database) Prune(ctx context.Context, before time.Time) error {
	if err := d.prune(ctx, "audit", "time < ?1 AND (expires IS NULL OR expires < ?1)", before); err != nil {
		return err
	}
	return d.prune(ctx, "vectors", "time < ?1", before)
}

func (d *database) prune(ctx context.Context, table, condition string, before time.Time) error {
	return d.deleteWhere(ctx, table, condition, sqlite.Time(before))
}

func (d *database) deleteWhere(ctx context.Context, table, condition, argument string) error {
	statement := fmt.Sprintf("DELETE FROM %s WHERE rowid IN (SELECT rowid FROM %[1]s WHERE %s LIMIT ?2)", table, condition)
	for deleted := int64(pruneBatch); deleted == pruneBatch; {
		result, err := d.db.ExecContext(ctx, statement, argument, pruneBatch)
		if err == nil {
			deleted, err = result.RowsAffected()
		}
		if err != nil {
			return fmt.Errorf("prune the audit: %w", err)
		}
	}
	return nil
}

func (d *database) Close() error { return errors.Join(d.readers.Close(), d.db.Close()) }
