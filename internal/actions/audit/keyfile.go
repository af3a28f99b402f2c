package audit

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/levee/levee/internal/atomicfile"
)

const maxKeyFileBytes = 64 << 10

// LoadOrCreateKey reads the key in a file, first writing a random one for its owner alone if there is none.
// The key is the file's text without its line end, so the config's {file: PATH} gives the same key.
func LoadOrCreateKey(path string) ([]byte, error) {
	key, err := readKey(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = createKey(path); err == nil {
			key, err = readKey(path)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("key file %s: %w", path, err)
	}
	return key, nil
}

// LoadKey is [LoadOrCreateKey] for a key that must be there already.
func LoadKey(path string) ([]byte, error) {
	key, err := readKey(path)
	if err != nil {
		return nil, fmt.Errorf("key file %s: %w", path, err)
	}
	return key, nil
}

func readKey(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxKeyFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxKeyFileBytes {
		return nil, fmt.Errorf("larger than %d KiB", maxKeyFileBytes>>10)
	}
	key := bytes.TrimRight(bytes.TrimPrefix(data, []byte("\ufeff")), "\r\n")
	if len(key) < minKeyBytes {
		return nil, fmt.Errorf("%w; restore it, or delete it to get a new key", ErrShortKey)
	}
	return key, nil
}

func createKey(path string) error {
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	draft, err := os.CreateTemp(dir, ".key-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	var key [32]byte
	rand.Read(key[:])
	_, err = fmt.Fprintf(draft, "%x\n", key)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	// A link, unlike a rename, never replaces the key of a process that got there first.
	err = os.Link(draft.Name(), path)
	if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, fs.ErrPermission) {
		err = os.Rename(draft.Name(), path) // This file system has no links.
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return atomicfile.SyncFolder(dir)
}
