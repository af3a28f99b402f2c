package admin

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/levee/levee/internal/access"
	"github.com/levee/levee/internal/archive"
	"github.com/levee/levee/schemas"
)

const (
	// RecordsTime bounds an erasure, a run of the archive and a restore. Each can be repeated, and then goes on.
	RecordsTime = 6 * time.Hour
	// maxRestoreBytes has room for the keys of 50,000 objects.
	maxRestoreBytes = 8 << 20
)

type recordsBackend interface {
	Forget(ctx context.Context, subject schemas.Subject, dryRun bool) (Erasure, error)
	RunArchive(ctx context.Context) (archive.Report, error)
	RestoreArchive(ctx context.Context, order RestoreOrder) (Restoration, error)
}

// ForgetOrder is the body of an erasure.
type ForgetOrder struct {
	// Subject is an address, user:ID, device:ID or host:NAME.
	Subject string `json:"subject"`
	// DryRun only counts.
	DryRun bool `json:"dry_run,omitempty"`
}

// Person reads the subject, which must stand for one person.
func (o ForgetOrder) Person() (schemas.Subject, error) {
	target, err := ParseTarget(o.Subject)
	switch target.Subject.Kind {
	case schemas.KindAddress, schemas.KindUser, schemas.KindDevice, schemas.KindHost:
		if target.Subject.Prefix.IsValid() || target.Subject.ID != "" {
			return target.Subject, err
		}
	case schemas.KindNetwork:
		return schemas.Subject{}, Errorf(http.StatusBadRequest, "the audit has only a hash of each address, so it cannot find those within %s; forget them one by one", target.Subject)
	default:
	}
	return schemas.Subject{}, Errorf(http.StatusBadRequest, "%.80q is not an address, user:ID, device:ID or host:NAME", o.Subject)
}

// Erasure says what was erased, or in a dry run what would be.
type Erasure struct {
	Subject schemas.Subject `json:"subject"`
	DryRun  bool            `json:"dry_run,omitempty"`
	// UpTo is the time after which the subject's conduct is judged as usual.
	UpTo   time.Time `json:"up_to"`
	Erased Erased    `json:"erased"`
	// Lifted are the decisions that were in force.
	Lifted Listing `json:"lifted"`
	// Enforcers are all that are known. Those whose state is [Current] have dropped the decisions.
	Enforcers []Enforcer `json:"enforcers"`
	Remains   []Remnant  `json:"remains"`
	// Unfinished are the steps that failed. Repeat the order once their cause is gone.
	Unfinished []string `json:"unfinished"`
}

// Erased counts what levee held on a subject.
type Erased struct {
	// Records are the audit's rows apart from Labels, and Spooled those that waited for ClickHouse.
	Records int64 `json:"records"`
	Labels  int64 `json:"labels"`
	Vectors int64 `json:"vectors"`
	Spooled int   `json:"spooled"`
	// Decisions include ended ones that were still in memory. Standings are records of strikes and pardons.
	Decisions int `json:"decisions"`
	Standings int `json:"standings"`
	// Windows and Visitors count the sites on which it had windows, and was an established visitor.
	Windows  int `json:"windows"`
	Visitors int `json:"visitors"`
	// Profiles are its places among the senders that campaigns are made of, and Examples those in the training sets.
	Profiles int `json:"profiles"`
	Examples int `json:"examples"`
}

// Remnant is something that an erasure does not reach.
type Remnant struct {
	What string `json:"what"`
	// Until is when it is gone. It is absent where that is not up to levee.
	Until time.Time `json:"until,omitzero"`
}

// RestoreOrder is the body of a restore.
type RestoreOrder struct {
	archive.Span
	// Keys are by object, as two holders have turned them. levee keeps none.
	Keys map[string]string `json:"keys"`
}

// Restoration says what a restore brought back.
type Restoration struct {
	archive.Restored
	// KeptUntil is when the rows leave the audit again.
	KeptUntil time.Time `json:"kept_until"`
}

