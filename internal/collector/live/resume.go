package live

import (
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"
)

// resume finds the saved files: by inode first, and then by content, as after a copy or a new mount.
func (t *Tail) resume(saved *Positions) {
	t.newest = saved.Newest
	found := make([]entry, len(saved.Files))
	for i, p := range saved.Files {
		if found[i] = findByInode(&p); found[i].info != nil {
			t.continueIn(found[i], p)
		}
	}
	for i, p := range saved.Files {
		if found[i].info != nil || p.Duplicate {
			continue
		}
		if file, position, ok := t.findByContent(p, nil); ok {
			t.continueIn(file, position)
		} else if p.HeadBytes > 0 && p.Name == p.Path {
			t.fail(fmt.Errorf("%s was rotated while levee was down, and no uncompressed copy is beside it; its last lines may be unread", p.Path))
		}
	}
	for _, p := range saved.Files {
		if p.Name == p.Path && !p.Duplicate {
			t.adoptSuccessors(p)
		}
	}
}

func findByInode(p *Position) entry {
	same := func(e entry) bool { return e.id() == p.id() && holds(e.name, p) }
	candidates := statAll([]string{p.Name})
	if !slices.ContainsFunc(candidates, same) {
		candidates = listBeside(p.Path, anyName)
	}
	if i := slices.IndexFunc(candidates, same); i >= 0 {
		return candidates[i]
	}
	return entry{}
}

// findByContent looks beside a position's path for the newest file that holds what was read, and says where to
// go on in it. head is the head of the file that was read, if that is at hand.
func (t *Tail) findByContent(p Position, head []byte) (entry, Position, bool) {
	if p.HeadBytes == 0 {
		return entry{}, p, false
	}
	candidates := append(listBeside(p.Path, sharesStem), statAll([]string{p.Path})...)
	for _, candidate := range slices.Backward(candidates) {
		// The truncated file is no copy of itself.
		if f := t.following(candidate.id()); f != nil && (f.Offset > 0 || f.id() == p.id()) {
			continue
		}
		if holds(candidate.name, &p) {
			return candidate, p, true
		}
		if candidate.id() != p.id() && candidate.info.Size() < p.Offset {
			if end, ok := endOfShortCopy(candidate, p, head); ok {
				return candidate, end, true
			}
		}
	}
	return entry{}, p, false
}

func holds(name string, p *Position) bool {
	file, _, err := openRegular(name)
	if err != nil {
		return false
	}
	defer file.Close()
	held, _ := p.heldBy(file)
	return held
}

// endOfShortCopy recognises a copy that was made before the last lines were written and read. All of it has
// been counted, so it must not be taken for a new file.
func endOfShortCopy(candidate entry, p Position, head []byte) (Position, bool) {
	file, info, err := openRegular(candidate.name)
	if err != nil {
		return p, false
	}
	defer file.Close()
	size := info.Size()
	if size < int64(len(head)) {
		p.HeadBytes, p.HeadHash = int(size), xxh3.Hash(head[:size])
	}
	seam, err := readRange(file, max(size-seamBytes, 0), size)
	if err != nil || size == 0 {
		return p, false
	}
	p.moveTo(size, seam)
	held, _ := p.heldBy(file)
	return p, held
}

// continueIn follows a file from a position.
func (t *Tail) continueIn(file entry, p Position) {
	if duplicate := t.following(file.id()); duplicate != nil {
		t.drop(duplicate)
	}
	f, err := t.open(file.name, p.Path)
	if err != nil {
		t.fail(err)
		return
	}
	f.rotated = !isNameOf(p.Path, f.id())
	p.Cut = p.Cut || f.rotated && p.id() != f.id()
	f.Position, f.head = p, nil
	f.attach(file.name, f.file, f.info, t.now())
	if err := f.growHead(); err != nil {
		t.fail(err)
	}
	t.insert(f)
}
