package audit

import (
	"math"

	"github.com/levee/levee/internal/lazyregexp"
	"github.com/levee/levee/schemas"
)

const (
	maxNameBytes    = 128
	maxRouteBytes   = 256
	maxSummaryBytes = 500
	maxListed       = 16
)

// Neither pattern has room for an address's dots or colons. Root= begins the trace ids of AWS.
var (
	idPattern   = lazyregexp.New(`^(Root=)?[A-Za-z0-9_-]{1,64}$`)
	namePattern = lazyregexp.New(`^[A-Za-z][A-Za-z0-9_-]{0,31}$`)
)

// Record redacts a decision. Refusals, shadow findings and pardons are passed as decisions too.
//
// The decision's ID is kept. If it derives from the subject it must do so through a keyed hash,
// or trying every address of the masked network would reveal the subject.
func (k *Keys) Record(kind schemas.AuditKind, d *schemas.Decision) schemas.AuditRecord {
	identities := []string{d.Request.User, d.Request.Device}
	campaign := d.Campaign
	if d.Subject.Kind != schemas.KindCampaign {
		identities = append(identities, d.Subject.ID)
	} else if campaign == "" {
		campaign = d.Subject.ID
	}
	// A detector's sentence quotes nothing, and a user named "requests" must not blank its words.
	var inSummary []string
	if d.Author != "" || d.Detector == "manual" || kind == schemas.AuditPardon {
		inSummary = identities
	}
	summaryBytes := maxSummaryBytes
	if kind == schemas.AuditPolicy {
		summaryBytes = maxScannedBytes // It lists every key that changed.
	}
	record := schemas.AuditRecord{
		ID: d.ID, Kind: kind, Time: d.Start.UTC(), Site: tidy(d.Site, maxNameBytes),
		TraceID: k.keepOrHash("trace", d.Request.TraceID, idPattern, identities),

		SubjectKind: d.Subject.Kind,
		Network:     schemas.MaskAddress(d.Subject.Prefix.Masked().Addr()),
		KeyID:       k.id,
		SubjectHash: k.current.subject(d.Subject),
		UserHash:    k.current.subject(schemas.Subject{Kind: schemas.KindUser, ID: d.Request.User}),
		DeviceHash:  k.current.subject(schemas.Subject{Kind: schemas.KindDevice, ID: d.Request.Device}),
		Campaign:    redact(campaign, maxNameBytes, nil),
		Members:     d.Members,

		Action: d.Action, Expires: d.Expires.UTC(), Observed: d.Observed, Strike: d.Strike, Guard: d.Guard,
		Author: mask(d.Author, maxNameBytes, addressSpans),

		Detector: d.Detector, Rule: d.Rule, Score: finite(d.Score),
		Summary:     redact(d.Summary, summaryBytes, inSummary),
		AgentFamily: d.AgentFamily, Statuses: d.Statuses,
		MessageType: k.keepOrHash("message type", d.Request.MessageType, namePattern, identities),
		LatencyMS:   finite(d.Request.LatencyMS),
	}
	for _, r := range d.Reasons[:min(len(d.Reasons), maxListed)] {
		r.Seen, r.Normal, r.Weight = finite(r.Seen), finite(r.Normal), finite(r.Weight)
		record.Reasons = append(record.Reasons, r)
	}
	for _, route := range d.Routes[:min(len(d.Routes), maxListed)] {
		record.Routes = append(record.Routes, redact(route, maxRouteBytes, nil))
	}
	return record
}

// keepOrHash lets text that a client may have chosen through only in its expected shape.
// The hash still shows which records had the same text.
func (k *Keys) keepOrHash(kind, text string, shape lazyregexp.Pattern, identities []string) string {
	if text == "" || shape.MatchString(text) && addressSpans(text) == nil && identitySpans(text, identities) == nil {
		return text
	}
	return "hash:" + k.current(kind, text).String()
}

// finite gives a number that JSON can carry.
func finite(x float64) float64 {
	if math.IsNaN(x) {
		return 0
	}
	return max(-math.MaxFloat64, min(x, math.MaxFloat64))
}
