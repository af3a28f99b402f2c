package audit

import (
	"fmt"
	"math"
	"time"

	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/internal/rollup"
	"github.com/levee/levee/schemas"
)

// Rollup is the rows of some minutes. They are many, and matter less than decisions.
type Rollup struct {
	// Records are of the kinds enforcement and sample.
	Records []schemas.AuditRecord
	Traffic []TrafficRow
	Vectors []VectorRow
}

// Rows counts the rows of all kinds.
func (r *Rollup) Rows() int { return len(r.Records) + len(r.Traffic) + len(r.Vectors) }

// TrafficRow counts a minute's requests of one site, route and tenant. Requests that were logged late
// have a further row, so add up the rows of a minute before taking a peak.
type TrafficRow struct {
	ID string `json:"id"`
	// Time is the start of the minute.
	Time time.Time `json:"time"`
	Site string    `json:"site"`
	// Route is a public name, "(other)" beyond the bounds, or empty for assets and routes that few networks ask for.
	Route string `json:"route,omitempty"`
	KeyID string `json:"key_id"`
	// TenantHash is zero without an authenticated tenant, and for OtherTenants, which are those beyond the bounds.
	TenantHash   schemas.Digest `json:"tenant_hash,omitzero"`
	OtherTenants bool           `json:"other_tenants,omitempty"`
	// Suspect sets apart the requests of senders that were found abusive.
	Suspect bool `json:"suspect,omitempty"`

	Requests      int64             `json:"requests"`
	PerSecond     [60]uint32        `json:"per_second"`
	Refused       int64             `json:"refused,omitempty"`
	Statuses      schemas.StatusMix `json:"statuses,omitzero"`
	RequestBytes  int64             `json:"request_bytes,omitempty"`
	ResponseBytes int64             `json:"response_bytes,omitempty"`
	// Timed counts the requests whose duration is known, and Micros sums those durations.
	Timed  int64 `json:"timed,omitempty"`
	Micros int64 `json:"duration_us,omitempty"`
}

// VectorRow is a subject's features at one time.
type VectorRow struct {
	ID          string                `json:"id"`
	Time        time.Time             `json:"time"`
	Site        string                `json:"site"`
	SubjectKind schemas.SubjectKind   `json:"subject_kind"`
	Network     schemas.MaskedNetwork `json:"network,omitzero"`
	KeyID       string                `json:"key_id"`
	SubjectHash schemas.Digest        `json:"subject_hash"`
	// Rule is the finding's, or empty for an ordinary client.
	Rule string `json:"rule,omitempty"`
	// Features has those that are not zero, by the names that reasons use.
	Features map[string]float32 `json:"features"`
}

// Rollup redacts pages. The same page always gives the same ids.
func (k *Keys) Rollup(pages []rollup.Page) (rows Rollup) {
	for i := range pages {
		page := &pages[i]
		for j := range page.Traffic {
			rows.Traffic = append(rows.Traffic, k.traffic(page, &page.Traffic[j]))
		}
		for j := range page.Enforcement {
			rows.Records = append(rows.Records, k.enforcement(page, &page.Enforcement[j]))
		}
		for j := range page.Allowed {
			rows.Records = append(rows.Records, k.sample(page, j))
		}
		for _, vectors := range [...][]rollup.VectorRow{page.Ordinary, page.Findings} {
			for j := range vectors {
				rows.Vectors = append(rows.Vectors, k.vector(page, &vectors[j]))
			}
		}
	}
	return rows
}

// TenantDigests gives a tenant's digest under the current key, then under each retired one.
func (k *Keys) TenantDigests(name string) []schemas.Digest { return k.Digests(tenantSubject(name)) }

// A tenant's name is hashed like a user's, because on many sites a tenant is one person.
func tenantSubject(name string) schemas.Subject { return schemas.Subject{Kind: "tenant", ID: name} }

func (k *Keys) rowID(kind string, page *rollup.Page, key string) string {
	return k.current(kind+" row", fmt.Sprintf("%q %d %q %s", page.Site, page.Minute, page.Part, key)).String()
}

