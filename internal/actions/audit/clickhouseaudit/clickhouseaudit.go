// Package clickhouseaudit keeps the audit in ClickHouse, with views for reviewers.
package clickhouseaudit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/schemas"
)

type database struct {
	client *clickhouse.Options
	layout
	log *slog.Logger
	// prepared says that the schema was seen to be in place, and nothing has failed since.
	prepared   atomic.Bool
	keepSchema bool
}

// Open gives the audit without contacting the server. The first call that reaches it, even an Append of
// nothing, brings the schema and the retention up to date. The server deletes old rows itself, so there
// is no need to call Prune. Times before 1900 or after 2261 are stored as those bounds.
func Open(options Options) (audit.Log, error) {
	client, tables, err := options.resolve()
	if err != nil {
		return nil, fmt.Errorf("ClickHouse: %w", err)
	}
	return &database{client: client, layout: tables, keepSchema: options.KeepSchema, log: cmp.Or(options.Log, slog.New(slog.DiscardHandler))}, nil
}

// session runs work on a connection of its own. Calls come about once a second, so a pool would save
// little, and this way none meets a stale connection, and each reads from the replica that it wrote to.
func (d *database) session(ctx context.Context, work func(context.Context, clickhouse.Conn) error) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer func() {
		if err == nil {
			return
		}
		// The server may come back empty.
		d.prepared.Store(false)
		if ctx.Err() != nil && !errors.Is(err, ctx.Err()) {
			err = ctx.Err()
		}
		if strings.Contains(err.Error(), "[handshake] unexpected packet") {
			err = fmt.Errorf("%w; this may be the HTTP port, which needs an http:// URL", err)
		}
		err = fmt.Errorf("ClickHouse at %s: %w", strings.Join(d.client.Addr, ","), err)
	}()
	conn, err := connect(ctx, *d.client)
	if err != nil {
		return err
	}
	defer conn.Close()
	if !d.prepared.Load() {
		if err := d.prepare(ctx, conn); err != nil {
			return err
		}
		d.prepared.Store(true)
	}
	return work(ctx, conn)
}

func (d *database) Query(ctx context.Context, query audit.Query) ([]schemas.AuditRecord, error) {
	if err := query.Validate(); err != nil {
		return nil, err
	}
	conditions, args := selection(query)
	statement := d.expand("SELECT "+columns+" FROM $db.audit FINAL WHERE ") + conditions + " ORDER BY time DESC, id, kind LIMIT ?"
	if len(query.Digests) > 0 || len(query.ID) >= wholeID {
		// FINAL would read all that overlaps the few rows that an index finds.
		statement = d.expand("SELECT "+columns+" FROM $db.audit WHERE ") + conditions + " ORDER BY time DESC, id, kind, seniority DESC LIMIT 1 BY id, kind LIMIT ?"
	}
	return collect(ctx, d, fromRow, statement, append(args, cmp.Or(query.Limit, audit.DefaultLimit))...)
}

func collect[T any](ctx context.Context, d *database, read func(scan func(...any) error) (T, error), statement string, args ...any) (records []T, err error) {
	err = d.session(ctx, func(ctx context.Context, conn clickhouse.Conn) error {
		rows, err := conn.Query(ctx, statement, args...)
		if err != nil {
			return err
		}
		defer rows.Close()
		for rows.Next() {
			record, err := read(rows.Scan)
			if err != nil {
				return err
			}
			if len(records) == cap(records) {
				// append grows a long list by only a quarter, and records are large.
				records = slices.Grow(records, len(records))
			}
			records = append(records, record)
		}
		return rows.Err()
	})
	if err != nil {
		return nil, err
	}
	return records, nil
}

// instant takes nanoseconds, because the driver cuts a bound time.Time to seconds.
const instant = "fromUnixTimestamp64Nano(toInt64(?), 'UTC')"

const wholeID = 16

func selection(query audit.Query) (condition string, args []any) {
	conditions := []string{"true"}
	where := func(applies bool, condition string, values ...any) {
		if applies {
			conditions, args = append(conditions, condition), append(args, values...)
		}
	}
	digests := []string{}
	for _, digest := range query.Digests {
		if text := digest.String(); text != "" {
			digests = append(digests, text)
		}
	}
	where(len(query.Digests) > 0, "(subject_hash IN ? OR user_hash IN ? OR device_hash IN ?)", digests, digests, digests)
	// Only a whole id can be found by the index.
	where(len(query.ID) >= wholeID, "id = ?", query.ID)
	where(query.ID != "", "startsWith(id, ?)", query.ID)
	where(query.Campaign != "", "campaign = ?", query.Campaign)
	where(query.Kind != "", "kind = ?", string(query.Kind))
	kinds := make([]string, len(query.Kinds))
	for i, kind := range query.Kinds {
		kinds[i] = string(kind)
	}
	where(len(kinds) > 0, "kind IN ?", kinds)
	where(query.Site != "", "site = ?", query.Site)
	where(!query.Since.IsZero(), "time >= "+instant, storable(query.Since).UnixNano())
	where(!query.Until.IsZero(), "time < "+instant, storable(query.Until).UnixNano())
	return strings.Join(conditions, " AND "), args
}

func (d *database) Prune(ctx context.Context, before time.Time) error {
	statement := d.expand("DELETE FROM $db.audit WHERE greatest(time, ifNull(expires, time)) < " + instant)
	return d.session(ctx, func(ctx context.Context, conn clickhouse.Conn) error {
		if err := conn.Exec(ctx, statement, storable(before).UnixNano()); err != nil {
			return err
		}
		return conn.Exec(ctx, d.expand("DELETE FROM $db.vectors WHERE time < "+instant), storable(before).UnixNano())
	})
}

func (d *database) Close() error { return nil }
