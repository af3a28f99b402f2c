package live

import (
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/levee/levee/internal/collector"
	"github.com/levee/levee/internal/collector/internal/lines"
)

// open makes a follower at the start of a file whose lines were written under path.
func (t *Tail) open(name, path string) (*follower, error) {
	if len(t.followers) >= maxFiles {
		return nil, fmt.Errorf("%s is not followed, because %d files are; narrow the glob", name, maxFiles)
	}
	f := &follower{Position: Position{Path: path}}
	if earlier := t.find(func(g *follower) bool { return g.Path == path }); earlier != nil {
		f.stream = earlier.stream
	} else {
		parser, err := collector.NewParser(t.options.Input)
		if err != nil {
			return nil, err
		}
		f.stream = &logStream{parser: parser, raw: t.options.Raw}
	}
	file, info, err := openRegular(name)
	if err != nil {
		return nil, err
	}
	f.attach(name, file, info, t.now())
	if err = f.growHead(); err == nil && lines.IsCompressed(f.head) {
		err = fmt.Errorf("%s is compressed, so it is not followed", name)
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return f, nil
}

// insert keeps the files of one path in the order in which they were written.
func (t *Tail) insert(f *follower) {
	i := slices.IndexFunc(t.followers, func(g *follower) bool {
		return f.rotated && g.Path == f.Path && g.Offset == 0 &&
			(f.Offset > 0 || g.info.ModTime().After(f.info.ModTime()) || isNameOf(g.Path, g.id()))
	})
	if i < 0 {
		i = len(t.followers)
	}
	t.followers, t.moved = slices.Insert(t.followers, i, f), true
}

func (t *Tail) drop(f *follower) {
	f.file.Close()
	t.followers, t.moved = slices.DeleteFunc(t.followers, func(g *follower) bool { return g == f }), true
}

func (t *Tail) find(match func(*follower) bool) *follower {
	if i := slices.IndexFunc(t.followers, match); i >= 0 {
		return t.followers[i]
	}
	return nil
}

func (t *Tail) following(id fileID) *follower {
	return t.find(func(f *follower) bool { return f.id() == id })
}

func (t *Tail) currentAt(path string) *follower {
	return t.find(func(f *follower) bool { return f.Path == path && !f.rotated })
}

// fieldsAt is the W3C field list that a new file at a path inherits until it gives its own.
func (t *Tail) fieldsAt(path string) string {
	if f := t.find(func(f *follower) bool { return f.Path == path }); f != nil {
		return f.stream.fields
	}
	return ""
}

func (t *Tail) noteTime(info fs.FileInfo) {
	if info.ModTime().After(t.newest) {
		t.newest = info.ModTime().UTC()
	}
}

func isNameOf(path string, id fileID) bool {
	info, err := os.Stat(path)
	return err == nil && idOf(info) == id
}
