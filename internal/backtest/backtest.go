// Package backtest shows what a candidate config would have changed about past traffic.
package backtest

import (
	"errors"
	"fmt"
	"slices"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/history"
	"github.com/levee/levee/internal/labelset"
	"github.com/levee/levee/internal/replay"
	"github.com/levee/levee/schemas"
)

// ErrNoTraffic is the error for a window without a request, which would otherwise pass any check.
var ErrNoTraffic = errors.New("there is no traffic to test on")

// Options say what to compare.
type Options struct {
	Current, Candidate config.Config
	Window             history.Window
	Labels             *labelset.Set
}

// Step is what a request met. A greater one is harder.
type Step uint8

// The steps. A quota's refusal is harder than a limit, which most requests pass.
const (
	Allowed Step = iota
	Limited
	Refused
	Challenged
	Banned
)

func stepOf(action schemas.Action) Step {
	return [...]Step{Allowed, Limited, Challenged, Banned}[action]
}

var stepNames = [...]string{"allow", "limit", "refuse", "challenge", "ban"}

func (s Step) String() string { return stepNames[s] }

// UnmarshalText reads a step's name.
func (s *Step) UnmarshalText(text []byte) error {
	index := slices.Index(stepNames[:], string(text))
	if index < 0 {
		return fmt.Errorf("%.40q is not a step", text)
	}
	*s = Step(index)
	return nil
}

// MarshalText gives the step's name.
func (s Step) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Change is how a client fares under the candidate.
type Change string

// The changes.
const (
	NewlyHit  Change = "newly hit"
	HitHarder Change = "hit harder"
	Spared    Change = "spared"
	Eased     Change = "eased"
)

// Changes lists them in the order of a report.
var Changes = [...]Change{NewlyHit, HitHarder, Spared, Eased}

// Worse reports whether the client has it harder.
func (c Change) Worse() bool { return c == NewlyHit || c == HitHarder }

// Cause is a rule or a quota, with its reason.
type Cause struct {
	Site string `json:"site"`
	// Rule is a detector's rule, or "quota:" and a name.
	Rule   string `json:"rule"`
	Reason string `json:"reason"`
}

// Client is one that fares differently.
type Client struct {
	Client string         `json:"client"`
	Label  labelset.Label `json:"label,omitempty"`
	Change Change         `json:"change"`
	// Current and Candidate are the hardest steps that it meets.
	Current   Step `json:"current"`
	Candidate Step `json:"candidate"`
	// Requests are those that fare differently in the direction of the change.
	Requests int64 `json:"requests"`
	// Cause is the candidate's for a client that has it harder, and else the current config's.
	Cause
}

func changeOf(current, candidate Step, harder, milder int64) Change {
	switch {
	case current == Allowed:
		return NewlyHit
	case candidate == Allowed:
		return Spared
	case candidate > current || candidate == current && harder >= milder:
		return HitHarder
	}
	return Eased
}

// concern is 2 where the label speaks against the change, 1 without a label, and 0 where it speaks for it.
func (c *Client) concern() int {
	switch {
	case c.Label == labelset.None:
		return 1
	case (c.Label == labelset.Honest) == c.Change.Worse():
		return 2
	}
	return 0
}

// enforced gives the settings to compare. Two configs that only observe would show no difference, so unless they
// differ in how far they enforce, both count as enforcing every step.
func (o *Options) enforced(r *Result) [2]config.Config {
	both := [2]config.Config{o.Current, o.Candidate}
	sites := slices.Concat(both[0].SiteNames(), both[1].SiteNames())
	if slices.ContainsFunc(sites, func(site string) bool { return both[0].Ceiling(site) != both[1].Ceiling(site) }) {
		r.Notes = append(r.Notes, "The configs differ in enforce, so each takes steps only as far as it says.")
		return both
	}
	if slices.ContainsFunc(sites, func(site string) bool { return both[0].Ceiling(site) != schemas.Ban }) {
		r.Notes = append(r.Notes, "Both configs count as if every step up to a ban were enforced.")
	}
	return [2]config.Config{replay.Enforcing(both[0]), replay.Enforcing(both[1])}
}
