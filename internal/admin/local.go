package admin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/levee/levee/internal/atomicfile"
)

// The files of the data folder by which the operator commands find a running levee.
const (
	LockFile    = "lock"
	AddressFile = "admin.address"
	TokenFile   = "admin.token"
	// CertificateFile is there only with TLS.
	CertificateFile = "admin.crt"
)

const (
	maxTokenBytes = 64 << 10
	// startTime is how long a levee that holds the lock may take to write its address.
	startTime = 3 * time.Second
)

// Locate gives the admin address of the levee that runs on a data folder. It goes by the lock, so that the address
// left by a killed levee, which another program may have taken since, is never sent the token.
func Locate(ctx context.Context, dataDir string) (string, error) {
	for deadline := time.Now().Add(startTime); ; {
		running, err := isLocked(filepath.Join(dataDir, LockFile))
		if errors.Is(err, fs.ErrPermission) {
			return "", fmt.Errorf("%w; run this as the user that levee runs as or with sudo, or use --admin with a token", err)
		}
		if err != nil {
			return "", err
		}
		if !running {
			return "", fmt.Errorf("%w on the data folder %s", ErrNotRunning, dataDir)
		}
		address, err := atomicfile.Read(filepath.Join(dataDir, AddressFile))
		if !errors.Is(err, fs.ErrNotExist) {
			return strings.TrimSpace(string(address)), err
		}
		if time.Now().After(deadline) {
			return "", fmt.Errorf("the levee on %s is starting or stopping; try again", dataDir)
		}
		select {
		case <-ctx.Done():
			return "", ctx.Err()
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func isLocked(path string) (bool, error) {
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryRLock()
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return !free, err
}

// ReadToken reads a token from a file, however its line ends.
func ReadToken(path string) (string, error) {
	file, err := atomicfile.OpenToRead(path)
	if err != nil {
		return "", fmt.Errorf("read the token: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxTokenBytes+1))
	if err != nil {
		return "", fmt.Errorf("read the token: %w", err)
	}
	token := strings.TrimSpace(strings.TrimPrefix(string(data), "\ufeff"))
	if token == "" || len(data) > maxTokenBytes || strings.ContainsAny(token, "\r\n\x00") {
		return "", fmt.Errorf("%s does not hold a token: one line of at most %d KiB", path, maxTokenBytes>>10)
	}
	return token, nil
}
