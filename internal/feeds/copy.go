package feeds

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/levee/levee/internal/atomicfile"
	"github.com/levee/levee/internal/compat"
)

// A copy on disk is a line with its label, and then the list as it came. The file's time is when it was last confirmed.

type copyHead struct {
	Version int `json:"version"`
	*label
}

func saveCopy(path string, l *label, data []byte, confirmed time.Time) error {
	if path == "" {
		return nil
	}
	head, err := json.Marshal(copyHead{compat.FeedCopy.Version(), l})
	if old, _ := os.ReadFile(path); err == nil { // There may be none yet.
		err = compat.FeedCopy.CheckJSON(old)
	}
	if err == nil {
		err = os.MkdirAll(filepath.Dir(path), 0o700)
	}
	if err == nil {
		err = atomicfile.Replace(path, slices.Concat(head, []byte("\n"), data), "")
	}
	if err != nil {
		return err
	}
	return touchCopy(path, confirmed)
}

func touchCopy(path string, confirmed time.Time) error {
	if path == "" {
		return nil
	}
	return os.Chtimes(path, confirmed, confirmed)
}

// recall takes up the copy, unless it is damaged or another source's, and gives the time until a refresh is due.
// Providers limit how often they may be asked, so a restart is no reason to ask.
func (f *Feed) recall() (wait time.Duration) {
	f.turn <- struct{}{}
	defer func() { <-f.turn }()
	settings, now := f.settings.Load(), f.now()
	info, err := os.Stat(settings.CopyFile)
	if err != nil || info.Size() > 2*maxBytes || f.State().List != nil {
		return 0
	}
	saved, _ := os.ReadFile(settings.CopyFile) // What is not read fails the checks below.
	head, data, _ := bytes.Cut(saved, []byte("\n"))
	s := State{Confirmed: info.ModTime()}
	place, source := settings.digests()
	if compat.FeedCopy.CheckJSON(head) != nil || json.Unmarshal(head, &s.label) != nil || s.Place != place || s.Content != digest(data) {
		return 0
	}
	if s.List, err = Parse(data, settings.Layout, now); err != nil {
		return 0
	}
	if s.Confirmed.After(now) {
		s.Confirmed = now
	}
	s.StaleAt = settings.staleAt(s.Confirmed)
	if f.state.Store(&s); settings.File != "" || s.Source != source {
		return 0
	}
	return s.Confirmed.Add(settings.every()).Sub(now)
}
