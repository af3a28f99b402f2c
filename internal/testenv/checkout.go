package testenv

import (
	"os"
	"path/filepath"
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
