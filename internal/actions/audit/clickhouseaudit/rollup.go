package clickhouseaudit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/schemas"
)

const (
	trafficColumns = "id, time, site, route, key_id, tenant_hash, other_tenants, suspect, requests, per_second, refused, " +
		"status_2xx, status_3xx, status_4xx, status_5xx, request_bytes, response_bytes, timed, duration_us"
	vectorColumns = "id, time, site, subject_kind, network, key_id, subject_hash, rule, features"
)

func (d *database) AppendRollup(ctx context.Context, rollup audit.Rollup) error {
	return d.session(ctx, func(ctx context.Context, conn clickhouse.Conn) error {
		return d.unlessForgotten(ctx, conn, &rollup, func(kept *audit.Rollup) error { return d.storeRollup(ctx, conn, kept) })
	})
}

func (d *database) storeRollup(ctx context.Context, conn clickhouse.Conn, rollup *audit.Rollup) error {
	records, err := recordRows(rollup.Records)
	if err != nil {
		return err
	}
	var traffic, vectors []row
	for i := range rollup.Traffic {
		r := &rollup.Traffic[i]
		traffic = append(traffic, row{key: rowKey{id: r.ID}, time: storable(r.Time), values: []any{
			r.ID, storable(r.Time), r.Site, r.Route, r.KeyID, r.TenantHash.String(), r.OtherTenants, r.Suspect, r.Requests, r.PerSecond[:], r.Refused,
			int64(r.Statuses.Success), int64(r.Statuses.Redirect), int64(r.Statuses.ClientError), int64(r.Statuses.ServerError),
			r.RequestBytes, r.ResponseBytes, r.Timed, r.Micros,
		}})
	}
	for i := range rollup.Vectors {
		r := &rollup.Vectors[i]
		vectors = append(vectors, row{key: rowKey{id: r.ID}, time: storable(r.Time), values: []any{
			r.ID, storable(r.Time), r.Site, string(r.SubjectKind), r.Network.String(), r.KeyID, r.SubjectHash.String(), r.Rule, r.Features,
		}})
	}
	if err := d.store(ctx, conn, auditTable, records); err != nil {
		return err
	}
	if err := d.store(ctx, conn, trafficTable, traffic); err != nil {
		return err
	}
	return d.store(ctx, conn, vectorTable, vectors)
}

func (d *database) Traffic(ctx context.Context, span audit.Span) ([]audit.TrafficRow, error) {
	return readSpan(ctx, d, trafficTable, span, func(scan func(...any) error) (r audit.TrafficRow, err error) {
		var tenant string
		var perSecond []uint32
		var success, redirect, clientError, serverError int64
		err = scan(&r.ID, &r.Time, &r.Site, &r.Route, &r.KeyID, &tenant, &r.OtherTenants, &r.Suspect, &r.Requests, &perSecond, &r.Refused,
			&success, &redirect, &clientError, &serverError, &r.RequestBytes, &r.ResponseBytes, &r.Timed, &r.Micros)
		r.Time = r.Time.UTC()
		r.Statuses = schemas.StatusMix{Success: int(success), Redirect: int(redirect), ClientError: int(clientError), ServerError: int(serverError)}
		copy(r.PerSecond[:], perSecond)
		return r, errors.Join(err, r.TenantHash.UnmarshalText([]byte(tenant)))
	})
}

func (d *database) Vectors(ctx context.Context, span audit.Span) ([]audit.VectorRow, error) {
	return readSpan(ctx, d, vectorTable, span, fromVectorRow)
}

func fromVectorRow(scan func(...any) error) (r audit.VectorRow, err error) {
	var kind, network, subject string
	err = scan(&r.ID, &r.Time, &r.Site, &kind, &network, &r.KeyID, &subject, &r.Rule, &r.Features)
	r.Time, r.SubjectKind = r.Time.UTC(), schemas.SubjectKind(kind)
	return r, errors.Join(err, r.Network.UnmarshalText([]byte(network)), r.SubjectHash.UnmarshalText([]byte(subject)))
}

func readSpan[T any](ctx context.Context, d *database, from table, span audit.Span, read func(scan func(...any) error) (T, error)) ([]T, error) {
	if err := span.Validate(); err != nil {
		return nil, err
	}
	conditions, args := selection(audit.Query{Site: span.Site, Since: span.Since, Until: span.Until})
	if span.AfterID != "" {
		conditions, args = conditions+" AND (time > "+instant+" OR id > ?)", append(args, storable(span.Since).UnixNano(), span.AfterID)
	}
	statement := d.expand(fmt.Sprintf("SELECT %s FROM $db.%s FINAL WHERE ", from.columns(), from)) + conditions + " ORDER BY time, id LIMIT ?"
	return collect(ctx, d, read, statement, append(args, cmp.Or(span.Limit, audit.MaxLimit))...)
}

func (d *database) PruneTraffic(ctx context.Context, before time.Time) error {
	return d.session(ctx, func(ctx context.Context, conn clickhouse.Conn) error {
		return conn.Exec(ctx, d.expand("DELETE FROM $db.traffic WHERE time < "+instant), storable(before).UnixNano())
	})
}
