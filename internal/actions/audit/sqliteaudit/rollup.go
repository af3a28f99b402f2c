package sqliteaudit

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/sqlite"
)

const rollupTables = `
CREATE TABLE traffic (
	id             TEXT NOT NULL,
	time           TEXT NOT NULL,
	site           TEXT NOT NULL,
	route          TEXT,
	key_id         TEXT NOT NULL,
	tenant_hash    TEXT,
	other_tenants  INTEGER NOT NULL,
	suspect        INTEGER NOT NULL,
	requests       INTEGER NOT NULL,
	per_second     TEXT NOT NULL,
	refused        INTEGER NOT NULL,
	status_2xx     INTEGER NOT NULL,
	status_3xx     INTEGER NOT NULL,
	status_4xx     INTEGER NOT NULL,
	status_5xx     INTEGER NOT NULL,
	request_bytes  INTEGER NOT NULL,
	response_bytes INTEGER NOT NULL,
	timed          INTEGER NOT NULL,
	duration_us    INTEGER NOT NULL,
	PRIMARY KEY (time, id)
);
CREATE TABLE vectors (
	id           TEXT NOT NULL,
	time         TEXT NOT NULL,
	site         TEXT NOT NULL,
	subject_kind TEXT NOT NULL,
	network      TEXT,
	key_id       TEXT NOT NULL,
	subject_hash TEXT,
	rule         TEXT,
	features     TEXT NOT NULL,
	PRIMARY KEY (time, id)
)`

const (
	trafficColumns = `id, time, site, route, key_id, tenant_hash, other_tenants, suspect, requests, per_second, refused,
	status_2xx, status_3xx, status_4xx, status_5xx, request_bytes, response_bytes, timed, duration_us`
	vectorColumns = "id, time, site, subject_kind, network, key_id, subject_hash, rule, features"
)

func toTrafficRow(r *audit.TrafficRow) ([]any, error) {
	perSecond, err := json.Marshal(r.PerSecond)
	return []any{
		r.ID, sqlite.Time(r.Time), r.Site, orNull(r.Route), r.KeyID, orNull(r.TenantHash.String()), r.OtherTenants, r.Suspect,
		r.Requests, string(perSecond), r.Refused, r.Statuses.Success, r.Statuses.Redirect, r.Statuses.ClientError, r.Statuses.ServerError,
		r.RequestBytes, r.ResponseBytes, r.Timed, r.Micros,
	}, err
}

func fromTrafficRow(rows *sql.Rows, r *audit.TrafficRow) error {
	return rows.Scan(
		&r.ID, asText(&r.Time), &r.Site, asString(&r.Route), &r.KeyID, asText(&r.TenantHash), &r.OtherTenants, &r.Suspect,
		&r.Requests, asJSON(&r.PerSecond), &r.Refused, &r.Statuses.Success, &r.Statuses.Redirect, &r.Statuses.ClientError, &r.Statuses.ServerError,
		&r.RequestBytes, &r.ResponseBytes, &r.Timed, &r.Micros,
	)
}

func toVectorRow(r *audit.VectorRow) ([]any, error) {
	features, err := json.Marshal(r.Features)
	return []any{
		r.ID, sqlite.Time(r.Time), r.Site, string(r.SubjectKind), orNull(r.Network.String()), r.KeyID,
		orNull(r.SubjectHash.String()), orNull(r.Rule), string(features),
	}, err
}

func fromVectorRow(rows *sql.Rows, r *audit.VectorRow) error {
	return rows.Scan(&r.ID, asText(&r.Time), &r.Site, &r.SubjectKind, asText(&r.Network), &r.KeyID,
		asText(&r.SubjectHash), asString(&r.Rule), asJSON(&r.Features))
}

func (d *database) AppendRollup(ctx context.Context, rollup audit.Rollup) error {
	err := sqlite.Transact(ctx, d.db, func(tx *sql.Tx) error {
		if err := sqlite.ExecEach(ctx, tx, insertion("audit", columns), rollup.Records, toRow); err != nil {
			return err
		}
		if err := sqlite.ExecEach(ctx, tx, insertion("traffic", trafficColumns), rollup.Traffic, toTrafficRow); err != nil {
			return err
		}
		return sqlite.ExecEach(ctx, tx, insertion("vectors", vectorColumns), rollup.Vectors, toVectorRow)
	})
	if err != nil {
		return fmt.Errorf("append to the audit: %w", err)
	}
	return nil
}

func (d *database) Traffic(ctx context.Context, span audit.Span) ([]audit.TrafficRow, error) {
	return readSpan(ctx, d.db, "SELECT "+trafficColumns+" FROM traffic", span, fromTrafficRow)
}

func (d *database) Vectors(ctx context.Context, span audit.Span) ([]audit.VectorRow, error) {
	return readSpan(ctx, d.db, "SELECT "+vectorColumns+" FROM vectors", span, fromVectorRow)
}

func readSpan[T any](ctx context.Context, db *sql.DB, from string, span audit.Span, scan func(*sql.Rows, *T) error) ([]T, error) {
	if err := span.Validate(); err != nil {
		return nil, err
	}
	// Every time's text lies between these two.
	since, until := "", ":"
	if !span.Since.IsZero() {
		since = sqlite.Time(span.Since)
	}
	if !span.Until.IsZero() {
		until = sqlite.Time(span.Until)
	}
	rows, err := sqlite.Collect(ctx, db, scan, from+" WHERE (time, id) > (?1, ?2) AND time < ?3 AND ?4 IN ('', site) ORDER BY time, id LIMIT ?5",
		since, span.AfterID, until, span.Site, cmp.Or(span.Limit, audit.MaxLimit))
	if err != nil {
		return nil, fmt.Errorf("query the audit: %w", err)
	}
	return rows, nil
}

func (d *database) PruneTraffic(ctx context.Context, before time.Time) error {
	return d.prune(ctx, "traffic", "time < ?1", before)
}
