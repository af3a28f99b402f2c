package live

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// rotationSuffix is what logrotate and its kin add to a name: .1, -20260314, .2026-03-14_09 or .old.
var rotationSuffix = regexp.MustCompile(`^[._-]([0-9][0-9._T:-]*|old)$`)

// entry is a regular, uncompressed file by one of its names.
type entry struct {
	name string
	info fs.FileInfo
}

func (e entry) id() fileID { return idOf(e.info) }

func hasCompressedName(name string) bool {
	return slices.Contains([]string{".gz", ".zst", ".bz2", ".xz", ".lz4", ".zip", ".br", ".z"}, strings.ToLower(filepath.Ext(name)))
}

// listMatches returns the files that a path or glob names, oldest first.
func listMatches(pattern string) ([]entry, error) {
	info, err := os.Stat(pattern)
	switch {
	case err == nil && info.Mode().IsRegular():
		return []entry{{pattern, info}}, nil
	case err == nil && info.IsDir():
		return nil, fmt.Errorf("%s is a folder; name its files, as in %s", pattern, filepath.Join(pattern, "*.log"))
	case err == nil:
		return nil, fmt.Errorf("%s is not a regular file; pipe it to standard input instead", pattern)
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	}
	names, err := filepath.Glob(pattern)
	if err != nil {
		return nil, err
	}
	return statAll(names), nil
}

// listBeside returns the files in the folder of a path whose names pass a test, oldest first. For a link that is
// the folder of its target, where rotation happens.
func listBeside(path string, related func(original, name string) bool) []entry {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	// In a folder that cannot be listed, nothing is found.
	files, _ := os.ReadDir(filepath.Dir(path))
	var names []string
	for _, file := range files {
		if related(filepath.Base(path), file.Name()) {
			names = append(names, filepath.Join(filepath.Dir(path), file.Name()))
		}
	}
	return statAll(names)
}

func statAll(names []string) (entries []entry) {
	for _, name := range names {
		if hasCompressedName(name) {
			continue
		}
		if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() {
			entries = append(entries, entry{name, info})
		}
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return a.info.ModTime().Compare(b.info.ModTime()) })
	return entries
}

func anyName(_, _ string) bool { return true }

// sharesStem holds for access.log and access.log.1, access.1.log or access-2026-03-14.log. It also holds for
// unrelated logs, so only content can confirm it.
func sharesStem(original, name string) bool {
	return strings.HasPrefix(name, strings.TrimSuffix(original, filepath.Ext(original)))
}

// isRotationOf holds for access.log and access.log.1 or access.log-20260314.
func isRotationOf(original, name string) bool {
	suffix, ok := strings.CutPrefix(name, original)
	return ok && rotationSuffix.MatchString(suffix)
}
