package archive

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/levee/levee/internal/compat"
)

const (
	// NoteFile is in the data folder.
	NoteFile      = "archive.json"
	parallelReads = 8
)

// Problem says what is wrong with one of the archive's files.
type Problem struct {
	Name string `json:"name"`
	What string `json:"what"`
}

func (p Problem) String() string { return p.Name + ": " + p.What }

// note names the latest objects that this levee has seen. Each earlier one is named by a later one's manifest.
type note struct {
	Version int      `json:"version"`
	Place   string   `json:"place"`
	Latest  []string `json:"latest"`
}

// catalog is what the list of files and the manifests say.
type catalog struct {
	sizes     map[string]int64
	manifests map[string]*manifest
	// faults are by object.
	faults map[string]string
	// latest are the objects that no manifest names.
	latest []string
}

func (a *Archive) catalog(ctx context.Context) (*catalog, error) {
	// The note comes first, so that it names nothing that was written after the list.
	noted, err := a.readNote(ctx)
	if err != nil {
		return nil, err
	}
	c := &catalog{manifests: map[string]*manifest{}, faults: map[string]string{}}
	if c.sizes, err = a.bucket.list(ctx); err == nil {
		err = cmp.Or(checkGraves(c.sizes), a.readManifests(ctx, c))
	}
	if err != nil {
		return nil, a.describe(err)
	}
	now, named := a.now(), map[string]bool{}
	expect := func(name string, retention time.Duration) bool {
		written, _, _ := parseName(name)
		kept := now.Before(written.Add(min(retention, a.retention)))
		if kept && c.manifests[name] == nil && c.faults[name] == "" {
			c.faults[name] = "its manifest is missing"
		}
		return kept
	}
	for name, m := range c.manifests {
		for _, earlier := range m.After {
			named[earlier] = true
			expect(earlier, time.Duration(m.RetentionSeconds)*time.Second)
		}
		if size, there := c.sizes[name+objectSuffix]; !there {
			c.faults[name] = "its data is missing"
		} else if size != m.Bytes {
			c.faults[name] = fmt.Sprintf("its data has %d bytes in place of %d", size, m.Bytes)
		}
	}
	for _, name := range slices.AppendSeq(noted, maps.Keys(c.manifests)) {
		if expect(name, a.retention) && !named[name] {
			named[name], c.latest = true, append(c.latest, name)
		}
	}
	slices.Sort(c.latest)
	return c, nil
}

// readManifests reads only those that this process has not read before.
func (a *Archive) readManifests(ctx context.Context, c *catalog) error {
	a.mu.Lock()
	known := a.known
	a.mu.Unlock()
	var mu sync.Mutex
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(parallelReads)
	for file := range c.sizes {
		name, isManifest := strings.CutSuffix(file, manifestSuffix)
		if _, _, ours := parseName(name); !isManifest || !ours {
			continue
		}
		reads.Go(func() (err error) {
			m := known[name]
			if m == nil {
				if m, err = a.readManifest(ctx, name); err == nil {
					m.Locks = nil
				}
			}
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err == nil:
				c.manifests[name] = m
			case errors.Is(err, ErrDamaged):
				c.faults[name] = err.Error()
			case !errors.Is(err, fs.ErrNotExist):
				return err
			}
			return nil
		})
	}
	err := reads.Wait()
	a.mu.Lock()
	defer a.mu.Unlock()
	a.known = maps.Clone(c.manifests)
	return err
}

// within gives the objects of a span that have a sound manifest, by day.
func (c *catalog) within(span Span) []Object {
	objects := []Object{}
	for _, m := range c.manifests {
		if span.holds(m.Day) {
			objects = append(objects, m.Object)
		}
	}
	slices.SortFunc(objects, func(a, b Object) int { return cmp.Compare(a.Name, b.Name) })
	return objects
}

func (c *catalog) problems(span Span) []Problem {
	problems := []Problem{}
	for _, name := range slices.Sorted(maps.Keys(c.faults)) {
		if _, day, _ := parseName(name); span.holds(day) {
			problems = append(problems, Problem{name, c.faults[name]})
		}
	}
	return problems
}

func (a *Archive) readNote(ctx context.Context) ([]string, error) {
	file, err := a.dataDir.get(ctx, NoteFile)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	var n note
	err = json.NewDecoder(file).Decode(&n)
	if err = cmp.Or(compat.Archive.Check(n.Version), err); err != nil {
		return nil, fmt.Errorf("%s in the data folder: %w; without it, the next run writes a new one", NoteFile, err)
	}
	if n.Place != a.place {
		return nil, nil
	}
	return n.Latest, nil
}

func (a *Archive) writeNote(ctx context.Context, latest []string) error {
	text, err := json.Marshal(note{compat.Archive.Version(), a.place, latest})
	if err != nil {
		return err
	}
	return a.dataDir.put(ctx, NoteFile, bytes.NewReader(text))
}
