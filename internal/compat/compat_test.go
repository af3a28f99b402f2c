package compat_test

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/compat/fixture"
)

func TestTheErrorNamesBothVersionsAndTheRemedy(t *testing.T) {
	const want = "written by a newer levee (format packet-filter, version 9; this release reads up to version 1); upgrade levee, or run levee xdp detach"
	if err := compat.PacketFilter.Check(9); !errors.Is(err, compat.ErrNewer) || err.Error() != want {
		t.Errorf("got %v", err)
	}
	for text, newer := range map[string]bool{"\ufeff{\"version\": 9}\nmore": true, `{"version":1}`: false, `{"version":"9"}`: false, `{"version":9`: false, "": false} {
		if err := compat.Pause.CheckJSON([]byte(text)); (err != nil) != newer {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestAdditionsOutliveARewrite(t *testing.T) {
	type user struct {
		Name string `json:"name"`
		Role string `json:"role"`
	}
	type file struct {
		Users []user `json:"users"`
		Note  string `json:"note,omitempty"`
	}
	const old = `{"users":[{"name":"a","role":"x","team":1},{"name":"b","role":"x","team":2},{"name":"c","role":"x","team":3}],"note":"n","groups":[18446744073709551615]}`
	for _, c := range []struct{ old, next, want string }{
		{old, `{"users":[{"name":"b","role":"y"},{"name":"c","role":"x"}]}`, `{"groups":[18446744073709551615],"users":[{"name":"b","role":"y"},{"name":"c","role":"x","team":3}]}`},
		{`{"Users":[{"name":"a","role":"x"}]}`, `{"users":[]}`, `{"users":[]}`},
		{`{"users":7`, `{"users":[]}`, `{"users":[]}`},
	} {
		if got := compat.KeepAdditions[file]([]byte(c.old), []byte(c.next)); string(got) != c.want {
			t.Errorf("got %s\nwant %s", got, c.want)
		}
	}
}

func TestFixturesNeverChange(t *testing.T) {
	files := fixture.Files(t, fixture.Folder())
	sums := string(files[fixture.Sums])
	delete(files, fixture.Sums)
	for name, data := range files {
		if !strings.Contains(sums, fmt.Sprintf("%x  %s\n", sha256.Sum256(data), name)) {
			t.Errorf("%s is not as it was recorded", name)
		}
	}
	if listed := strings.Count(sums, "\n"); listed != len(files) {
		t.Errorf("there are %d files and %d checksums", len(files), listed)
	}
	// The checksums could be made anew, but the last release cannot.
	if tag, err := exec.Command("git", "describe", "--tags", "--abbrev=0", "--match", "v[0-9]*").Output(); err == nil {
		changed, err := exec.Command("git", "diff", "--name-only", "--no-renames", "--diff-filter=MD", strings.TrimSpace(string(tag)), "--", "testdata/*/*").Output()
		if err != nil || len(changed) > 0 {
			t.Errorf("fixtures of release %s have changed (%v):\n%s", tag, err, changed)
		}
	}
}

func TestEveryFormatHasAFixtureAndARowInTheManual(t *testing.T) {
	var shapes []byte
	for name, data := range fixture.Files(t, fixture.Folder()) {
		if filepath.Base(name) == "shape.gz" {
			reader, err := gzip.NewReader(bytes.NewReader(data))
			fixture.Must(t, err)
			data, err = io.ReadAll(reader)
			fixture.Must(t, err)
		}
		shapes = append(shapes, data...)
	}
	manual, err := os.ReadFile("../../docs/upgrading.md")
	fixture.Must(t, err)
	for format := range compat.NumFormats {
		if !bytes.Contains(shapes, fmt.Appendf(nil, "format %s %d\n", format, format.Version())) {
			t.Errorf("version %d of %s has no fixture", format.Version(), format)
		}
		if !bytes.Contains(manual, fmt.Appendf(nil, "| `%s` | %d |", format, format.Version())) {
			t.Errorf("docs/upgrading.md lacks version %d of %s", format.Version(), format)
		}
	}
}
