package testenv

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// startFolder is taken at once, because a test may change its folder.
var startFolder, _ = os.Getwd()

// Checkout gives the root of the source tree that the test or benchmark was started in.
func Checkout() string {
	for dir := startFolder; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	return startFolder
}

// BuildLevee compiles the command, for a test that runs it.
func BuildLevee(binary string) error {
	// go test keeps a result until something that the test has opened changes, and it cannot see into go build.
	root := Checkout()
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != root && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		return err
	})
	if err != nil {
		return err
	}
	if output, err := exec.Command("go", "build", "-o", binary, filepath.Join(root, "cmd", "levee")).CombinedOutput(); err != nil {
		return fmt.Errorf("build levee: %w\n%s", err, output)
	}
	return nil
}
