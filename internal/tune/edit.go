package tune

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/yamledit"
)

// edit is one change, both to the file's text and to the settings that it should then give.
type edit struct {
	path  []any
	value any
	apply func(*config.Config)
	// note, if set, goes with it.
	note comment
}

// comment takes the place of an earlier one with the same beginning.
type comment struct{ beginning, rest string }

// writtenList is a list of whole numbers on one line.
type writtenList []float64

func (l writtenList) MarshalYAML() (any, error) {
	list := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
	for _, number := range l {
		list.Content = append(list.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: strconv.FormatInt(int64(number), 10)})
	}
	return list, nil
}

func writtenQuota(q *config.Quota) any {
	type hourly struct {
		Limit      writtenList `yaml:"limit,omitempty"`
		Alert      writtenList `yaml:"alert,omitempty"`
		ExtraBurst writtenList `yaml:"extra_burst,omitempty"`
	}
	return struct {
		Name       string   `yaml:"name"`
		By         []string `yaml:"by,flow"`
		Sites      []string `yaml:"sites,flow"`
		Routes     []string `yaml:"routes,flow,omitempty"`
		Tenants    []string `yaml:"tenants,flow,omitempty"`
		SkipAssets bool     `yaml:"skip_assets,omitempty"`
		Per        string   `yaml:"per"`
		Limit      int64    `yaml:"limit"`
		Alert      int64    `yaml:"alert"`
		ExtraBurst int64    `yaml:"extra_burst"`
		AlertOnly  bool     `yaml:"alert_only,omitempty"`
		Hourly     hourly   `yaml:"hourly,omitempty"`
	}{
		q.Name, q.By, q.Sites, q.Routes, q.Tenants, q.SkipAssets, config.FormatDuration(q.Per), int64(q.Limit), int64(q.Alert), int64(q.ExtraBurst),
		q.AlertOnly, hourly{q.Hourly.Limit, q.Hourly.Alert, q.Hourly.ExtraBurst},
	}
}

// Parser reads a config, or a policy that is laid over one.
type Parser func(path string, file []byte) (config.Config, error)

// Edit gives a file with the recommendations in it. It reads the result back, and refuses one that means anything else.
func (r *Result) Edit(path string, file []byte, parse Parser) ([]byte, error) {
	if len(r.edits) == 0 {
		return file, nil
	}
	edited, err := r.edit(path, file, parse)
	if err != nil {
		return nil, fmt.Errorf("cannot edit %s: %w", path, err)
	}
	return edited, nil
}

func (r *Result) edit(path string, file []byte, parse Parser) ([]byte, error) {
	want, err := parse(path, file)
	if err != nil {
		return nil, err
	}
	document, err := yamledit.New(file)
	if err != nil {
		return nil, err
	}
	// Appending to a list in [brackets] would move the indexes, so new items come last.
	edits := slices.Clone(r.edits)
	slices.SortStableFunc(edits, func(a, b edit) int { return cmp.Compare(len(b.path), len(a.path)) })
	for _, e := range edits {
		if err := document.Set(e.value, e.path...); err != nil {
			return nil, err
		}
		if e.apply(&want); e.note != (comment{}) {
			document.Note(e.note.beginning, e.note.rest)
		}
	}
	got, err := parse(path, document.Bytes())
	for _, c := range [...]*config.Config{&want, &got} {
		slices.SortFunc(c.Gate.Quotas, func(a, b config.Quota) int { return cmp.Compare(a.Name, b.Name) })
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		return nil, errors.New("its gate or detectors section is shared through anchors, inherited, or written in a rare form; write those sections out plainly")
	}
	return document.Bytes(), nil
}
