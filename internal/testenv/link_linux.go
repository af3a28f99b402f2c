package testenv

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

// LinkToRootsFile gives a path in another user's folder, which is a link to a file that only root may read.
func LinkToRootsFile(tb testing.TB, name, content string) string {
	tb.Helper()
	NeedRoot(tb)
	const nobody = 65534
	dir, private := tb.TempDir(), filepath.Join(tb.TempDir(), "private")
	link := filepath.Join(dir, name)
	if err := errors.Join(os.WriteFile(private, []byte(content), 0o600), os.Symlink(private, link), os.Chown(dir, nobody, nobody)); err != nil {
		tb.Fatal(err)
	}
	return link
}
