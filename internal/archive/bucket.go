package archive

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/levee/levee/internal/atomicfile"
)

// bucket holds files by name, without folders.
type bucket interface {
	// put stores the whole body durably, or nothing under that name.
	put(ctx context.Context, name string, body io.Reader) error
	// get gives an error that wraps [fs.ErrNotExist] for a name that is not there.
	get(ctx context.Context, name string) (io.ReadCloser, error)
	// list gives the size of each file.
	list(ctx context.Context) (map[string]int64, error)
	// remove passes over a name that is not there.
	remove(ctx context.Context, name string) error
	close()
}

// folder is a bucket in the file system.
type folder struct {
	path string
	// create makes the folder if it is missing.
	create bool
}

func (f folder) put(ctx context.Context, name string, body io.Reader) error {
	path := filepath.Join(f.path, name)
	draft, err := os.CreateTemp(f.path, name+".draft*")
	if err != nil {
		return err
	}
	_, err = io.Copy(draft, body)
	if err = errors.Join(err, ctx.Err(), draft.Sync(), draft.Close()); err == nil {
		err = os.Rename(draft.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(draft.Name()))
	}
	return atomicfile.SyncFolder(f.path)
}

func (f folder) get(ctx context.Context, name string) (io.ReadCloser, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return os.Open(filepath.Join(f.path, name))
}

func (f folder) list(context.Context) (map[string]int64, error) {
	if f.create {
		if err := os.MkdirAll(f.path, 0o700); err != nil {
			return nil, err
		}
	}
	entries, err := os.ReadDir(f.path)
	if err != nil {
		return nil, err
	}
	sizes := map[string]int64{}
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			sizes[entry.Name()] = info.Size()
		} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	return sizes, nil
}

func (f folder) remove(_ context.Context, name string) error {
	if err := os.Remove(filepath.Join(f.path, name)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (folder) close() {}
