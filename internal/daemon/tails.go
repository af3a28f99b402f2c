package daemon

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/levee/levee/internal/config"
)

// distinctTails gives the files to follow by their absolute paths. Of a path that both the config and a flag name,
// the first counts.
func distinctTails(settings *config.Config) (tails []config.TailSource) {
	for _, source := range settings.Sources.Tail {
		source.Path = absolute(source.Path)
		if !slices.ContainsFunc(tails, func(other config.TailSource) bool { return other.Path == source.Path }) {
			tails = append(tails, source)
		}
	}
	return tails
}

// Tails gives the files that levee run follows, and its refusal if two of them are one.
func Tails(settings *config.Config) ([]config.TailSource, error) {
	tails := distinctTails(settings)
	return tails, refuseOverlap(tails)
}

// refuseOverlap looks for a file that two paths lead to, since its clients would seem twice as busy.
func refuseOverlap(tails []config.TailSource) error {
	owners := map[string]string{}
	for _, source := range tails {
		names := []string{source.Path}
		if _, err := os.Stat(source.Path); err != nil {
			names, _ = filepath.Glob(source.Path) // The source itself reports a bad pattern.
		}
		for _, name := range names {
			file, err := filepath.EvalSymlinks(name)
			if err != nil {
				continue
			}
			if owner, taken := owners[file]; taken && owner != source.Path {
				return fmt.Errorf("both %s and %s lead to %s, whose lines would count twice; name it only once", owner, source.Path, file)
			}
			owners[file] = source.Path
		}
	}
	return nil
}

// absolute lets a file's saved position be found from any working directory.
// A pattern stays as it is where the directory's own name would read as part of it.
func absolute(pattern string) string {
	const wildcards = "*?["
	here, err := filepath.Abs(".")
	if err != nil || filepath.IsAbs(pattern) || strings.ContainsAny(here, wildcards) && strings.ContainsAny(pattern, wildcards) {
		return filepath.Clean(pattern)
	}
	return filepath.Join(here, pattern)
}