func statusesOf(c *rollup.Counts) schemas.StatusMix {
	return schemas.StatusMix{Success: int(c.Statuses[0]), Redirect: int(c.Statuses[1]), ClientError: int(c.Statuses[2]), ServerError: int(c.Statuses[3])}
}

func (k *Keys) traffic(page *rollup.Page, row *rollup.TrafficRow) TrafficRow {
	s, c := &row.Series, &row.Counts
	return TrafficRow{
		ID:   k.rowID("traffic", page, fmt.Sprintf("%q %q %t %t", s.Route, s.Tenant.Name, s.Tenant.Other, s.Suspect)),
		Time: time.Unix(page.Minute, 0).UTC(), Site: tidy(page.Site, maxNameBytes), Route: redact(s.Route, maxRouteBytes, nil),
		KeyID: k.id, TenantHash: k.current.subject(tenantSubject(s.Tenant.Name)), OtherTenants: s.Tenant.Other, Suspect: s.Suspect,
		Requests: c.Requests, PerSecond: row.PerSecond, Refused: c.Refused, Statuses: statusesOf(c),
		RequestBytes: c.RequestBytes, ResponseBytes: c.ResponseBytes, Timed: c.Timed, Micros: c.Micros,
	}
}

// counted redacts as for a decision, and adds the counts.
func (k *Keys) counted(kind schemas.AuditKind, d *schemas.Decision, c *rollup.Counts) schemas.AuditRecord {
	if d.Statuses = statusesOf(c); c.Timed > 0 {
		d.Request.LatencyMS = float64(c.Micros) / float64(c.Timed) / 1000
	}
	record := k.Record(kind, d)
	record.Requests, record.Refused = c.Requests, c.Refused
	return record
}

func (k *Keys) enforcement(page *rollup.Page, row *rollup.EnforcementRow) schemas.AuditRecord {
	step := &row.Step
	record := k.counted(schemas.AuditEnforcement, &schemas.Decision{
		ID:   k.rowID("enforcement", page, fmt.Sprintf("%q %q %d %t", step.ID, step.Rule, step.Action, step.Observed)),
		Site: page.Site, Subject: step.Subject, Action: step.Action, Start: time.Unix(page.Minute, 0), Observed: step.Observed,
		Evidence: schemas.Evidence{Detector: step.Detector, Rule: step.Rule, Campaign: step.Campaign},
	}, &row.Counts)
	record.DecisionID = step.ID
	record.Summary = fmt.Sprintf("Requests in this minute: %d. Refused by the gateway: %d.", record.Requests, record.Refused)
	return record
}

// sample numbers its rows by their place, so that a minute counted twice has no more of them.
func (k *Keys) sample(page *rollup.Page, place int) schemas.AuditRecord {
	row := &page.Allowed[place]
	d := schemas.Decision{ID: k.rowID("sample", page, fmt.Sprint(place)), Site: page.Site, Subject: row.Subject, Start: row.Time}
	d.Request = schemas.Request{TraceID: row.TraceID, MessageType: row.MessageType, User: row.User, Device: row.Device}
	if row.Route != "" {
		d.Routes = []string{row.Route}
	}
	return k.counted(schemas.AuditSample, &d, &row.Counts)
}

func (k *Keys) vector(page *rollup.Page, row *rollup.VectorRow) VectorRow {
	features := map[string]float32{}
	for feature, value := range row.Values {
		// This also leaves out what is not a number.
		if value > 0 {
			features[measure.Feature(feature).String()] = min(value, math.MaxFloat32)
		}
	}
	return VectorRow{
		ID:   k.rowID("vector", page, fmt.Sprint(row.Rank, row.Second)),
		Time: time.Unix(row.Second, 0).UTC(), Site: tidy(page.Site, maxNameBytes), SubjectKind: row.Subject.Kind,
		Network: schemas.MaskAddress(row.Subject.Prefix.Masked().Addr()), KeyID: k.id, SubjectHash: k.current.subject(row.Subject),
		Rule: row.Rule, Features: features,
	}
}
