// Package testenv finds the outside programs that tests need.
package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Need returns the path of a program. Without it the test is skipped, or fails when CI=true.
func Need(tb testing.TB, program string) string {
	tb.Helper()
	// Servers live in sbin, which is not on an ordinary user's PATH.
	for _, name := range []string{program, filepath.Join("/usr/sbin", program)} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	Skip(tb, program+" is not installed")
	return ""
}

// Skip skips the test for the given reason, or fails it when CI=true.
func Skip(tb testing.TB, reason string) {
	tb.Helper()
	if os.Getenv("CI") == "true" {
		tb.Fatalf("%s, and CI skips no test", reason)
	}
	tb.Skip(reason)
}
