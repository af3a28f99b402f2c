package sqliteaudit

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/actions/audit/internal/reviewsql"
	"github.com/levee/levee/internal/sqlite"
	"github.com/levee/levee/schemas"
)

// maxReaders lets a page's queries run side by side, and leaves most cores to detection.
const maxReaders = 2

func dialect() *reviewsql.Dialect {
	// SQLite would round the fraction.
	const seconds = "unixepoch(substr(%[1]s, 1, 19))"
	return &reviewsql.Dialect{
		Instant: "?", Time: func(t time.Time) any { return sqlite.Time(t) },
		Seconds: seconds, Nanos: "ifnull(CAST(" + seconds + " * 1000000000 + CAST(substr(%[1]s, 21, 9) AS INTEGER) AS INTEGER), 0)",
		Divide: "%s / %s", Integer: "%s", Text: "ifnull(%s, '')",
		Holds: "instr(lower(%s), ?)", RoutesHold: "EXISTS (SELECT 1 FROM json_each(routes) WHERE instr(lower(value), ?))",
		NoRoutes: "NULL", NoReasons: "NULL", LastID: "substr(max(time || id), 31)",
		Routes: func(routes *[]string) any { return asJSON(routes) }, Unindexed: "+",
	}
}

// review runs a statement, unless writing it has failed.
func review[T any](ctx context.Context, d *database, statement reviewsql.Statement, scan func(*sql.Rows, *T) error, err error) ([]T, error) {
	if err != nil {
		return nil, err
	}
	rows, err := sqlite.Collect(ctx, d.readers, scan, statement.SQL, statement.Args...)
	if err != nil {
		return nil, fmt.Errorf("query the audit: %w", err)
	}
	return rows, nil
}

func scanner[T any](read reviewsql.Reader[T]) func(*sql.Rows, *T) error {
	return func(rows *sql.Rows, item *T) (err error) {
		*item, err = read(rows.Scan)
		return err
	}
}

func (d *database) Search(ctx context.Context, filter audit.Filter, page audit.Page) ([]schemas.AuditRecord, error) {
	statement, err := dialect().Search(columns, &filter, page)
	return review(ctx, d, statement, fromRow, err)
}

func (d *database) Tally(ctx context.Context, filter audit.Filter, grouping audit.Grouping) ([]audit.Total, error) {
	statement, read, err := dialect().Tally(&filter, grouping)
	return review(ctx, d, statement, scanner(read), err)
}

func (d *database) TrafficByTime(ctx context.Context, span audit.Span, step time.Duration) ([]audit.TrafficTotal, error) {
	statement, read, err := dialect().TrafficByTime(&span, step)
	return review(ctx, d, statement, scanner(read), err)
}

func (d *database) TrafficByRoute(ctx context.Context, span audit.Span) ([]audit.TrafficTotal, error) {
	statement, read, err := dialect().TrafficByRoute(&span)
	return review(ctx, d, statement, scanner(read), err)
}

func (d *database) LatestVectors(ctx context.Context, filter audit.VectorFilter) ([]audit.VectorRow, error) {
	statement, err := dialect().Vectors(vectorColumns, &filter)
	return review(ctx, d, statement, fromVectorRow, err)
}
