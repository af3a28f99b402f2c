// Command dist builds the release's archives, Debian packages and checksums. "make dist" runs it from the checkout's root.
package main

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	program  = "./cmd/levee"
	sumsFile = "SHA256SUMS"
	// versionVariable is what the linker stamps. The Makefile's build names it too.
	versionVariable = "github.com/levee/levee/internal/admin.version"
)

var (
	versionPattern = regexp.MustCompile(`^v?\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.]+)?$`)
	// platformNames have processors that Go and Debian name alike.
	platformNames = []string{"linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64"}
)

// release is what all the platforms share.
type release struct {
	// version has no leading v.
	version string
	// at is the time of every packed file.
	at      time.Time
	gcflags string
	folder  string
}

type platform struct{ os, arch string }

func main() {
	version := flag.String("version", "", "the release's `VERSION`, such as v1.2.0")
	gcflags := flag.String("gcflags", "", "the `FLAGS` for go build's flag of that name")
	folder := flag.String("to", "dist", "write into this `DIR`")
	flag.Parse()
	if err := run(*version, *gcflags, *folder, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "dist:", err)
		os.Exit(1)
	}
}

func run(version, gcflags, folder string, names []string) error {
	if version = cmp.Or(version, "v0.0.0+unknown"); !versionPattern.MatchString(version) {
		return fmt.Errorf("the version %q is not like v1.2.0 or v1.2.0-rc.1; give one with VERSION=", version)
	}
	platforms, err := parsePlatforms(names)
	if err != nil {
		return err
	}
	r := release{version: strings.TrimPrefix(version, "v"), gcflags: gcflags, folder: folder}
	if r.at, err = sourceTime(); err != nil {
		return err
	}
	if err := r.removeEarlier(); err != nil {
		return err
	}
	var sums strings.Builder
	for _, p := range platforms {
		made, err := r.pack(p)
		if err != nil {
			return fmt.Errorf("%s/%s: %w", p.os, p.arch, err)
		}
		for _, path := range made {
			data, err := os.ReadFile(path)
			if err != nil {
				return err
			}
			fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(data), filepath.Base(path))
			fmt.Println(path)
		}
	}
	return os.WriteFile(filepath.Join(folder, sumsFile), []byte(sums.String()), plain)
}

func parsePlatforms(names []string) (platforms []platform, err error) {
	if len(names) == 0 {
		return nil, errors.New("name a platform, such as PLATFORMS=linux/amd64")
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if !slices.Contains(platformNames, name) {
			return nil, fmt.Errorf("the platform %q is not one of %s", name, strings.Join(platformNames, ", "))
		}
		system, arch, _ := strings.Cut(name, "/")
		platforms = append(platforms, platform{system, arch})
	}
	return platforms, nil
}

// sourceTime never reads the clock, so that the same source gives the same bytes.
func sourceTime() (time.Time, error) {
	const withoutHistory = "946684800"
	text := os.Getenv("SOURCE_DATE_EPOCH")
	if text == "" {
		committed, _ := exec.Command("git", "--git-dir=.git", "log", "-1", "--no-show-signature", "--format=%ct").Output()
		text = cmp.Or(strings.TrimSpace(string(committed)), withoutHistory)
	}
	seconds, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return time.Time{}, fmt.Errorf("SOURCE_DATE_EPOCH: %q is not a count of seconds since 1970", text)
	}
	return time.Unix(int64(seconds), 0).UTC(), nil
}

// removeEarlier leaves one version in the folder, so that a glob names one package.
func (r *release) removeEarlier() error {
	if err := os.MkdirAll(r.folder, runnable); err != nil {
		return err
	}
	entries, err := os.ReadDir(r.folder)
	ours := regexp.MustCompile(`^(levee_.*\.(tar\.gz|deb)|` + sumsFile + `)$`)
	for _, entry := range entries {
		if ours.MatchString(entry.Name()) {
			err = errors.Join(err, os.Remove(filepath.Join(r.folder, entry.Name())))
		}
	}
	return err
}

// pack gives the paths of what it has made.
func (r *release) pack(p platform) ([]string, error) {
	fmt.Fprintf(os.Stderr, "Building levee v%s for %s/%s.\n", r.version, p.os, p.arch)
	scratch, err := os.MkdirTemp("", "levee-dist-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	c, err := r.gather(p, scratch)
	if err != nil {
		return nil, err
	}
	archive, err := r.writeArchive(p, c)
	if err != nil || p.os != "linux" {
		return []string{archive}, err
	}
	if _, missing := exec.LookPath("dpkg-deb"); missing != nil {
		fmt.Fprintln(os.Stderr, "Skipping the .deb: it needs dpkg-deb, from the package dpkg (on macOS: brew install dpkg).")
		return []string{archive}, nil
	}
	deb, err := r.writeDeb(p, c, filepath.Join(scratch, "deb"))
	return []string{archive, deb}, err
}

// goTool runs the go command for a platform's oldest processors, whatever the shell asks for.
func (p platform) goTool(args ...string) ([]byte, error) {
	cmd := exec.Command("go", args...)
	cmd.Env = append(os.Environ(), "GOOS="+p.os, "GOARCH="+p.arch, "CGO_ENABLED=0", "GOAMD64=v1", "GOARM64=v8.0")
	cmd.Stderr = os.Stderr
	output, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("go %s: %w", args[0], err)
	}
	return output, nil
}
