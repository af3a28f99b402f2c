//go:build linux

// Package deployments tests the image, the Compose stack, the manifests and the shippers' configs.
// The tests with the tag tools need what "make check-deployments" fetches.
package deployments

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
)

var build func() (string, error)

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "levee-deployments")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	build = sync.OnceValues(func() (string, error) {
		path := filepath.Join(dir, "levee")
		cmd := exec.Command("go", "build", "-buildvcs=false", "-ldflags=-s -w", "-o", path, "../cmd/levee")
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0") // It runs in a root that has no libraries.
		if output, err := cmd.CombinedOutput(); err != nil {
			return "", fmt.Errorf("building levee: %w: %s", err, output)
		}
		return path, nil
	})
	m.Run()
}

func leveeBinary(t *testing.T) string {
	t.Helper()
	path, err := build()
	check(t, err)
	return path
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	check(t, err)
	return string(text)
}

func readYAML(t *testing.T, path string, into any) {
	t.Helper()
	check(t, yaml.Unmarshal([]byte(read(t, path)), into))
}

func write(t *testing.T, path, text string) {
	t.Helper()
	check(t, os.MkdirAll(filepath.Dir(path), 0o755))
	check(t, os.WriteFile(path, []byte(text), 0o644))
}

// replace takes pairs of old and new text, and fails if an old one is missing.
func replace(t *testing.T, text string, pairs ...string) string {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		if !strings.Contains(text, pairs[i]) {
			t.Fatalf("%q is not in:\n%s", pairs[i], text)
		}
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// output runs a command that must succeed, and gives its standard output.
func output(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var problems bytes.Buffer
	cmd.Stderr = &problems
	text, err := cmd.Output()
	if err != nil {
		t.Fatalf("%q: %v:\n%s%s", cmd.Args, err, text, &problems)
	}
	return string(text)
}

func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !holds(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
