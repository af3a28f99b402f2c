// Package atomicfile writes files so that a crash leaves the old content or the new.
package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

// Replace writes a private file whole or not at all. If keepAs is given, the old file gets that path.
// Callers that may run at once must hold a lock, since they share the draft.
func Replace(path string, data []byte, keepAs string) error {
	draft := path + ".tmp"
	if err := writeSynced(draft, data); err != nil {
		os.Remove(draft)
		return err
	}
	if keepAs != "" {
		if err := os.Rename(path, keepAs); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return publish(draft, path)
}

func publish(draft, path string) error {
	if err := os.Rename(draft, path); err != nil {
		return err
	}
	return SyncFolder(filepath.Dir(path))
}

// SyncFolder makes the names in a folder outlast a crash.
func SyncFolder(path string) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}

func writeSynced(path string, data []byte) error {
	file, err := Open(path, os.O_WRONLY|os.O_TRUNC)
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}

// Open opens or creates a private file. One that root makes goes to the folder's owner,
// so that a command run with sudo leaves nothing that the service cannot read.
func Open(path string, flag int) (*os.File, error) {
	file, err := os.OpenFile(path, flag|os.O_CREATE|os.O_EXCL, 0o600)
	if errors.Is(err, fs.ErrExist) {
		return os.OpenFile(path, flag|noFollow, 0)
	}
	if err != nil || os.Geteuid() != 0 {
		return file, err
	}
	if dir, err := os.Stat(filepath.Dir(path)); err == nil {
		_ = takeOwner(file, dir) // Some file systems have no owners.
	}
	return file, nil
}
