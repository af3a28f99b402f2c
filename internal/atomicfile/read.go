package atomicfile

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// OpenToRead is [os.Open], but root follows no link in a folder of another user's.
// That user could otherwise have a command run with sudo hand over any file.
func OpenToRead(path string) (*os.File, error) {
	if dir, err := os.Stat(filepath.Dir(path)); os.Geteuid() != 0 || err == nil && isRoots(dir) {
		return os.Open(path)
	}
	file, err := os.OpenFile(path, os.O_RDONLY|noFollow, 0)
	if err != nil {
		if info, _ := os.Lstat(path); info != nil && info.Mode()&fs.ModeSymlink != 0 {
			err = fmt.Errorf("%s is a link in another user's folder, which root does not follow; run this as that user", path)
		}
	}
	return file, err
}

// Read gives all of a file that [OpenToRead] opens.
func Read(path string) ([]byte, error) {
	file, err := OpenToRead(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}
