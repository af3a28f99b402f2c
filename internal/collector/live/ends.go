package live

import (
	"errors"
	"slices"
	"strings"
	"time"
)

// End is the last lines of a file.
type End struct {
	Name     string
	Size     int64
	Modified time.Time
	// Fields is the W3C #Fields line in force before Text, which holds only whole lines.
	Fields, Text string
}

// Ends reads what a Tail would take for history, from the most recently changed of its files, and follows nothing.
// Rotated files are left out. With some ends, the error is about a further file.
func Ends(path string, bytes int64, mostFiles int) (ends []End, err error) {
	t, err := NewTail(TailOptions{Path: path, History: bytes})
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer t.Close()
	if problem := t.Status().LastError; problem != "" {
		err = errors.New(problem)
	}
	for _, f := range t.followers {
		if len(ends) == mostFiles {
			break
		}
		if slices.ContainsFunc(t.followers, func(other *follower) bool { return isRotationOf(other.Name, f.Name) }) {
			continue
		}
		data, readErr := readRange(f.file, f.Offset, f.HistoryEnd)
		if readErr != nil {
			err = readErr
			continue
		}
		end := End{Name: f.Name, Size: f.info.Size(), Modified: f.info.ModTime(), Fields: f.Fields, Text: string(data)}
		if f.Skipping {
			_, end.Text, _ = strings.Cut(end.Text, "\n")
		}
		ends = append(ends, end)
	}
	return ends, err
}
