package feeds

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/compat/fixture"
)

func TestCopyFixture(t *testing.T) {
	path, now := filepath.Join(t.TempDir(), "drop.list"), time.Now()
	settings := &Settings{CopyFile: path, Source: Source{File: "/lists/drop"}}
	recall := func(data []byte) *State {
		fixture.Must(t, os.WriteFile(path, data, 0o600))
		f := &Feed{turn: make(chan struct{}, 1), now: time.Now}
		f.settings.Store(settings)
		f.state.Store(&State{})
		f.recall()
		return f.State()
	}
	list, saved := []byte("192.0.2.66\n"), fixture.Fill[label]()
	saved.Content = digest(list)
	saved.Place, _ = settings.digests()
	read := func(data []byte) any { s := recall(data); return []any{s.label, s.List != nil} }
	data := fixture.Check(t, fixture.Sample{Name: "feed-copy", Formats: []compat.Format{compat.FeedCopy}, Read: read, Write: func() ([]byte, any) {
		fixture.Must(t, saveCopy(path, &saved, list, now))
		return fixture.Files(t, filepath.Dir(path))["drop.list"], []any{saved, true}
	}})
	fixture.Holds(t, "the next release's copy", read(slices.Concat(fixture.AddKeys(t, data, 0), []byte("\n"), list)), []any{saved, true})
	if recall(bytes.Replace(data, []byte(`"version":1`), []byte(`"version":2`), 1)).List != nil {
		t.Error("a newer copy was used")
	}
	fixture.WantNewer(t, saveCopy(path, &saved, list, now), compat.FeedCopy)
}
