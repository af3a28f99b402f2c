// Package admin is the daemon's listener for health, metrics and the API, and the client of that API.
package admin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"regexp"
	"strings"
	"time"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/pipeline"
	"github.com/levee/levee/internal/reference"
	"github.com/levee/levee/schemas"
)

// Backend is the running levee behind the listener. It is safe for concurrent use.
type Backend interface {
	Levers
	// NotReady gives the reasons not to rely on levee now. It never waits.
	NotReady() []string
	// Degraded gives the troubles that levee works through, in words fit for anyone. It never waits.
	Degraded() []string
	// Status falls back on the latest figures if the core does not answer soon.
	Status(ctx context.Context) Status
	// Decisions gives those that have not ended, oldest first.
	Decisions(ctx context.Context) ([]*schemas.Decision, error)
	Explain(ctx context.Context, target Target) (Explanation, error)
	Order(ctx context.Context, verb Verb, order CheckedOrder) (Receipt, error)
	Reload(ctx context.Context) (Reload, error)
	Operators
	Rollouts
	recordsBackend
	reviewBackend
	feedsBackend
	breakersBackend
}

// Error is a failure with its HTTP status.
type Error struct {
	Status  int    `json:"-"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }

// Errorf makes an [Error].
func Errorf(status int, format string, args ...any) error {
	return &Error{status, fmt.Sprintf(format, args...)}
}

// StatusOf gives the HTTP status of an [Error], or 0 for any other.
func StatusOf(err error) int {
	if known, ok := errors.AsType[*Error](err); ok {
		return known.Status
	}
	return 0
}

// Target is a subject, the id of a decision that stands for its subject, a refusal's reference, or the audit's hash of a subject.
type Target struct {
	Subject   schemas.Subject
	ID        string
	Reference string
	Hash      schemas.Digest
}

const (
	maxSubjectBytes = 1024
	// The audit would cut a longer author or reason.
	maxAuthorBytes, maxReasonBytes = 128, 500
)

var (
	decisionID = regexp.MustCompile(`^[0-9a-f]{16}$`)
	campaignID = regexp.MustCompile(`^(?:campaign:)?([0-9a-f]{8})$`)
	// levee's own log writes a user's or a device's hash after its kind.
	subjectHash = regexp.MustCompile(`^(?:user:|device:)?hash:([0-9a-f]{32})$`)
)

// ParseTarget reads a subject, a decision's id, a campaign's id, a reference or hash:HEX.
func ParseTarget(text string) (Target, error) {
	if len(text) > maxSubjectBytes {
		return Target{}, Errorf(http.StatusBadRequest, "the subject is longer than %d bytes", maxSubjectBytes)
	}
	id := strings.ToLower(strings.TrimSpace(text))
	if decisionID.MatchString(id) {
		return Target{ID: id}, nil
	}
	if match := campaignID.FindStringSubmatch(id); match != nil {
		return Target{Subject: schemas.Subject{Kind: schemas.KindCampaign, ID: match[1]}}, nil
	}
	if match := subjectHash.FindStringSubmatch(id); match != nil {
		var target Target
		err := target.Hash.UnmarshalText([]byte(match[1]))
		if err == nil && target.Hash == (schemas.Digest{}) {
			err = errors.New("a hash of zeros stands for no subject")
		}
		return target, badRequest(err)
	}
	subject, err := schemas.ParseSubject(text)
	if err != nil && reference.Resembles(text) {
		return Target{Reference: text}, nil
	}
	if err != nil {
		return Target{}, Errorf(http.StatusBadRequest, "%v, nor a decision's id of 16 hexadecimal digits, nor a reference such as 7K2M-Q9XD-41BV, nor hash: with 32 digits", err)
	}
	if prefix, err := netip.ParsePrefix(strings.TrimSpace(text)); err == nil && subject.Kind == schemas.KindNetwork && prefix != prefix.Masked() {
		return Target{}, Errorf(http.StatusBadRequest, "%s could mean the address %s or the whole network %s; name one of them", prefix, prefix.Addr(), subject)
	}
	// "user: ann" is a slip, and a ban on " ann" would meet nobody.
	subject.ID = strings.TrimSpace(subject.ID)
	return Target{Subject: subject}, nil
}

// Verb says what an order does. It is also the last part of the order's route.
type Verb string

// The orders that a person can give.
const (
	Ban   Verb = "ban"
	Allow Verb = "allow"
	Unban Verb = "unban"
	// Confirm says that a suspect, or each known member of a campaign, is abusive, and bans it if the guards allow.
	Confirm Verb = "confirm"
)

// Order is the body of a ban, an allow, an unban or a confirmation.
type Order struct {
	// Subject is anything that [ParseTarget] reads.
	Subject string `json:"subject"`
	// For is a duration such as 10m. A ban without one lasts ladder.ban_for.
	For string `json:"for,omitempty"`
	// Site is a site's name. By default the order holds on all.
	Site   string `json:"site,omitempty"`
	Author string `json:"author"`
	Reason string `json:"reason,omitempty"`
	// Spare has an unban of an address do what one of a reference does: let it pass the decisions on networks and campaigns.
	Spare bool `json:"spare,omitempty"`
}

// CheckedOrder is an [Order] that has been read. For is zero if none was given.
type CheckedOrder struct {
	Target               Target
	For                  time.Duration
	Site, Author, Reason string
	Spare                bool
}

// Check reads an order, and names its first mistake.
func (o Order) Check(verb Verb) (CheckedOrder, error) {
	checked := CheckedOrder{Site: strings.TrimSpace(o.Site), Author: strings.TrimSpace(o.Author), Reason: strings.TrimSpace(o.Reason)}
	checked.Spare = o.Spare
	var err error
	if checked.Target, err = ParseTarget(o.Subject); err != nil {
		return CheckedOrder{}, err
	}
	if o.For != "" {
		checked.For, err = config.ParseDuration(o.For)
	}
	switch {
	case err != nil:
	case verb == Unban && o.For != "":
		err = errors.New("an unban has no length; to exempt a subject for a while, allow it")
	case o.Spare && (verb != Unban || checked.Target.Reference == "" && checked.Target.Subject.Kind != schemas.KindAddress):
		err = errors.New("only the unban of one address can spare it")
	case verb == Allow && o.For == "":
		err = errors.New("an allow needs a length, such as --for 1h; to exempt a subject for good, list it under allow in the config")
	case o.For != "" && checked.For < time.Second:
		err = fmt.Errorf("%.40s is shorter than 1s", o.For)
	default:
		err = checkSignature(checked.Author, checked.Reason)
	}
	if err != nil {
		return CheckedOrder{}, Errorf(http.StatusBadRequest, "%v", err)
	}
	return checked, nil
}

// Receipt says what an order did. It is given once that is on disk.
type Receipt struct {
	Subject schemas.Subject `json:"subject"`
	// Decision is the ban or the allow that was made, also by an unban that spares.
	Decision *schemas.Decision `json:"decision,omitempty"`
	// Members is set for a confirmation, and for the allow of a campaign.
	Members *Members `json:"members,omitempty"`
	// Labels counts the labels that the order left for tuning.
	Labels int `json:"labels,omitempty"`
	// Lifted are the decisions that the order ended.
	Lifted Listing `json:"lifted"`
	// Remaining are the other decisions that still cover the subject.
	Remaining []schemas.Decision `json:"remaining"`
	// Enforcers are all that are known. Those whose state is [Current] have applied the order.
	Enforcers []Enforcer `json:"enforcers"`
	// Layers say where its decision and the remaining ones are enforced, if a kernel is involved.
	Layers []Enforcement `json:"layers,omitempty"`
	// EnforcersUnknown says that Redis could not be asked for its list.
	EnforcersUnknown bool `json:"enforcers_unknown,omitempty"`
	// Notes are sentences for the person who gave the order.
	Notes []string `json:"notes,omitempty"`
}

// Listing holds the oldest few of some decisions.
type Listing struct {
	Total int                `json:"total"`
	First []schemas.Decision `json:"first"`
}

// Explanation is what levee knows of a subject.
type Explanation struct {
	Time time.Time `json:"time"`
	// Subject is absent for the id of an ended decision whose subject has been erased.
	Subject schemas.Subject `json:"subject,omitzero"`
	pipeline.Dossier
	// Refusal is what a reference stands for, or else the latest that an address met beyond the decisions that name it.
	Refusal *Refusal `json:"refusal,omitempty"`
	// Feeds are the entries that hold an address, in the feeds of this levee's own gate.
	Feeds []FeedEntry `json:"feeds,omitempty"`
	// Layers say where its decisions are enforced, if a kernel is involved.
	Layers []Enforcement `json:"layers,omitempty"`
	// Related are the decisions within a network, on a campaign's members, or on the subject's campaigns.
	Related Listing `json:"related"`
	// Record is the audit's row for the id that was asked about.
	Record *schemas.AuditRecord `json:"record,omitempty"`
	// History is the subject's latest rows in the audit, newest first.
	History []schemas.AuditRecord `json:"history"`
	// HistoryUnavailable says that the audit could not be read, so an empty History means nothing.
	HistoryUnavailable bool     `json:"history_unavailable,omitempty"`
	Notes              []string `json:"notes,omitempty"`
}

// Reload says how the latest reload went.
type Reload struct {
	At time.Time `json:"at,omitzero"`
	// Problems kept the old settings in place.
	Problems []string `json:"problems,omitempty"`
	// NeedRestart names the keys that have changed and keep their old values until a restart.
	NeedRestart []string `json:"need_restart,omitempty"`
	// The rest is only in the answer to a reload. Policy is the version in force afterwards, and UnlikeFile names
	// the keys in which it overrides the file.
	Policy     int      `json:"policy,omitempty"`
	UnlikeFile []string `json:"unlike_file,omitempty"`
	// Unsent is why the fleet does not have the file's edits yet. They are sent again until it has.
	Unsent string `json:"unsent,omitempty"`
}
