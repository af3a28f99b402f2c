package schemas

import "time"

// AuditKind says what an [AuditRecord] reports.
type AuditKind string

// The kinds of audit record.
const (
	// AuditDecision is a limit, challenge, ban or exemption.
	AuditDecision AuditKind = "decision"
	// AuditRefusal is a finding that a guard refused to act on.
	AuditRefusal AuditKind = "refusal"
	// AuditFinding is a finding that changed nothing, because a decision in force already answered it.
	AuditFinding AuditKind = "finding"
	// AuditShadow is a finding of a detector in shadow mode.
	AuditShadow AuditKind = "shadow"
	// AuditPardon is a person lifting the decisions on a subject.
	AuditPardon AuditKind = "pardon"
	// AuditEnforcement counts the requests that met a decision in one minute.
	AuditEnforcement AuditKind = "enforcement"
	// AuditSample is one of the requests that were allowed.
	AuditSample AuditKind = "sample"
	// AuditPolicy is a change of settings. It has no subject.
	AuditPolicy AuditKind = "policy"
	// AuditLabel is a person's judgement of a subject: allow for honest, and ban for abusive.
	AuditLabel AuditKind = "label"
	// AuditOperation is a copy of an entry in the operators' log. It has no subject.
	AuditOperation AuditKind = "operation"
	// AuditGate is a gate's [Notice]. Most have no subject.
	AuditGate AuditKind = "gate"
)

// Digest is a keyed hash. It is zero where there was nothing to hash.
type Digest [16]byte

// MaskedNetwork is the leading part of an address: 16 bits of IPv4 or 48 of IPv6. It has no room for more.
type MaskedNetwork struct {
	// Family is 4 or 6, or 0 when the subject has no address.
	Family uint8
	Lead   [6]byte
}

// AuditRecord is what levee keeps for review. No field is meant for an address, a user's id or a URL.
type AuditRecord struct {
	// ID is the decision's id, or derives from the finding in the same way.
	ID      string    `json:"id"`
	Kind    AuditKind `json:"kind"`
	Time    time.Time `json:"time"`
	Site    string    `json:"site"`
	TraceID string    `json:"trace_id,omitempty"`

	SubjectKind SubjectKind   `json:"subject_kind,omitempty"`
	Network     MaskedNetwork `json:"network,omitzero"`
	// KeyID names the key that made the digests.
	KeyID       string `json:"key_id"`
	SubjectHash Digest `json:"subject_hash"`
	UserHash    Digest `json:"user_hash,omitzero"`
	DeviceHash  Digest `json:"device_hash,omitzero"`
	Campaign    string `json:"campaign,omitempty"`
	Members     int    `json:"members,omitempty"`

	Action   Action    `json:"action"`
	Expires  time.Time `json:"expires,omitzero"`
	Observed bool      `json:"observed,omitempty"`
	Strike   int       `json:"strike,omitempty"`
	Guard    string    `json:"guard,omitempty"`
	Author   string    `json:"author,omitempty"`

	Detector    string    `json:"detector"`
	Rule        string    `json:"rule"`
	Score       float64   `json:"score"`
	Summary     string    `json:"summary"`
	Reasons     []Reason  `json:"reasons,omitempty"`
	Routes      []string  `json:"routes,omitempty"`
	AgentFamily string    `json:"agent_family,omitempty"`
	Statuses    StatusMix `json:"statuses,omitzero"`
	MessageType string    `json:"message_type,omitempty"`
	LatencyMS   float64   `json:"latency_ms,omitempty"`

	// In a record of enforcement, Requests met the decision with DecisionID, and the gateway Refused some of them.
	DecisionID string `json:"decision_id,omitempty"`
	Requests   int64  `json:"requests,omitempty"`
	Refused    int64  `json:"refused,omitempty"`
}
