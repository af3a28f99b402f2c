package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/archive"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/tombstone"
	"github.com/levee/levee/internal/wake"
	"github.com/levee/levee/schemas"
)

const (
	// The first run waits until a fleet has had its chance to refuse this worker.
	firstArchive, archiveEvery, archiveRetry = time.Minute, time.Hour, 5 * time.Minute
	// overdueAfter leaves time for the next run, on whichever levee that is.
	overdueAfter = 2 * archiveEvery
)

// archiver moves old rows. Its archive is nil if none is configured.
type archiver struct {
	archive *archive.Archive
	// turn is held for a run.
	turn chan struct{}

	mu     sync.Mutex
	status admin.Archive
	damage []archive.Problem
}

// OpenArchive gives the archive to read, and the data folder's tombstones, without taking the folder.
func OpenArchive(settings *config.Config) (*archive.Archive, tombstone.Stones, error) {
	if !settings.Archive.On() {
		return nil, nil, archive.ErrOff
	}
	f := &folder{path: settings.DataDir}
	if err := f.loadKeys(settings.Audit, audit.LoadKey); err != nil {
		return nil, nil, fmt.Errorf("the archive is checked with the hash key; set audit.hash_key, or name levee's folder with --data: %w", err)
	}
	saved, err := readStones(f.path)
	if err != nil {
		return nil, nil, err
	}
	opened, err := archive.Open(archive.Options{Settings: settings.Archive, HashKeys: f.hashKeys, DataDir: f.path, Now: time.Now})
	return opened, saved.Stones, err
}

// openRecords follows the opening of the databases.
func (d *Daemon) openRecords(settings *config.Config) (err error) {
	f := d.folder
	if err := f.openGraveyard(settings); err != nil || !settings.Archive.On() {
		return err
	}
	d.archiver.turn = make(chan struct{}, 1)
	d.archiver.archive, err = archive.Open(archive.Options{Settings: settings.Archive, HashKeys: f.hashKeys, DataDir: f.path, Writes: true, Now: d.now})
	return err
}

// keepArchive runs each hour, and so shows that the archive can be reached, though rows move only once in archive.every.
func (d *Daemon) keepArchive(ctx context.Context) {
	if d.archiver.archive == nil {
		return
	}
	defer d.archiver.archive.Close()
	for next := d.started.Add(firstArchive); wake.After(ctx, tickEvery); {
		if now := d.now(); !now.Before(next) {
			if _, err := d.runArchive(ctx, d.archiveCutoff(now)); err == nil {
				next = now.Add(archiveEvery)
			} else {
				next = d.now().Add(archiveRetry)
			}
		}
	}
}

func (d *Daemon) archiveCutoff(now time.Time) time.Time {
	settings := d.settings.Load()
	return now.Add(-settings.Audit.Retention).Truncate(settings.Archive.Every)
}

func (d *Daemon) runArchive(ctx context.Context, before time.Time) (archive.Report, error) {
	a, g := &d.archiver, &d.folder.forgotten
	select {
	case a.turn <- struct{}{}:
		defer func() { <-a.turn }()
	case <-ctx.Done():
		return archive.Report{}, ctx.Err()
	}
	limited, cancel := context.WithTimeout(ctx, admin.RecordsTime)
	defer cancel()
	report, err := a.archive.Run(limited, g.hot, before, g.Register)
	if !errors.Is(err, archive.ErrBusy) {
		// What needs no archive leaves on time even while that fails.
		if pruneErr := g.hot.PruneUnarchived(limited, d.now().Add(-d.settings.Load().Audit.Retention)); err == nil {
			err = pruneErr
		}
	}
	if ctx.Err() != nil {
		return report, errors.Join(err, ctx.Err())
	}
	if report.Moved+int64(report.Expired) > 0 {
		d.log.Info("archived", "rows", report.Moved, "objects", len(report.Written), "expired_objects", report.Expired)
	}
	counting, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	overdue, countErr := g.hot.CountDue(counting, d.archiveCutoff(d.now().Add(-overdueAfter)))
	a.mu.Lock()
	defer a.mu.Unlock()
	if countErr == nil {
		a.status.Overdue = overdue
	}
	switch {
	case err == nil:
		a.status.LastSuccess, a.status.Failure, a.damage = d.now().UTC(), "", report.Problems
	case !errors.Is(err, archive.ErrBusy):
		a.status.Errors, a.status.Failure = a.status.Errors+1, err.Error()
	}
	return report, err
}

// archiveStatus is nil without an archive. Call it only once there is a snapshot.
func (d *Daemon) archiveStatus() *admin.Archive {
	a := &d.archiver
	if a.archive == nil {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	status := a.status
	status.Place, status.Damaged = a.archive.Place(), len(a.damage)
	return &status
}

func (d *Daemon) addRecordsWarnings(list *warningList) {
	if problem := problemOf(&d.folder.forgotten.problem); problem != nil {
		list.add("forget", "the rows of a forgotten subject may not all be erased yet, and levee tries again each minute: %v", problem)
	}
	status := d.archiveStatus()
	if status == nil {
		return
	}
	if status.Failure != "" {
		list.add("archive", "archiving is failing, so old audit rows (%d overdue) stay where they are: %s", status.Overdue, status.Failure)
	}
	if status.Damaged > 0 {
		list.add("archive damage", "objects of the archive (%d) are missing or damaged; see levee archive verify", status.Damaged)
	}
}

func (d *Daemon) needArchive() error {
	switch {
	case d.options.Edge != nil:
		return errNoJudge
	case d.snapshot.Load() == nil:
		return errStarting
	case d.archiver.archive == nil:
		return admin.Errorf(http.StatusConflict, "%v", archive.ErrOff)
	}
	return nil
}

// RunArchive implements [admin.Backend]. It does not wait for the end of archive.every.
func (d *Daemon) RunArchive(ctx context.Context) (archive.Report, error) {
	if err := d.needArchive(); err != nil {
		return archive.Report{}, err
	}
	report, err := d.runArchive(ctx, d.now().Add(-d.settings.Load().Audit.Retention))
	switch {
	case errors.Is(err, archive.ErrBusy):
		return report, admin.Errorf(http.StatusConflict, "%v", err)
	case err != nil:
		return report, admin.Errorf(http.StatusServiceUnavailable, "%v; no row has left the audit unless it is in the archive", err)
	}
	return report, nil
}

// RestoreArchive implements [admin.Backend].
func (d *Daemon) RestoreArchive(ctx context.Context, order admin.RestoreOrder) (admin.Restoration, error) {
	if err := d.needArchive(); err != nil {
		return admin.Restoration{}, err
	}
	g, keptUntil := &d.folder.forgotten, d.now().Add(d.settings.Load().Audit.Retention).UTC()
	restored, err := d.archiver.archive.Restore(ctx, order.Span, order.Keys, g.Register, heedful{g.hot, g})
	if err != nil {
		return admin.Restoration{}, admin.Errorf(http.StatusServiceUnavailable, "%v; some rows may be restored, and it is safe to repeat", err)
	}
	return admin.Restoration{Restored: restored, KeptUntil: keptUntil}, nil
}

// heedful keeps a long restore from bringing back someone who is forgotten meanwhile.
type heedful struct {
	archive.Hot
	g *graveyard
}

func (h heedful) Restore(ctx context.Context, records []schemas.AuditRecord, now time.Time) error {
	h.g.erasing.Lock()
	defer h.g.erasing.Unlock()
	stones := h.g.Stones()
	return h.Hot.Restore(ctx, slices.DeleteFunc(records, func(r schemas.AuditRecord) bool { return stones.CoverRecord(&r) }), now)
}
