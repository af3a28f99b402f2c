package live

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
)

// refresh finds out what happened to the files since the last poll.
func (t *Tail) refresh(list bool) {
	// The listing comes first, so that a copy in it is never newer than what is known of its original.
	var matches []entry
	if list {
		var err error
		if matches, err = listMatches(t.options.Path); err != nil {
			t.fail(err)
		}
	}
	// Every file is checked before any conclusion is drawn, because a copy may have overwritten another file.
	var changes []change
	for _, f := range slices.Clone(t.followers) {
		if c, changed := t.check(f); changed {
			changes = append(changes, c)
		}
	}
	for _, c := range changes {
		if slices.Contains(t.followers, c.now) {
			t.explain(c)
		}
	}
	if list {
		t.adoptMatches(matches)
	}
	for _, f := range t.followers {
		t.noteTime(f.info)
	}
}

// change is a file that grew or was truncated.
type change struct {
	now       *follower
	before    follower
	truncated bool
}

// check notices growth, and restarts a truncated file from its beginning.
func (t *Tail) check(f *follower) (c change, changed bool) {
	info, err := f.file.Stat()
	if err != nil {
		t.fail(err)
		return c, false
	}
	changed = info.Size() != f.info.Size() || !info.ModTime().Equal(f.info.ModTime())
	if !changed {
		f.info = info // It may have been deleted.
	}
	if !changed && t.now().Sub(f.changedAt) > settleTime {
		return c, false
	}
	intact, err := f.heldBy(f.file)
	if err != nil {
		t.fail(err)
	}
	if err != nil || intact && !changed {
		return c, false
	}
	c = change{now: f, before: *f, truncated: !intact}
	if c.truncated && f.rotated {
		t.drop(f) // A later copy has overwritten it.
		return c, false
	}
	if c.truncated {
		f.Position, f.head, t.moved = Position{Path: f.Path, Fields: f.Fields}, nil, true
	}
	f.attach(c.before.Name, f.file, info, t.now())
	if err := f.growHead(); err != nil {
		t.fail(err)
	}
	return c, true
}

// explain looks for the lines that a change may have moved to other files.
func (t *Tail) explain(c change) {
	f, old := c.now, &c.before
	if c.truncated && !old.Duplicate {
		if file, position, ok := t.findByContent(old.Position, old.head); ok {
			t.continueIn(file, position)
		} else if unread := old.info.Size() - old.Offset; unread > 0 {
			t.fail(fmt.Errorf("%s was truncated with %d bytes unread, and no uncompressed copy is beside it", old.Name, unread))
		}
	}
	// An empty file has no fingerprint to show that it was written, copied and emptied again.
	if !f.rotated && (c.truncated || old.HeadBytes == 0) {
		t.adoptSuccessors(f.Position)
	}
	if f.Offset == 0 {
		f.Duplicate = t.isDuplicate(f)
	}
}

// adoptMatches notes which files were renamed, and follows the new ones from their start.
func (t *Tail) adoptMatches(matches []entry) {
	nameOf := make(map[fileID]string, len(matches))
	idAt := make(map[string]fileID, len(matches))
	for _, match := range matches {
		nameOf[match.id()], idAt[match.name] = match.name, match.id()
	}
	var replaced []Position
	for _, f := range t.followers {
		name, listed := nameOf[f.id()]
		wasRotated := f.rotated
		f.listed, f.rotated = listed, idAt[f.Path] != f.id()
		switch {
		case !f.rotated:
			f.Name = f.Path
		case !wasRotated:
			f.Name, f.changedAt, t.moved = f.presentName(), t.now(), true
			replaced = append(replaced, f.Position)
		case listed:
			f.Name = name
		}
	}
	for _, old := range replaced {
		t.adoptSuccessors(old)
	}
	for _, f := range t.followers {
		delete(nameOf, f.id())
	}
	for _, match := range matches {
		if _, isNew := nameOf[match.id()]; isNew {
			t.adopt(match, t.fieldsAt(match.name))
		}
	}
}

func (f *follower) presentName() string {
	for _, file := range listBeside(f.Path, anyName) {
		if file.id() == f.id() {
			return file.name
		}
	}
	return f.Name + " (gone)"
}

// adoptSuccessors follows the files that came after one at its path. The present one is first, so that a copy
// of it is known for what it is.
func (t *Tail) adoptSuccessors(old Position) {
	for _, present := range statAll([]string{old.Path}) {
		t.adopt(present, old.Fields)
	}
	t.adoptMissed(old.Path)
}

// adopt follows a file that the pattern matches, unless it is followed already.
func (t *Tail) adopt(match entry, fields string) {
	f, err := t.open(match.name, match.name)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			t.fail(err)
		}
		return
	}
	if t.following(f.id()) != nil {
		f.file.Close()
		return
	}
	f.listed, f.Fields = true, fields
	for _, old := range slices.Clone(t.followers) {
		if old.Path != f.Path {
			continue
		}
		// rsync and editors put a longer copy in a file's place.
		if held, _ := old.heldBy(f.file); held && old.Offset > 0 && isDeleted(old.info) {
			f.Position = old.Position
			f.attach(match.name, f.file, f.info, t.now())
			t.drop(old)
		}
	}
	f.Duplicate = t.isDuplicate(f)
	t.insert(f)
}

// adoptMissed follows the files that were both written and rotated away from a path while nobody looked.
func (t *Tail) adoptMissed(path string) {
	for _, file := range listBeside(path, isRotationOf) {
		if !file.info.ModTime().After(t.newest) || t.following(file.id()) != nil {
			continue
		}
		f, err := t.open(file.name, path)
		if err != nil {
			t.fail(err)
			continue
		}
		if len(f.head) == 0 || slices.ContainsFunc(t.followers, func(g *follower) bool { return g.Path == path && g.startsLike(f) }) {
			f.file.Close()
			continue
		}
		// Nothing shows whether it was renamed or copied, but either way nobody still writes to it.
		f.rotated, f.Cut, f.Fields = true, true, f.stream.fields
		t.insert(f)
	}
}

// isDuplicate spots the copy that the pattern matches in the moment before its original is truncated.
func (t *Tail) isDuplicate(f *follower) bool {
	if f.Offset > 0 || f.rotated {
		return false
	}
	name := filepath.Base(f.Path)
	return slices.ContainsFunc(t.followers, func(g *follower) bool {
		original := filepath.Base(g.Path)
		return !g.rotated && len(name) > len(original) && sharesStem(original, name) && len(f.head) <= len(g.head) && g.startsLike(f)
	})
}

func (f *follower) startsLike(other *follower) bool {
	n := min(len(f.head), len(other.head))
	return n > 0 && bytes.Equal(f.head[:n], other.head[:n])
}

// retire closes the rotated files that are done, and returns their last lines if those had no ending.
func (t *Tail) retire() (batch Batch) {
	for _, f := range slices.Clone(t.followers) {
		if f.listed || f.hasUnread() || t.now().Sub(f.changedAt) < drainTime {
			continue
		}
		// While nothing is written to the new file, the writer may not have reopened.
		if current := t.currentAt(f.Path); !isDeleted(f.info) && !f.Duplicate && (current == nil || current.Offset == 0) {
			continue
		}
		f.add(&batch, f.takeUnfinished())
		t.drop(f)
	}
	return batch
}
