package live

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/levee/levee/internal/collector"
)

const (
	pollInterval = 50 * time.Millisecond
	// pollsPerListing spares a large folder from being listed twenty times a second.
	pollsPerListing = 4
	// chunksPerPoll keeps a long backlog from hiding a rotation.
	chunksPerPoll = 16
	maxFiles      = 1024
	// drainTime is how long a rotated file must stay unchanged before it is closed.
	drainTime = time.Minute
	// settleTime is how long a changed file's content is checked at every poll. Size and time alone can miss
	// a truncation, since modification times are coarse.
	settleTime = 2 * time.Second
)

// TailOptions configure a Tail.
type TailOptions struct {
	// Path is a file or a glob. It need not match anything yet.
	Path  string
	Input collector.Options
	// Resume is the Positions of the last batch that an earlier Tail of this Path had counted, or nil.
	Resume *Positions
	// History applies without Resume: files that exist are read from at most this many bytes before their end.
	// Those lines come in batches marked Backlog. With 0, only new lines are read.
	History int64
	// Raw fills Batch.Raw.
	Raw bool
}

// Tail follows files as they grow, through rotation by renaming or by copying and truncating.
type Tail struct {
	meter
	options TailOptions
	// followers has a rotated file before the one that took its place.
	followers []*follower
	newest    time.Time
	// moved says that the positions have changed since the last batch.
	moved   bool
	cursors atomic.Pointer[[]cursor]
}

// cursor lets Status measure the backlog while deliver blocks.
type cursor struct {
	name     string
	file     *os.File
	examined int64
}

// NewTail opens the files and fixes where reading starts, so no line written after it returns is missed.
// Call Run or Close to release them.
func NewTail(options TailOptions) (*Tail, error) {
	t := &Tail{meter: meter{name: "tail " + options.Path, now: time.Now}, options: options, moved: true}
	if err := t.start(); err != nil {
		t.Close()
		return nil, fmt.Errorf("%s: %w", t.name, err)
	}
	t.publish()
	return t, nil
}

func (t *Tail) start() (err error) {
	switch path := t.options.Path; {
	case !canTail:
		return errors.New("files can be followed only on Unix; use syslog, HTTP or standard input")
	case path == "":
		return errors.New("the path is empty")
	case hasCompressedName(path):
		return errors.New("a compressed file cannot be followed; read it with levee replay")
	}
	if _, err := collector.NewParser(t.options.Input); err != nil {
		return err
	}
	t.options.Path = filepath.Clean(t.options.Path)
	matches, err := listMatches(t.options.Path)
	if err != nil {
		return err
	}
	if saved := t.options.Resume; saved != nil {
		t.resume(saved)
		t.adoptMatches(matches)
		return nil
	}
	// Newest first, so that the limit on files leaves out the oldest.
	var denied error
	for _, match := range slices.Backward(matches) {
		if err := t.startAtEnd(match, matches); err != nil {
			t.fail(err)
			if errors.Is(err, fs.ErrPermission) {
				denied = err
			}
		}
	}
	if len(t.followers) == 0 {
		return denied
	}
	return nil
}

func (t *Tail) startAtEnd(match entry, matches []entry) error {
	if t.following(match.id()) != nil {
		return nil
	}
	t.noteTime(match.info)
	f, err := t.open(match.name, match.name)
	if err != nil {
		return err
	}
	f.listed = true
	t.followers = append(t.followers, f)
	for _, old := range listBeside(match.name, isRotationOf) {
		t.noteTime(old.info)
	}
	history := max(t.options.History, 0)
	if slices.ContainsFunc(matches, func(other entry) bool { return isRotationOf(other.name, match.name) }) {
		history = 0
	}
	return f.startNearEnd(history)
}

// Close releases the files of a Tail that is not running.
func (t *Tail) Close() error {
	var err error
	for _, f := range t.followers {
		err = errors.Join(err, f.file.Close())
	}
	t.followers = nil
	return err
}

// Run implements Source.
func (t *Tail) Run(ctx context.Context, deliver func(Batch) error) error {
	defer t.Close()
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for polls := 0; ctx.Err() == nil; polls++ {
		more, err := t.poll(ctx, polls%pollsPerListing == 0, deliver)
		if err != nil {
			return err
		}
		if !more {
			select {
			case <-ctx.Done():
			case <-ticker.C:
			}
		}
	}
	return nil
}

func (t *Tail) poll(ctx context.Context, list bool, deliver func(Batch) error) (more bool, err error) {
	t.refresh(list)
	t.publish()
	for range chunksPerPoll {
		f, cut := t.nextToRead()
		if f == nil || ctx.Err() != nil {
			break
		}
		var batch Batch
		offset := f.Offset
		if err := f.readChunk(&batch, cut); err != nil {
			t.fail(err)
		}
		if f.Offset == offset {
			continue
		}
		if err := t.deliver(batch, f.stream.parser.Format(), deliver); err != nil {
			return false, err
		}
	}
	if batch := t.retire(); t.moved {
		if err := t.deliver(batch, t.meter.Status().Format, deliver); err != nil {
			return false, err
		}
	}
	t.publish()
	f, _ := t.nextToRead()
	return f != nil, nil
}

// nextToRead picks the file that is furthest behind in event time, but never one whose predecessor has unread
// lines. For a file at its very start it also returns the copy made when it was truncated.
func (t *Tail) nextToRead() (next, cut *follower) {
	busy := map[*logStream]bool{}
	for _, f := range t.followers {
		if !f.hasUnread() || busy[f.stream] {
			continue
		}
		busy[f.stream] = true
		if next == nil || f.lastEvent.Before(next.lastEvent) {
			next = f
		}
	}
	for _, f := range t.followers {
		if next == nil || f == next {
			break
		}
		if f.stream == next.stream && f.Cut && f.Offset < f.examined {
			cut = f
		}
	}
	return next, cut
}

func (t *Tail) deliver(batch Batch, format string, deliver func(Batch) error) error {
	batch.Positions = &Positions{Files: make([]Position, len(t.followers)), Newest: t.newest}
	for i, f := range t.followers {
		batch.Positions.Files[i] = f.Position
	}
	t.moved = false
	t.publish()
	return t.send(batch, format, deliver)
}

func (t *Tail) publish() {
	cursors := make([]cursor, 0, len(t.followers))
	for _, f := range t.followers {
		if !f.Duplicate {
			cursors = append(cursors, cursor{f.Name, f.file, f.examined})
		}
	}
	t.cursors.Store(&cursors)
	waiting := !slices.ContainsFunc(t.followers, func(f *follower) bool { return f.listed })
	t.update(func(s *Status) { s.Waiting = waiting })
}

// Status implements Source.
func (t *Tail) Status() Status {
	status := t.meter.Status()
	for _, c := range *t.cursors.Load() {
		// A file that was closed just now has no backlog.
		if info, err := c.file.Stat(); err == nil {
			status.Files = append(status.Files, c.name)
			status.BacklogBytes += max(info.Size()-c.examined, 0)
		}
	}
	return status
}
