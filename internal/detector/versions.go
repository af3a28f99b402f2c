package detector

import (
	"slices"
	"time"

	"github.com/levee/levee/internal/rollout"
)

// maxEarlier is how many forests are kept beside the serving one.
const maxEarlier = 3

// offer numbers a new forest, and has it serve or wait for its trial.
func (j *Judge) offer(fit fitted) {
	j.Versions++
	fit.version, fit.trainedAt = j.Versions, j.TrainedAt
	if j.triesModels && j.model.forest != nil {
		j.candidate = fit
	} else {
		j.serve(fit)
	}
}

func (j *Judge) serve(fit fitted) {
	if j.model.forest != nil {
		j.earlier = append(j.earlier, j.model.fitted)
	}
	j.earlier = slices.DeleteFunc(j.earlier, func(f fitted) bool { return f.version == fit.version })
	j.earlier = slices.Delete(j.earlier, 0, max(0, len(j.earlier)-maxEarlier))
	j.model.fitted = fit
	j.Swaps++
}

// TryModels has each retrained forest wait as the [Judge.Candidate], rather than serve at once.
func (j *Judge) TryModels(on bool) { j.triesModels = on }

// HasCandidate reports whether a forest waits. Until it is settled no other is trained.
func (j *Judge) HasCandidate() bool { return j.candidate.forest != nil }

// Candidate is the model that waits, without habits.
func (j *Judge) Candidate() *Model { return &Model{fitted: j.candidate} }

// Settle has the candidate serve, or drops it.
func (j *Judge) Settle(promote bool) {
	if promote && j.HasCandidate() {
		j.serve(j.candidate)
	}
	j.candidate = fitted{}
}

// Pin has a forest that is kept serve until [Judge.Unpin], and drops any that is on its way.
// With any other version the serving one stays.
func (j *Judge) Pin(version int) {
	kept := j.kept()
	if i := slices.IndexFunc(kept, func(f fitted) bool { return f.version == version }); i >= 0 && version != j.model.version {
		j.serve(kept[i])
	}
	j.Pinned, j.candidate, j.training = true, fitted{}, nil
}

// Unpin lets the forest be retrained.
func (j *Judge) Unpin() { j.Pinned = false }

// kept gives all forests, the newest first.
func (j *Judge) kept() []fitted {
	all := slices.DeleteFunc(append([]fitted{j.candidate, j.model.fitted}, j.earlier...), func(f fitted) bool { return f.forest == nil })
	slices.SortFunc(all, func(a, b fitted) int { return b.version - a.version })
	return all
}

// Models describes the site's forests, but for their trial and drift.
func (j *Judge) Models() rollout.Models {
	models := rollout.Models{Site: j.site, Serving: j.model.version, Pinned: j.Pinned, Versions: []rollout.Model{}}
	for _, fit := range j.kept() {
		state := rollout.Replaced
		switch fit.version {
		case j.model.version:
			state = rollout.InForce
		case j.candidate.version:
			state = rollout.OnTrial
		}
		models.Versions = append(models.Versions, rollout.Model{
			Version: fit.version, State: state, TrainedAt: time.Unix(fit.trainedAt, 0).UTC(), Clients: fit.clients, Threshold: round(fit.threshold, 3),
		})
	}
	return models
}

// Version numbers the site's forests from 1. It is 0 without one.
func (m *Model) Version() int { return m.version }
