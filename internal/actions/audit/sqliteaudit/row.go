package sqliteaudit

import (
	"database/sql"
	"encoding"
	"encoding/json"
	"errors"

	"github.com/levee/levee/internal/sqlite"
	"github.com/levee/levee/schemas"
)

// A row on its way to the archive bears the name of its batch, so one that arrives meanwhile is no part of it.
const auditTable = `
CREATE TABLE audit (
	id           TEXT NOT NULL,
	kind         TEXT NOT NULL,
	time         TEXT NOT NULL,
	site         TEXT NOT NULL,
	trace_id     TEXT,
	subject_kind TEXT NOT NULL,
	network      TEXT,
	key_id       TEXT NOT NULL,
	subject_hash TEXT,
	user_hash    TEXT,
	device_hash  TEXT,
	campaign     TEXT,
	members      INTEGER NOT NULL,
	action       TEXT NOT NULL,
	expires      TEXT,
	observed     INTEGER NOT NULL,
	strike       INTEGER NOT NULL,
	guard        TEXT,
	author       TEXT,
	detector     TEXT NOT NULL,
	rule         TEXT NOT NULL,
	score        REAL NOT NULL,
	summary      TEXT NOT NULL,
	reasons      TEXT,
	routes       TEXT,
	agent_family TEXT,
	status_2xx   INTEGER NOT NULL,
	status_3xx   INTEGER NOT NULL,
	status_4xx   INTEGER NOT NULL,
	status_5xx   INTEGER NOT NULL,
	message_type TEXT,
	latency_ms   REAL NOT NULL,
	decision_id  TEXT,
	requests     INTEGER NOT NULL,
	refused      INTEGER NOT NULL,
	archive_batch TEXT,
	restored_at   TEXT,
	PRIMARY KEY (id, kind)
);
CREATE INDEX audit_by_time     ON audit (time, id DESC, kind DESC);
CREATE INDEX audit_by_kind     ON audit (kind, time);
CREATE INDEX audit_by_site     ON audit (site, time);
CREATE INDEX audit_by_subject  ON audit (subject_hash);
CREATE INDEX audit_by_user     ON audit (user_hash) WHERE user_hash IS NOT NULL;
CREATE INDEX audit_by_device   ON audit (device_hash) WHERE device_hash IS NOT NULL;
CREATE INDEX audit_by_campaign ON audit (campaign) WHERE campaign IS NOT NULL;
CREATE INDEX audit_by_decision ON audit (decision_id) WHERE decision_id IS NOT NULL;
CREATE INDEX audit_by_batch    ON audit (archive_batch, time, id, kind) WHERE archive_batch IS NOT NULL;
CREATE INDEX audit_by_restore  ON audit (restored_at) WHERE restored_at IS NOT NULL`

// columns are in the order of toRow and fromRow.
const columns = `id, kind, time, site, trace_id,
	subject_kind, network, key_id, subject_hash, user_hash, device_hash, campaign, members,
	action, expires, observed, strike, guard, author,
	detector, rule, score, summary, reasons, routes, agent_family,
	status_2xx, status_3xx, status_4xx, status_5xx, message_type, latency_ms, decision_id, requests, refused`

func toRow(r *schemas.AuditRecord) ([]any, error) {
	var expires any
	if !r.Expires.IsZero() {
		expires = sqlite.Time(r.Expires)
	}
	reasons, reasonsErr := jsonList(r.Reasons)
	routes, routesErr := jsonList(r.Routes)
	return []any{
		r.ID, string(r.Kind), sqlite.Time(r.Time), r.Site, orNull(r.TraceID),
		string(r.SubjectKind), orNull(r.Network.String()), r.KeyID, orNull(r.SubjectHash.String()),
		orNull(r.UserHash.String()), orNull(r.DeviceHash.String()), orNull(r.Campaign), r.Members,
		r.Action.String(), expires, r.Observed, r.Strike, orNull(r.Guard), orNull(r.Author),
		r.Detector, r.Rule, r.Score, r.Summary, reasons, routes, orNull(r.AgentFamily),
		r.Statuses.Success, r.Statuses.Redirect, r.Statuses.ClientError, r.Statuses.ServerError,
		orNull(r.MessageType), r.LatencyMS, orNull(r.DecisionID), r.Requests, r.Refused,
	}, errors.Join(reasonsErr, routesErr)
}

func fromRow(rows *sql.Rows, r *schemas.AuditRecord) error {
	return rows.Scan(
		&r.ID, &r.Kind, asText(&r.Time), &r.Site, asString(&r.TraceID),
		&r.SubjectKind, asText(&r.Network), &r.KeyID, asText(&r.SubjectHash),
		asText(&r.UserHash), asText(&r.DeviceHash), asString(&r.Campaign), &r.Members,
		asText(&r.Action), asText(&r.Expires), &r.Observed, &r.Strike, asString(&r.Guard), asString(&r.Author),
		&r.Detector, &r.Rule, &r.Score, &r.Summary, asJSON(&r.Reasons), asJSON(&r.Routes), asString(&r.AgentFamily),
		&r.Statuses.Success, &r.Statuses.Redirect, &r.Statuses.ClientError, &r.Statuses.ServerError,
		asString(&r.MessageType), &r.LatencyMS, asString(&r.DecisionID), &r.Requests, &r.Refused,
	)
}

func orNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}

func jsonList[T any](items []T) (any, error) {
	if len(items) == 0 {
		return nil, nil
	}
	data, err := json.Marshal(items)
	return string(data), err
}

// A nullable reads a text column, and leaves its target alone for NULL.
type nullable func(text string) error

func (read nullable) Scan(value any) error {
	var column sql.NullString
	if err := column.Scan(value); err != nil || !column.Valid {
		return err
	}
	return read(column.String)
}

func asString(target *string) nullable {
	return func(text string) error { *target = text; return nil }
}

func asText(target encoding.TextUnmarshaler) nullable {
	return func(text string) error { return target.UnmarshalText([]byte(text)) }
}

func asJSON(target any) nullable {
	return func(text string) error { return json.Unmarshal([]byte(text), target) }
}
