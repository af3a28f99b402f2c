package clickhouseaudit

import (
	"cmp"
	"context"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/actions/audit/internal/reviewsql"
	"github.com/levee/levee/schemas"
)

func (d *database) dialect() *reviewsql.Dialect {
	return &reviewsql.Dialect{
		Tables: d.expand("$db."), Instant: instant, Time: func(t time.Time) any { return storable(t).UnixNano() },
		Seconds: "toUnixTimestamp64Second(%s)", Nanos: "ifNull(toUnixTimestamp64Nano(%s), 0)",
		Divide: "intDiv(%s, %s)", Integer: "toInt64(%s)", Text: "%s",
		Holds: "position(lower(%s), ?) > 0", RoutesHold: "arrayExists(route -> position(lower(route), ?) > 0, routes)",
		NoRoutes: "emptyArrayString() AS no_routes", NoReasons: "'' AS no_reasons", LastID: "argMax(id, time)",
		Routes: func(routes *[]string) any { return routes }, KeepsSums: true, Prewhere: true,
	}
}

// review runs a statement, unless writing it has failed.
func review[T any](ctx context.Context, d *database, statement reviewsql.Statement, read reviewsql.Reader[T], err error) ([]T, error) {
	if err != nil {
		return nil, err
	}
	// The server would compile a statement at its third use, which takes longer than most of these run.
	settings := clickhouse.Settings{"compile_expressions": 0, "compile_aggregate_expressions": 0, "compile_sort_description": 0}
	if !statement.Summed {
		// Weighing projections that cannot help would take as long as a small statement itself.
		settings["optimize_use_projections"] = 0
	}
	return collect(clickhouse.Context(ctx, clickhouse.WithSettings(settings)), d, read, statement.SQL, statement.Args...)
}

const (
	firstStretch, endless    = 2 * time.Hour, 20 * 24 * time.Hour
	leastGrowth, blindGrowth = 4.0, 18.0
)

// Search looks through ever longer stretches. The table is in the order of time only within each kind,
// so one statement would read all matches to give the latest few.
func (d *database) Search(ctx context.Context, filter audit.Filter, page audit.Page) (records []schemas.AuditRecord, err error) {
	since, limit := filter.Since, cmp.Or(page.Limit, audit.DefaultLimit)
	end := filter.Until
	if page.After != nil && (end.IsZero() || page.After.Time.Before(end)) {
		end = page.After.Time
	}
	stretch := firstStretch
	if end.IsZero() || len(filter.IDs)+len(filter.Subjects)+len(filter.Identities)+len(filter.Decision) > 0 {
		stretch = endless
	}
	for {
		last := stretch >= endless || !end.Add(-stretch).After(since)
		if filter.Since = end.Add(-stretch); last {
			filter.Since = since
		}
		statement, err := d.dialect().Search(columns, &filter, page)
		more, err := review(ctx, d, statement, fromRow, err)
		if err != nil {
			return nil, err
		}
		if records = append(records, more...); last || len(records) == limit {
			return records, nil
		}
		filter.Until, page.Limit = filter.Since, limit-len(records)
		// At the rate so far, the next stretch ends with twice enough.
		growth := blindGrowth
		if len(records) > 0 {
			growth = 2 * float64(limit) / float64(len(records))
		}
		stretch = time.Duration(min(max(growth, leastGrowth)*float64(stretch), float64(endless)))
	}
}

func (d *database) Tally(ctx context.Context, filter audit.Filter, grouping audit.Grouping) ([]audit.Total, error) {
	statement, read, err := d.dialect().Tally(&filter, grouping)
	return review(ctx, d, statement, read, err)
}

func (d *database) TrafficByTime(ctx context.Context, span audit.Span, step time.Duration) ([]audit.TrafficTotal, error) {
	statement, read, err := d.dialect().TrafficByTime(&span, step)
	return review(ctx, d, statement, read, err)
}

func (d *database) TrafficByRoute(ctx context.Context, span audit.Span) ([]audit.TrafficTotal, error) {
	statement, read, err := d.dialect().TrafficByRoute(&span)
	return review(ctx, d, statement, read, err)
}

func (d *database) LatestVectors(ctx context.Context, filter audit.VectorFilter) ([]audit.VectorRow, error) {
	statement, err := d.dialect().Vectors(vectorColumns, &filter)
	return review(ctx, d, statement, fromVectorRow, err)
}
