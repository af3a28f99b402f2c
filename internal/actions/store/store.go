// Package store defines where decisions in force and strikes outlive the process.
// The back ends are its sub-packages, so that importing this one links no database client.
package store

import (
	"context"
	"time"

	"github.com/levee/levee/internal/classify"
	"github.com/levee/levee/schemas"
)

// Standing is what the ladder remembers of a subject on a site between decisions.
type Standing struct {
	Site    string
	Subject schemas.Subject
	Strikes int
	// CleanSince is when the subject's last decision ends.
	CleanSince time.Time
	PardonedAt time.Time
	// StruckAt holds the Unix second of each strike, the latest first, so that an undo can take it back.
	StruckAt [8]uint32
	// AmendedAt is the time of the latest undo, up to which evidence no longer counts, or of the latest order on the budget.
	AmendedAt time.Time
	// BanBudget is set only in a site's own standing, which has no subject. It holds until CleanSince.
	BanBudget int
	// ForgetAt is when the standing stops being loaded and may be deleted.
	ForgetAt time.Time
}

// Change is applied whole or not at all, in the order of its fields. Applying it twice is harmless.
type Change struct {
	// Put adds decisions, replacing those with the same id.
	Put []schemas.Decision
	// Lift removes decisions by id. An unknown id is ignored.
	Lift []string
	// Standings replace those with the same site and subject.
	Standings []Standing
	// Visitors are pages of the established visitors. A store that enforcers follow gives them to those
	// before the rest of the change, and any other store ignores them.
	Visitors [][]byte
}

// State is what a store holds. Times are in UTC. The raw log text in [schemas.Request] is not kept.
type State struct {
	// Decisions are ordered by start, then id.
	Decisions []schemas.Decision
	// Standings are ordered by site, then by the subject's text form.
	Standings []Standing
	// Visitors is as in [Change]. No store loads it.
	Visitors [][]byte
}

// Erasure names a subject that is to be forgotten, with all that was decided about it up to a time.
type Erasure struct {
	Subject schemas.Subject
	At      time.Time
}

// Covers reports whether a decision is on the subject, or on its requests alone at some address.
func (e *Erasure) Covers(d *schemas.Decision) bool {
	singledOut := d.Traits.Identity != "" && e.Subject.ID != "" && classify.HasIdentity(&schemas.Event{User: e.Subject.ID}, d.Traits.Identity)
	return (d.Subject == e.Subject || singledOut) && !d.Start.After(e.At)
}

// Names reports whether the subject is a request's user or device.
func (e *Erasure) Names(user, device string) bool {
	return e.Subject.Kind == schemas.KindUser && user == e.Subject.ID || e.Subject.Kind == schemas.KindDevice && device == e.Subject.ID
}

// Store keeps decisions and standings. It is safe for concurrent use.
type Store interface {
	// Apply returns once the change is durable.
	Apply(ctx context.Context, change Change) error
	// Load gives the decisions that expire, and the standings that are forgotten, after now.
	Load(ctx context.Context, now time.Time) (State, error)
	// Erase leaves nothing of the decisions and standings that an erasure covers, ended ones too.
	Erase(ctx context.Context, erasure Erasure) error
	// Prune erases what Load would leave out.
	Prune(ctx context.Context, now time.Time) error
	Close() error
}
