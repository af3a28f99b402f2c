//go:build linux

package deployments

import (
	"io/fs"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

func TestEveryLeveeConfigLoads(t *testing.T) {
	t.Parallel()
	dir, found := t.TempDir(), 0
	write(t, dir+"/secret", "a secret that is long enough")
	mounted := regexp.MustCompile(`/run/secrets/[\w/-]+`)
	check(t, filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Name() != "levee.yaml" {
			return err
		}
		found++
		file := filepath.Join(dir, path)
		write(t, file, mounted.ReplaceAllString(read(t, path), dir+"/secret"))
		output(t, exec.Command(leveeBinary(t), "config", "check", file))
		return nil
	}))
	if found < 3 {
		t.Errorf("only %d configs were found", found)
	}
}
