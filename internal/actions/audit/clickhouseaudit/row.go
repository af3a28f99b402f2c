package clickhouseaudit

import (
	"encoding/json"
	"errors"
	"time"

	"github.com/levee/levee/schemas"
)

// columns are in the order of toRow and fromRow. Naming them lets a later schema add others.
const columns = "id, kind, time, site, trace_id, " +
	"subject_kind, network, key_id, subject_hash, user_hash, device_hash, campaign, members, " +
	"action, expires, observed, strike, guard, author, " +
	"detector, rule, score, summary, reasons, routes, agent_family, " +
	"status_2xx, status_3xx, status_4xx, status_5xx, message_type, latency_ms, decision_id, requests, refused"

// storable gives the nearest time that a DateTime64(9) holds. Any other would wrap around, or ruin its whole batch.
func storable(t time.Time) time.Time {
	if first := time.Date(1900, 1, 1, 0, 0, 0, 0, time.UTC); t.Before(first) {
		return first
	}
	if last := time.Date(2262, 1, 1, 0, 0, 0, 0, time.UTC); t.After(last) {
		return last
	}
	return t.UTC()
}

func toRow(r *schemas.AuditRecord) ([]any, error) {
	var expires *time.Time
	if !r.Expires.IsZero() {
		expires = new(storable(r.Expires))
	}
	var reasons []byte
	var err error
	if len(r.Reasons) > 0 {
		reasons, err = json.Marshal(r.Reasons)
	}
	return []any{
		r.ID, string(r.Kind), storable(r.Time), r.Site, r.TraceID,
		string(r.SubjectKind), r.Network.String(), r.KeyID, r.SubjectHash.String(),
		r.UserHash.String(), r.DeviceHash.String(), r.Campaign, int64(r.Members),
		r.Action.String(), expires, r.Observed, int64(r.Strike), r.Guard, r.Author,
		r.Detector, r.Rule, r.Score, r.Summary, string(reasons), r.Routes, r.AgentFamily,
		int64(r.Statuses.Success), int64(r.Statuses.Redirect), int64(r.Statuses.ClientError), int64(r.Statuses.ServerError),
		r.MessageType, r.LatencyMS, r.DecisionID, r.Requests, r.Refused,
	}, err
}

func fromRow(scan func(...any) error) (r schemas.AuditRecord, err error) {
	var kind, subjectKind, network, subject, user, device, action, reasons string
	var members, strike, success, redirect, clientError, serverError int64
	var expires *time.Time
	if err := scan(
		&r.ID, &kind, &r.Time, &r.Site, &r.TraceID,
		&subjectKind, &network, &r.KeyID, &subject, &user, &device, &r.Campaign, &members,
		&action, &expires, &r.Observed, &strike, &r.Guard, &r.Author,
		&r.Detector, &r.Rule, &r.Score, &r.Summary, &reasons, &r.Routes, &r.AgentFamily,
		&success, &redirect, &clientError, &serverError, &r.MessageType, &r.LatencyMS, &r.DecisionID, &r.Requests, &r.Refused,
	); err != nil {
		return r, err
	}
	r.Kind, r.SubjectKind, r.Time = schemas.AuditKind(kind), schemas.SubjectKind(subjectKind), r.Time.UTC()
	r.Members, r.Strike = int(members), int(strike)
	r.Statuses = schemas.StatusMix{Success: int(success), Redirect: int(redirect), ClientError: int(clientError), ServerError: int(serverError)}
	if expires != nil {
		r.Expires = expires.UTC()
	}
	if len(r.Routes) == 0 {
		r.Routes = nil
	}
	if reasons != "" {
		err = json.Unmarshal([]byte(reasons), &r.Reasons)
	}
	return r, errors.Join(err, r.Network.UnmarshalText([]byte(network)), r.Action.UnmarshalText([]byte(action)),
		r.SubjectHash.UnmarshalText([]byte(subject)), r.UserHash.UnmarshalText([]byte(user)), r.DeviceHash.UnmarshalText([]byte(device)))
}