// Archive describes the archiving that this levee does.
type Archive struct {
	Place       string    `json:"place"`
	LastSuccess time.Time `json:"last_success,omitzero"`
	// Failure is why the latest run failed, and Errors counts such runs.
	Failure string `json:"failure,omitempty"`
	Errors  uint64 `json:"errors"`
	// Overdue counts the rows that should have been archived, as of the latest run.
	Overdue int64 `json:"overdue"`
	// Damaged counts the objects that the latest run found missing or damaged.
	Damaged int `json:"damaged"`
}

func (m emitter) archive(a *Archive) {
	if a == nil {
		return
	}
	m.emit("archive_last_success_timestamp_seconds", "When a run of the archive last succeeded, even with nothing to move. 0 before the first.", unixSeconds(a.LastSuccess))
	m.emit("archive_errors_total", "Runs of the archive that failed.", float64(a.Errors))
	m.emit("archive_overdue_rows", "Audit rows that should be in the archive by now, and are kept in the hot store until they are.", float64(a.Overdue))
	m.emit("archive_damaged_objects", "Objects of the archive that are missing, or whose manifest or size is wrong.", float64(a.Damaged))
}

func recordsRoutes(b recordsBackend) []route {
	forget := post("forget", "Erase a person's records and state, and list what remains. This lifts any ban on them.",
		func(ctx context.Context, _ access.Operator, order ForgetOrder) (Erasure, error) {
			subject, err := order.Person()
			if err != nil {
				return Erasure{}, err
			}
			return b.Forget(ctx, subject, order.DryRun)
		}, func(_ ForgetOrder, e Erasure) string { return e.changes() })
	run := post("archive/run", "Move the audit's old rows into the archive now.",
		func(ctx context.Context, _ access.Operator, _ nothing) (archive.Report, error) {
			return b.RunArchive(ctx)
		},
		func(_ nothing, r archive.Report) string {
			return fmt.Sprintf("Archived %d rows, and deleted %d expired objects.", r.Moved, r.Expired)
		})
	restore := post("archive/restore", "Bring some days back from the archive, with keys that two holders have turned.",
		func(ctx context.Context, _ access.Operator, order RestoreOrder) (Restoration, error) {
			if err := order.Check(); err != nil {
				return Restoration{}, Errorf(http.StatusBadRequest, "%v", err)
			}
			return b.RestoreArchive(ctx, order)
		}, func(order RestoreOrder, r Restoration) string {
			return fmt.Sprintf("Restored %d rows of %s from the archive.", r.Rows, order.Span)
		})
	return []route{forget.withTime(RecordsTime), run.withTime(RecordsTime), restore.withTime(RecordsTime).withBodyOf(maxRestoreBytes)}
}

// changes names neither the subject nor its decisions, whose ids are in levee's own log beside the address.
func (e *Erasure) changes() string {
	if e.DryRun {
		return ""
	}
	text := fmt.Sprintf("Forgot one %s: erased %d rows and lifted %d decisions.", e.Subject.Kind, e.Erased.Records+e.Erased.Labels+e.Erased.Vectors, e.Lifted.Total)
	if len(e.Unfinished) > 0 {
		text += " Some steps failed."
	}
	return text
}

// Forget erases a person's records and state.
func (c *Client) Forget(ctx context.Context, order ForgetOrder) (Erasure, error) {
	return submitPatiently[Erasure](ctx, c, "forget", order)
}

// RunArchive moves the rows that are older than the hot window.
func (c *Client) RunArchive(ctx context.Context) (archive.Report, error) {
	return submitPatiently[archive.Report](ctx, c, "archive/run", nothing{})
}

// RestoreArchive brings some days back into the audit.
func (c *Client) RestoreArchive(ctx context.Context, order RestoreOrder) (Restoration, error) {
	return submitPatiently[Restoration](ctx, c, "archive/restore", order)
}

// submitPatiently waits for as long as the route may take.
func submitPatiently[T any](ctx context.Context, c *Client, route string, order any) (T, error) {
	patient, client := *c, *c.http
	patient.http, client.Timeout = &client, RecordsTime+time.Minute
	if transport, ok := client.Transport.(*http.Transport); ok {
		transport = transport.Clone()
		transport.ResponseHeaderTimeout, client.Transport = 0, transport
	}
	return submit[T](ctx, &patient, route, order)
}
