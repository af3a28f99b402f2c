package rollout

import (
	"slices"
	"time"

	"github.com/levee/levee/internal/config"
)

// Status is what the court says of its policy and models. A fleet's workers exchange it by its fields' names.
type Status struct {
	// Stamp is the book's.
	Stamp int64 `json:"-" cbor:"stamp"`
	// Current has the number 0 until there is a version.
	Current Version `json:"current"`
	// Trial is the policy's running one, or else its latest.
	Trial  *Trial   `json:"trial,omitempty"`
	Models []Models `json:"models"`
	// Policies and Forests count the trials that have ended.
	Policies Outcomes `json:"policy_trials"`
	Forests  Outcomes `json:"model_trials"`
}

// Trying reports whether a policy is on trial.
func (s *Status) Trying() bool { return s.Trial != nil && s.Trial.Outcome == "" }

// Outcomes counts trials by their end.
type Outcomes struct {
	Promoted   uint64 `json:"promoted"`
	RolledBack uint64 `json:"rolled_back"`
}

// Models describes one site's.
type Models struct {
	Site string `json:"site"`
	// Serving is the version that judges, or 0 while the site has none. A pinned one is not retrained.
	Serving int  `json:"serving"`
	Pinned  bool `json:"pinned,omitempty"`
	// Versions are those that are kept, the newest first.
	Versions []Model `json:"versions"`
	// Trial is the running one, or else the latest.
	Trial *Trial `json:"trial,omitempty"`
	// Drift is absent while there are too few clients to tell.
	Drift *Drift `json:"drift,omitempty"`
}

// Model describes one trained forest.
type Model struct {
	Version int `json:"version"`
	// State is in_force, on_trial or replaced.
	State     State     `json:"state"`
	TrainedAt time.Time `json:"trained_at"`
	Clients   int       `json:"clients"`
	// Threshold is the score from which a client is anomalous.
	Threshold float64 `json:"threshold"`
}

// Drift says how far a site's latest ordinary clients are from those that its model was trained on, by the
// population stability index: below 0.1 is little, and above 0.25 much.
type Drift struct {
	Clients int `json:"clients"`
	// Score is the index of the anomaly score.
	Score float64 `json:"score"`
	// Features are the most drifted first.
	Features []FeatureDrift `json:"features"`
}

// FeatureDrift is the index of one feature.
type FeatureDrift struct {
	Feature string  `json:"feature"`
	Index   float64 `json:"index"`
}

// Verb says what an order does.
type Verb string

// The orders on policies and models. Start and Reload bring a config file's edits.
const (
	Start    Verb = "start"
	Reload   Verb = "reload"
	Apply    Verb = "apply"
	Try      Verb = "try"
	Promote  Verb = "promote"
	Rollback Verb = "rollback"
	Pin      Verb = "pin"
	Unpin    Verb = "unpin"
)

// Known is false for a later release's.
func (v Verb) Known() bool {
	return slices.Contains([]Verb{Start, Reload, Apply, Try, Promote, Rollback, Pin, Unpin}, v)
}

// Order is an instruction to the court. A fleet's workers exchange it by its fields' names.
type Order struct {
	Verb           Verb
	Author, Reason string
	// Site is set in an order on a model.
	Site string
	// Version is that of a rollback or a pin, or 0. ToFile rolls back to the config file's policy.
	Version int
	ToFile  bool
	// Name and Text are the file to apply or try. With DryRun nothing changes.
	Name, Text string
	DryRun     bool
	Share      float64
	For        time.Duration
	// File is a config file's policy, and Before what the same file held earlier, if that is known.
	File, Before *config.Policy
	// Binding says that the file's enforce is a flag's, given at this start, which no earlier order goes beyond.
	Binding bool
	// Kept is the sender's latest bulletin, for a court that has lost its book.
	Kept *Bulletin
	// Recorded says that the sender enters the version in the audit itself.
	Recorded bool
}

// Receipt says what an order did.
type Receipt struct {
	// Version is the policy's or the model's that is now in force, or for a try the candidate's.
	Version int `json:"version"`
	// Summary is a sentence without addresses or names.
	Summary string                `json:"summary"`
	Changes []config.PolicyChange `json:"changes,omitempty"`
	// Changed is false for a dry run, and where all was as ordered already.
	Changed bool     `json:"changed"`
	Notes   []string `json:"notes,omitempty"`
}
