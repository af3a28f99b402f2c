package audit

import (
	"context"
	"fmt"
	"time"

	"github.com/levee/levee/schemas"
)

const (
	// MaxListed bounds each list of a [Filter].
	MaxListed = 2000
	// MaxTotals bounds the rows of a tally.
	MaxTotals = 300_000
)

// Reviewer answers a person's questions about many rows. Its calls never hold up an append.
// A row that two writers have just raced to store may count twice until they notice.
type Reviewer interface {
	// Search gives the matching records in the order of [Log.Query].
	Search(ctx context.Context, filter Filter, page Page) ([]schemas.AuditRecord, error)
	// Tally sums the matching records up by groups.
	Tally(ctx context.Context, filter Filter, grouping Grouping) ([]Total, error)
	// TrafficByTime gives the steps that had traffic, oldest first. It reads neither the span's AfterID nor its Limit.
	TrafficByTime(ctx context.Context, span Span, step time.Duration) ([]TrafficTotal, error)
	// TrafficByRoute gives the span's Limit of routes: those with the most requests of suspects, then with the most of all.
	TrafficByRoute(ctx context.Context, span Span) ([]TrafficTotal, error)
	// LatestVectors gives the matching vectors, newest first.
	LatestVectors(ctx context.Context, filter VectorFilter) ([]VectorRow, error)
}

// Scope tells records by whether they name a campaign. The zero value matches both.
type Scope uint8

// The scopes.
const (
	Lone Scope = iota + 1
	InCampaign
)

// Filter selects the records that match every field that is set. A list matches by any of its items.
type Filter struct {
	Kinds []schemas.AuditKind
	// Site matches the records that hold for all sites too.
	Site string
	// Since is included and Until is not.
	Since, Until time.Time
	// IDs match a record's own id, and Decision also that of the decision which it counts or judges.
	IDs      []string
	Decision string
	// Subjects match a record's subject, and Identities also its user or device.
	Subjects, Identities []schemas.Digest
	Campaigns            []string
	Scope                Scope
	SubjectKind          schemas.SubjectKind
	Network              schemas.MaskedNetwork
	Actions              []schemas.Action
	Rule                 string
	// Detectors may hold "", for the records that have none.
	Detectors []string
	// Automatic leaves out people's decisions, and the requests that met them.
	Automatic bool
	// EndedBy matches a record that expires no later, or has no expiry. RunningAt matches all others.
	EndedBy, RunningAt time.Time
	// Text is looked for in the rule, guard, author, summary and routes, whatever the case of ASCII letters.
	Text string
}

// Validate reports whether the filter is within its bounds.
func (f *Filter) Validate() error {
	if listed := len(f.IDs) + len(f.Subjects) + 3*len(f.Identities) + len(f.Campaigns); listed > MaxListed {
		return fmt.Errorf("%w: %d ids, digests and campaigns are more than %d", ErrBadQuery, listed, MaxListed)
	}
	return nil
}

// Page is a part of a search's results.
type Page struct {
	// After, if set, is the last record of the page before. Only its time, id and kind are read.
	After *schemas.AuditRecord
	// Limit is at most [MaxLimit]. Zero stands for [DefaultLimit].
	Limit int
	// Brief gives only what says who met which step when, by which rule, guard and author, and with what score.
	// Worded has the summary and the routes in place of the network, hash and campaign.
	Brief, Worded bool
}

// Fields is a set of the fields of a [Total].
type Fields uint32

// The fields that tell groups apart, and those that sum a group up. Records is always given.
const (
	ByKind Fields = 1 << iota
	BySite
	ByAction
	ByObserved
	ByRule
	ByGuard
	ByNetwork
	BySubject
	BySubjectKind
	ByCampaign
	ByRoutes

	// WithRequests gives Refused too.
	WithRequests
	WithMembers
	WithLast
	// WithLastID gives Last too.
	WithLastID
)

// Grouping says how to sum records up. Totals come by their step or else their Last, newest first,
// and without either the one with the most records comes first.
type Grouping struct {
	// Step, if set, tells times apart by its multiples since 1970. It is cut to whole seconds.
	Step   time.Duration
	Fields Fields
	// Limit is at most [MaxTotals], which zero stands for.
	Limit int
}

// Total is one group of records. It has only the fields that were asked for.
type Total struct {
	// Time is the start of the step.
	Time              time.Time
	Kind              schemas.AuditKind
	Site, Rule, Guard string
	Action            schemas.Action
	Observed          bool
	Network           schemas.MaskedNetwork
	Subject           schemas.Digest
	SubjectKind       schemas.SubjectKind
	Campaign          string
	Routes            []string

	Records, Requests, Refused int64
	// Members and Last are the greatest of the group. LastID is the id of its latest record.
	Members int64
	Last    time.Time
	LastID  string
}

// TrafficTotal sums traffic up for one step of time or one route.
type TrafficTotal struct {
	Time  time.Time
	Route string
	// Suspect are the Requests of senders that were found abusive, and Errors those answered with 5xx.
	Requests, Suspect, Errors int64
	// SuspectRefused is the part of Refused that is also Suspect.
	Refused, SuspectRefused int64
}

// VectorFilter selects the vectors that match every field that is set.
type VectorFilter struct {
	Site string
	// Since is included and Until is not.
	Since, Until time.Time
	Subjects     []schemas.Digest
	// Ordinary matches the vectors without a rule, and Found those with one.
	Ordinary, Found bool
	// Limit is at most [MaxLimit]. Zero stands for [DefaultLimit].
	Limit int
}
