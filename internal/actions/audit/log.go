// Package audit turns decisions into redacted records, and defines the log that keeps them.
// The back ends are its sub-packages, so that importing this one links no database client.
package audit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/levee/levee/schemas"
)

// The bounds of a [Query].
const (
	DefaultLimit = 100
	MaxLimit     = 10_000
	MaxDigests   = 256
)

// ErrBadQuery is wrapped by the error for a query beyond its bounds.
var ErrBadQuery = errors.New("bad audit query")

// Log keeps audit records. It is safe for concurrent use.
type Log interface {
	// Append stores all the records or none. A record with the id and kind of a stored one is ignored.
	// For the kinds that come from traffic, an id must always come with the same time, give or take a minute.
	Append(ctx context.Context, records []schemas.AuditRecord) error
	// Query gives the matching records newest first, then by id and kind. Their times are in UTC.
	Query(ctx context.Context, query Query) ([]schemas.AuditRecord, error)
	// AppendRollup ignores the rows that are stored already. After a failure some may be, so try again with all.
	AppendRollup(ctx context.Context, rollup Rollup) error
	// Traffic and Vectors give rows oldest first, then by id.
	Traffic(ctx context.Context, span Span) ([]TrafficRow, error)
	Vectors(ctx context.Context, span Span) ([]VectorRow, error)
	// Prune deletes the records whose Time and Expires are both before the given time, and the vectors from before it.
	Prune(ctx context.Context, before time.Time) error
	// PruneTraffic deletes the traffic of the minutes that began before the given time.
	PruneTraffic(ctx context.Context, before time.Time) error
	Reviewer
	Close() error
}

// Query selects the records that match every field that is set.
type Query struct {
	// Digests, from [Keys.Digests], match a record's subject, user or device.
	Digests []schemas.Digest
	// ID is a record's id, or fewer than 16 bytes of its start.
	ID       string
	Campaign string
	Kind     schemas.AuditKind
	// Kinds match a record that has any of them.
	Kinds []schemas.AuditKind
	Site  string
	// Since is included and Until is not.
	Since time.Time
	Until time.Time
	// Limit is at most [MaxLimit]. Zero stands for [DefaultLimit].
	Limit int
}

// Validate reports whether the query is within its bounds.
func (q *Query) Validate() error {
	if q.Limit < 0 || q.Limit > MaxLimit {
		return fmt.Errorf("%w: the limit of %d is not between 0 and %d", ErrBadQuery, q.Limit, MaxLimit)
	}
	if len(q.Digests) > MaxDigests {
		return fmt.Errorf("%w: %d digests are more than %d", ErrBadQuery, len(q.Digests), MaxDigests)
	}
	return nil
}

// Span selects traffic or vectors. To read on, set Since and AfterID to the time and id of the last row.
type Span struct {
	// Site is empty for all sites.
	Site string
	// Since is included and Until is not.
	Since, Until time.Time
	// AfterID leaves out the rows at Since whose ids are not greater.
	AfterID string
	// Limit is at most [MaxLimit], which zero stands for.
	Limit int
}

// Validate reports whether the span is within its bounds.
func (s *Span) Validate() error {
	if s.AfterID != "" && s.Since.IsZero() {
		return fmt.Errorf("%w: an id to read on from needs its time", ErrBadQuery)
	}
	return (&Query{Limit: s.Limit}).Validate()
}
