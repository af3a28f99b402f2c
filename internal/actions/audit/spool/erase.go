package spool

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/levee/levee/internal/actions/audit"
	"github.com/levee/levee/internal/atomicfile"
	"github.com/levee/levee/internal/tombstone"
	"github.com/levee/levee/internal/wake"
	"github.com/levee/levee/schemas"
)

// Remote is the log that the spool delivers to.
func (s *Spool) Remote() audit.Log { return s.remote }

// CountCovered counts the waiting rows that tombstones cover.
func (s *Spool) CountCovered(stones tombstone.Stones) (int, error) { return s.sift(stones, false) }

// Erase takes the rows that tombstones cover out of the files, and counts them. Some may be on their way already,
// so the remote log has to refuse them too.
func (s *Spool) Erase(stones tombstone.Stones) (int, error) { return s.sift(stones, true) }

func (s *Spool) sift(stones tombstone.Stones, erase bool) (int, error) {
	records, err := s.records.sift(erase, func(data []byte) bool {
		var record schemas.AuditRecord
		return json.Unmarshal(data, &record) == nil && stones.CoverRecord(&record)
	})
	rollups, rollupsErr := s.rollups.sift(erase, func(data []byte) bool {
		var line rollupLine
		return json.Unmarshal(data, &line) == nil &&
			(line.Record != nil && stones.CoverRecord(line.Record) || line.Vector != nil && stones.Cover(line.Vector.Time, line.Vector.SubjectHash))
	})
	if err := errors.Join(err, rollupsErr); err != nil {
		return 0, fmt.Errorf("the audit's spool: %w", err)
	}
	return records + rollups, nil
}

func (q *queue) sift(erase bool, covered func(data []byte) bool) (total int, err error) {
	var segments []*segment
	q.update(func(*State) { segments = slices.Clone(q.segments) })
	for _, s := range segments {
		found, err := q.siftSegment(s, erase, covered)
		// One that is gone has been delivered.
		if total += found; err != nil && !errors.Is(err, fs.ErrNotExist) {
			return total, err
		}
	}
	return total, nil
}

// draftPath is where a segment is written anew.
func (q *queue) draftPath() string { return filepath.Join(q.dir, "draft"+filepath.Ext(q.name)) }

// siftSegment also erases damaged lines, since nobody can tell whose they are.
func (q *queue) siftSegment(s *segment, erase bool, covered func(data []byte) bool) (found int, err error) {
	q.writing.Lock()
	defer q.writing.Unlock()
	var kept bytes.Buffer
	damaged, err := scan(s.path, func(data []byte) error {
		if covered(data) {
			found++
		} else {
			fmt.Fprintf(&kept, "%s %s\n", checksum(data), data)
		}
		return nil
	})
	if err != nil || !erase || found+damaged == 0 {
		return found, err
	}
	if s == q.active {
		q.seal()
	}
	draft, err := os.OpenFile(q.draftPath(), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return 0, err
	}
	_, err = draft.Write(kept.Bytes())
	if err = errors.Join(err, draft.Sync(), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), s.path)
	}
	if err != nil {
		return 0, errors.Join(err, os.Remove(draft.Name()))
	}
	q.update(func(state *State) {
		state.Rows, state.Bytes = state.Rows-found, state.Bytes-s.bytes+int64(kept.Len())
		s.rows, s.bytes = s.rows-found, int64(kept.Len())
	})
	wake.Nudge(q.wake) // The courier must not sleep on a segment that is now empty.
	return found, atomicfile.SyncFolder(q.dir)
}
