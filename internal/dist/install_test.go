package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/levee/levee/internal/testenv"
)

const (
	owner  = "github.com/levee"
	module = owner + "/levee"
)

// What the sample's replay and the demo must show.
var (
	replayed     = []string{`(?i)\bban`, `(?i)campaign`}
	demonstrated = []string{`BAN 203\.0\.113\.66`, `CHALLENGE campaign:`}
)

// plainGit ignores the user's config, such as the signing of commits.
var plainGit = []string{
	"GIT_CONFIG_GLOBAL=/dev/null", "GIT_AUTHOR_NAME=test", "GIT_AUTHOR_EMAIL=test@example.com", "GIT_COMMITTER_NAME=test",
	"GIT_COMMITTER_EMAIL=test@example.com", "GIT_COMMITTER_DATE=2030-03-14T12:00:00Z",
}

// go install refuses a module with a replace line, or with files that make no valid zip.
// Under a version all of levee is compiled anew, so that is done without optimising.
func TestGoInstallFromGit(t *testing.T) {
	t.Parallel()
	git, repository, bin := testenv.Need(t, "git"), t.TempDir(), t.TempDir()
	command(t, repository, plainGit, git, "init", "--bare")
	for _, words := range []string{"add --all", "commit --message snapshot", "tag v0.7.0"} {
		command(t, testenv.Checkout(), append(plainGit, "GIT_DIR="+repository, "GIT_WORK_TREE=."), git, strings.Fields(words)...)
	}

	cached := strings.TrimSpace(command(t, ".", nil, "go", "env", "GOMODCACHE"))
	command(t, bin, append(plainGit,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
		"GIT_ALLOW_PROTOCOL=file", "GOPRIVATE="+owner, "GONOPROXY="+owner, "GOSUMDB=off", "GOPROXY=file://"+cached+"/cache/download",
		"GOMODCACHE="+cacheWithoutLevee(t, cached), "GOBIN="+bin,
	), "go", "install", "-modcacherw", "-ldflags=-s -w", "-gcflags="+module+"/...=-N -l -dwarf=false", module+"/cmd/levee@v0.7.0")

	sample, err := os.ReadFile("../../examples/access.log.gz")
	check(t, err)
	check(t, os.WriteFile(filepath.Join(bin, "access.log.gz"), sample, plain))
	expect(t, "the version", command(t, bin, nil, "./levee", "version"), `^levee v0\.7\.0 `)
	expect(t, "the replay", command(t, bin, nil, "./levee", "replay", "access.log.gz"), replayed...)
	expect(t, "the demo", command(t, bin, nil, "./levee", "demo", "--fast"), demonstrated...)
}

// cacheWithoutLevee makes a module cache that links to the real one's modules, so that only the invented version is kept apart.
func cacheWithoutLevee(t *testing.T, cached string) string {
	cache := t.TempDir()
	apart := map[string]bool{"cache": true, "github.com": true, owner: true}
	for _, base := range []string{".", "cache/download"} {
		for _, host := range []string{".", "github.com"} {
			check(t, os.MkdirAll(filepath.Join(cache, base, host), runnable))
			entries, err := os.ReadDir(filepath.Join(cached, base, host))
			check(t, err)
			for _, entry := range entries {
				if name := filepath.Join(host, entry.Name()); !apart[name] {
					check(t, os.Symlink(filepath.Join(cached, base, name), filepath.Join(cache, base, name)))
				}
			}
		}
	}
	return cache
}

// command gives the standard output of a program that must succeed.
func command(t *testing.T, dir string, env []string, program string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(cmd.Environ(), env...)
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, output, stderr.String())
	}
	return string(output)
}

func expect(t *testing.T, what, output string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(pattern).MatchString(output) {
			t.Fatalf("%s does not match %q:\n%s", what, pattern, output)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
