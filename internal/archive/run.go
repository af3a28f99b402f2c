package archive

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"filippo.io/age"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/tombstone"
	"github.com/levee/levee/schemas"
)

// Hot is the audit that rows leave and come back to. A row is due once its time and expiry are before a given time, unless it was restored.
type Hot interface {
	// ClaimArchiving gives nil while another levee is archiving the same rows.
	ClaimArchiving(ctx context.Context) (release func(), err error)
	CountDue(ctx context.Context, before time.Time) (int64, error)
	// BeginBatch gives the batch that an earlier run left unfinished, or else makes one of due rows under the name, or else gives "".
	// A batch can lose rows, but never gain one.
	BeginBatch(ctx context.Context, name string, before time.Time) (string, error)
	// BatchDays counts a batch's rows by the day of their time.
	BatchDays(ctx context.Context, batch string) (map[string]int64, error)
	ReadBatch(ctx context.Context, batch, day string, visit func(*schemas.AuditRecord) error) error
	// EndBatch deletes a batch's rows.
	EndBatch(ctx context.Context, batch string) error
	// Restore stores the records that it lacks, marked as restored.
	Restore(ctx context.Context, records []schemas.AuditRecord, now time.Time) error
	// PruneUnarchived deletes what needs no archiving: vectors from before a time, and rows that were restored before it.
	PruneUnarchived(ctx context.Context, before time.Time) error
}

// ErrBusy says that another levee is archiving the same audit.
var ErrBusy = errors.New("another levee is archiving this audit right now")

// Report says what a run did.
type Report struct {
	// Written are the new objects.
	Written []Object `json:"written"`
	// Moved counts the rows that left the hot store, and Expired the objects that were deleted.
	Moved   int64 `json:"moved"`
	Expired int   `json:"expired"`
	// Problems are those with earlier objects that show without reading their data.
	Problems []Problem `json:"problems"`
}

// Run moves the rows that are due into the archive, and deletes the objects that have expired. It can be
// cut off at any step: the next run takes up the same batch, and writes only the days that are missing.
func (a *Archive) Run(ctx context.Context, hot Hot, before time.Time, forgotten *tombstone.Register) (report Report, err error) {
	report.Written = []Object{}
	release, err := hot.ClaimArchiving(ctx)
	if err != nil {
		return report, err
	}
	if release == nil {
		return report, ErrBusy
	}
	defer release()
	burial, err := a.Bury(ctx, forgotten.Stones())
	if err != nil {
		return report, err
	}
	forgotten.Add(burial.Stones.Kept(a.now()))
	c, err := a.catalog(ctx)
	if err != nil {
		return report, err
	}
	report.Problems = c.problems(Span{})
	// Expiry comes first, since it may make the room that a full archive needs.
	report.Expired, err = a.expire(ctx, c)
	r := &run{Archive: a, hot: hot, catalog: c, forgotten: forgotten, report: &report}
	return report, errors.Join(a.describe(err), r.moveAll(ctx, before), a.writeNote(context.WithoutCancel(ctx), c.latest))
}

type run struct {
	*Archive
	hot       Hot
	catalog   *catalog
	forgotten *tombstone.Register
	report    *Report
}

func (r *run) moveAll(ctx context.Context, before time.Time) error {
	for {
		batch, err := r.hot.BeginBatch(ctx, newID(), before)
		if err != nil || batch == "" {
			return err
		}
		days, err := r.hot.BatchDays(ctx, batch)
		if err != nil {
			return err
		}
		var moved int64
		for _, day := range slices.Sorted(maps.Keys(days)) {
			if moved += days[day]; r.has(ctx, batch, day) {
				continue
			}
			if err := r.write(ctx, batch, day, days[day]); err != nil {
				return r.describe(fmt.Errorf("write the rows of %s: %w", day, err))
			}
		}
		if err := r.hot.EndBatch(ctx, batch); err != nil {
			return err
		}
		r.report.Moved += moved
	}
}

// has reports whether an earlier run wrote a batch's day, and both files are still as it verified them.
func (r *run) has(ctx context.Context, batch, day string) bool {
	for name, m := range r.catalog.manifests {
		if m.Batch != batch || m.Day != day {
			continue
		}
		if _, err := r.readManifest(ctx, name); err == nil && r.readObject(ctx, &m.Object, nil, nil) == nil {
			return true
		}
	}
	return false
}

func (r *run) write(ctx context.Context, batch, day string, expected int64) error {
	now := r.now().UTC().Truncate(time.Second)
	m := &manifest{
		Version: compat.Archive.Version(), Object: Object{Name: newName(day, now), Day: day, Written: now},
		Batch: batch, After: append([]string{}, r.catalog.latest...), RetentionSeconds: int64(r.retention / time.Second),
	}
	key, err := age.GenerateHybridIdentity()
	if err != nil {
		return err
	}
	if m.Locks, err = lock(m.Name, key, r.holders); err != nil {
		return err
	}
	m.Holders = slices.Sorted(maps.Keys(m.Locks))
	err = r.writeObject(ctx, &m.Object, key, func(visit func(*schemas.AuditRecord) error) error {
		var read int64
		err := r.hot.ReadBatch(ctx, batch, day, func(record *schemas.AuditRecord) error {
			if read++; r.forgotten.Stones().CoverRecord(record) {
				return nil
			}
			return visit(record)
		})
		if err == nil && read != expected {
			err = fmt.Errorf("the audit gave %d of its %d rows, so some were erased or merged meanwhile", read, expected)
		}
		return err
	})
	if err != nil {
		_ = r.bucket.remove(ctx, m.Name+objectSuffix) // Without a manifest it is unreadable, and it expires like any other.
		return err
	}
	if err := r.writeManifest(ctx, m); err != nil {
		return err
	}
	r.catalog.latest, r.report.Written = []string{m.Name}, append(r.report.Written, m.Object)
	return nil
}

// expire goes by the files' names, so that it also reaches what a crash or damage has left.
func (a *Archive) expire(ctx context.Context, c *catalog) (objects int, err error) {
	now := a.now()
	oldest := now
	// In this order a manifest goes before its data, so that an object cut off halfway does not count as damaged.
	for _, file := range slices.Backward(slices.Sorted(maps.Keys(c.sizes))) {
		name, _, _ := strings.Cut(file, ".")
		switch written, _, ours := parseName(name); {
		case !ours:
		case now.Before(written.Add(a.retention)):
			if written.Before(oldest) {
				oldest = written
			}
		default:
			if err := a.bucket.remove(ctx, file); err != nil {
				return objects, fmt.Errorf("delete %s: %w", file, err)
			}
			if strings.HasSuffix(file, manifestSuffix) {
				objects++
			}
		}
	}
	graves, _ := a.graves(c.sizes)
	for _, g := range graves {
		// A run that was under way at the time may have written the subject's rows a little later.
		if now.After(g.Until) && oldest.After(g.At.Add(tombstone.Margin)) {
			if err := a.bucket.remove(ctx, g.file); err != nil {
				return objects, fmt.Errorf("delete a tombstone: %w", err)
			}
		}
	}
	return objects, nil
}
