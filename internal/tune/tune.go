// Package tune recommends quotas and detector tolerances from past traffic, and writes them into a config.
package tune

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/history"
	"github.com/levee/levee/internal/instant"
	"github.com/levee/levee/internal/labelset"
)

// ErrNoTraffic is the error for a window without a request.
var ErrNoTraffic = errors.New("there is no traffic to learn from")

// Options say what to recommend.
type Options struct {
	// Settings are the present ones, and File is the text that they were read from.
	Settings config.Config
	File     []byte
	Window   history.Window
	Labels   *labelset.Set

	// Top is how many routes, and how many tenants, each site has. Routes and Tenants are wanted in any case.
	Top             int
	Routes, Tenants []string
	// Per is a second, a minute or an hour, or zero to choose by how busy each series is.
	Per time.Duration
	// HourlyLimits makes hard limits follow the hour too, and Tighten lets tolerances fall.
	HourlyLimits, Tighten bool
	// Rereadable says that the logs can be read again, unlike a pipe.
	Rereadable bool
	// DeadBand is the share by which a number must differ to be changed.
	DeadBand float64
	// Budget is the share of ordinary requests that may be challenged or banned by mistake.
	Budget float64
}

// Result is all that tuning recommends.
type Result struct {
	// Version is that of this format.
	Version int `json:"version"`
	// Source is "logs" or "store".
	Source string    `json:"source"`
	Since  time.Time `json:"since"`
	Until  time.Time `json:"until"`
	// Labels counts the subjects that have one.
	Labels          int              `json:"labels"`
	Recommendations []Recommendation `json:"recommendations"`
	Detectors       Budget           `json:"detectors"`
	// Notes are sentences on what the result lacks.
	Notes []string `json:"notes"`

	edits []edit
}

func (r *Result) notef(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// recommend fills in all but the detectors.
func recommend(ctx context.Context, o *Options, traffic history.Traffic) (*Result, *survey, error) {
	s, err := newSurvey(ctx, traffic)
	if err != nil {
		return nil, nil, err
	}
	if len(s.sites) == 0 {
		return nil, nil, ErrNoTraffic
	}
	result := &Result{Version: 1, Labels: o.Labels.Stored + o.Labels.Listed, Recommendations: []Recommendation{}, Notes: []string{}}
	var targets []*target
	var series []*history.Series
	for _, name := range slices.Sorted(maps.Keys(s.sites)) {
		site := s.sites[name]
		if since := minuteTime(site.first); result.Since.IsZero() || since.Before(result.Since) {
			result.Since = since
		}
		result.Until = instant.Later(result.Until, minuteTime(site.last+1))
		if !slices.Contains(o.Settings.SiteNames(), name) {
			result.notef("The site %q has traffic but is not in the config, so it is left out. Name levee's own file with --config.", name)
			continue
		}
		chosen, meters := chooseTargets(o, name, site)
		targets = append(targets, chosen...)
		for _, m := range meters {
			series = append(series, &m.Series)
		}
	}
	if err := history.Follow(ctx, traffic, series); err != nil {
		return nil, nil, err
	}
	p := planner{Options: o, result: result, quotas: len(o.Settings.Gate.Quotas)}
	p.plan(targets)
	return result, s, nil
}
