package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/levee/levee/internal/access"
	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/oplog"
	"github.com/levee/levee/internal/wake"
	"github.com/levee/levee/schemas"
)

const (
	// copyEvery is how soon the audit gets an entry that a command wrote into the file itself.
	copyEvery = 10 * time.Second
	copyBatch = 256
	maxCopies = 200_000
	// copiesWait is how long a listing waits for the audit.
	copiesWait = 3 * time.Second
)

// operationState follows the operators' log on its way into the audit.
type operationState struct {
	written chan struct{}
	// unwritten counts the entries that the file did not take.
	unwritten atomic.Uint64
}

// RecordOperation implements [admin.Operators]. levee's own log gets the hash, as a witness that is kept elsewhere.
func (d *Daemon) RecordOperation(ctx context.Context, by access.Operator, action, detail string) {
	entry, err := oplog.Append(context.WithoutCancel(ctx), d.folder.path, oplog.New(d.now(), by, action, detail))
	fields := []any{"operator", entry.Operator, "credential", entry.Credential, "did", action, "detail", entry.Detail}
	if err != nil {
		d.operations.unwritten.Add(1)
		d.log.Error("an operation is missing from the operators' log", append(fields, "error", err)...)
		return
	}
	d.log.Info("operation", append(fields, "hash", entry.Hash)...)
	wake.Nudge(d.operations.written)
}

// copyOperations begins with all recent entries, since the audit ignores those that it has.
func (d *Daemon) copyOperations(ctx context.Context) {
	copied := ""
	for stopping := false; ; {
		entries, _ := oplog.Recent(d.folder.path) // A failing disk is reported by the journal.
		entries = entries[slices.IndexFunc(entries, func(e oplog.Entry) bool { return e.Hash == copied })+1:]
		entries = slices.DeleteFunc(entries, func(e oplog.Entry) bool { return d.now().Sub(e.Time) >= oplog.Retention })
		for batch := range slices.Chunk(entries, copyBatch) {
			if !d.copyAll(context.WithoutCancel(ctx), batch) {
				break
			}
			copied = batch[len(batch)-1].Hash
		}
		if stopping {
			return
		}
		select {
		case <-d.operations.written:
		case <-time.After(copyEvery):
		case <-ctx.Done():
			stopping = true
		}
	}
}

// copyAll reports whether the audit has taken every entry. A full spool drops rows without an error,
// and to another host the gap would look like tampering.
func (d *Daemon) copyAll(ctx context.Context, entries []oplog.Entry) bool {
	records := make([]schemas.AuditRecord, len(entries))
	for i := range entries {
		records[i] = entries[i].Record()
	}
	spool := d.folder.spool
	if spool == nil {
		return d.folder.audit.Append(ctx, records) == nil
	}
	before := spool.State()
	return !before.Full && d.folder.audit.Append(ctx, records) == nil && spool.State().Overflowed == before.Overflowed
}

// operationCopies gives at least so many of the audit's latest, if it has them.
// It leaves out those past their retention, which ClickHouse deletes in no particular order.
func (d *Daemon) operationCopies(ctx context.Context, wanted int) (copies []oplog.Entry, err error) {
	if d.options.Edge != nil {
		return nil, errors.New("this levee only enforces, and has no audit")
	}
	if d.snapshot.Load() == nil {
		return nil, errStarting
	}
	seen := map[string]bool{}
	query := audit.Query{Kind: schemas.AuditOperation, Since: d.now().Add(-oplog.Retention), Limit: min(wanted, audit.MaxLimit)}
	for len(copies) < wanted {
		records, err := d.folder.audit.Query(ctx, query)
		if err != nil {
			return nil, err
		}
		before := len(copies)
		for i := range records {
			if !seen[records[i].ID] {
				seen[records[i].ID], copies = true, append(copies, oplog.FromRecord(&records[i]))
			}
		}
		if len(records) < query.Limit || len(copies) == before {
			break
		}
		query.Until = records[len(records)-1].Time.Add(time.Nanosecond)
	}
	return copies, nil
}

// Operations implements [admin.Operators].
func (d *Daemon) Operations(ctx context.Context, limit int) (admin.Operations, error) {
	own, err := oplog.Recent(d.folder.path)
	if err != nil {
		return admin.Operations{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, copiesWait)
	defer cancel()
	copies, err := d.operationCopies(ctx, limit)
	all := append(append([]oplog.Entry{}, own...), copies...)
	slices.SortFunc(all, func(a, b oplog.Entry) int {
		return cmp.Or(b.Time.Compare(a.Time), cmp.Compare(b.Number, a.Number), cmp.Compare(a.Hash, b.Hash))
	})
	all = slices.CompactFunc(all, func(a, b oplog.Entry) bool { return a.Hash == b.Hash })
	return admin.Operations{Entries: all[:min(len(all), limit)], LocalOnly: err != nil}, nil
}

// VerifyOperations implements [admin.Operators].
func (d *Daemon) VerifyOperations(ctx context.Context, head string) (oplog.Report, error) {
	copies, err := d.operationCopies(ctx, maxCopies)
	if err != nil && d.options.Edge == nil {
		return oplog.Report{}, admin.Errorf(http.StatusServiceUnavailable, "the audit's copies cannot be read: %v", err)
	}
	report, failure := oplog.Verify(d.folder.path, copies, head)
	if failure == nil && err == nil && d.folder.spool == nil {
		report.AllowNoOtherChain()
	}
	if err != nil {
		report.Notes = append(report.Notes, fmt.Sprintf("Only the file was checked: %v.", err))
	} else if len(copies) >= maxCopies {
		report.Notes = append(report.Notes, fmt.Sprintf("Only the audit's latest %d copies were compared.", len(copies)))
	}
	return report, failure
}
