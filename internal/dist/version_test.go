package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/levee/levee/internal/testenv"
)

func TestVersionsOfACheckoutRiseForDpkg(t *testing.T) {
	git, dpkg, dir := testenv.Need(t, "git"), testenv.Need(t, "dpkg"), t.TempDir()
	script, err := os.ReadFile("../../.ci/version")
	check(t, err)
	check(t, writeTree(tree{".ci/version": {script, runnable}, "file": {[]byte("1"), plain}}, dir))
	expect(t, "without git", command(t, dir, plainGit, filepath.Join(dir, ".ci/version")), `\A\z`)
	command(t, dir, plainGit, git, "init")

	previous := "0"
	for _, step := range []struct{ does, want string }{
		{"git add . && git commit -m first", `^v0\.0\.0\+20300314120000\.[0-9a-f]{12}$`},
		{"git tag v1.0.0-rc.1", `^v1\.0\.0-rc\.1$`},
		{"git commit --allow-empty -m second", `^v1\.0\.0-rc\.1\+20300314120000\.[0-9a-f]{12}$`},
		{"git tag v1.0.0", `^v1\.0\.0$`},
		{"echo 2 >file", `^v1\.0\.0\+20300314120000\.[0-9a-f]{12}\.dirty$`},
	} {
		version := strings.TrimSpace(command(t, dir, plainGit, "sh", "-ec", "{ "+step.does+"; } >&2; .ci/version"))
		expect(t, step.does, version, step.want, versionPattern.String())
		next := debianVersion(version[1:])
		command(t, dir, nil, dpkg, "--compare-versions", previous, "lt", next)
		previous = next
	}
}

func TestMistakesAreRefusedBeforeAnythingIsRemoved(t *testing.T) {
	for _, test := range []struct{ version, platforms, epoch, want string }{
		{"latest", "linux/amd64", "", `the version "latest" is not like`},
		{"v1.2.0 -X a=b", "linux/amd64", "", "is not like"},
		{"1.2.0", "windows/amd64", "", `the platform "windows/amd64" is not one of`},
		{"1.2.0", "", "", "name a platform"},
		{"1.2.0", "linux/amd64", "today", "SOURCE_DATE_EPOCH"},
	} {
		t.Setenv("SOURCE_DATE_EPOCH", test.epoch)
		earlier := filepath.Join(t.TempDir(), sumsFile)
		check(t, os.WriteFile(earlier, nil, plain))
		if err := run(test.version, "", filepath.Dir(earlier), strings.Fields(test.platforms)); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%+v: got %v", test, err)
		}
		_, err := os.Stat(earlier)
		check(t, err)
	}
}
