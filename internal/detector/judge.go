package detector

import (
	"slices"

	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

const (
	// incidentSeconds is how long learning stays paused after a fast campaign was last seen.
	incidentSeconds = 120
	// maxPauseSeconds ends the pause of an incident that has become the site's daily life.
	maxPauseSeconds = 6 * 3600
)

// Judge sees one site as a whole. It trains the site's model, keeps its routes' baselines and finds campaigns.
// It is not safe for concurrent use.
type Judge struct {
	site     string
	seed     uint64
	settings config.Detector
	model    Model
	// training is the forest being fitted, if any.
	training *training
	// candidate waits for the end of its trial, and earlier have served, the latest last.
	candidate   fitted
	earlier     []fitted
	triesModels bool
	drift       driftMemo
	sorter      sorter
	texts       textCache
	judgeState
}

// judgeState is what a judge saves, besides its model. Fields are exported for gob.
type judgeState struct {
	Routes    routeTable
	Forms     map[uint64]*form
	Training  trainingSet
	Pools     [measure.NumHarms]pool
	Campaigns []*campaign
	Pardoned  []pardoned

	// TrainedAt is when the latest training began, and SinceTraining counts the tallies that have come since.
	TrainedAt     int64
	SinceTraining int
	// Swaps counts the trainings that have taken over.
	Swaps int
	// Versions counts the forests so far, and Pinned keeps the serving one.
	Versions int
	Pinned   bool
	// IncidentSince and IncidentSeen are the first and latest second of the current incident.
	IncidentSince, IncidentSeen int64
	// Newcomers, Visitors and Referred are what the site's habits are learned from.
	Newcomers, Visitors, Referred float32
	HabitsAt                      int64
	Strangers                     strangerSample
	// FailedAt is the latest second in which the site was failing, and BalkedAt in which a form was seen to balk.
	FailedAt, BalkedAt int64
}

// NewJudge makes the judge of a site. The seed drives its forests.
func NewJudge(site string, settings config.Detectors, seed uint64) *Judge {
	j := &Judge{site: site, seed: seed, settings: settings.Campaign}
	j.reindex()
	return j
}

func (j *Judge) reindex() {
	if j.Routes.Routes == nil {
		j.Routes.Routes = map[uint64]*route{}
	}
	if j.Forms == nil {
		j.Forms = map[uint64]*form{}
	}
	if j.model.Habits.Pages == nil {
		j.model.Habits.Pages = map[uint64]bool{}
	}
	if j.model.Habits.Depths == nil {
		j.model.Habits.Depths = map[uint64]measure.Depth{}
	}
	j.Training.reindex()
	for harm := range j.Pools {
		j.Pools[harm].reindex()
	}
}

// Configure takes new settings and keeps what was learned.
func (j *Judge) Configure(settings config.Detectors) { j.settings = settings.Campaign }

// Model gives the site's model, which changes in place at the end of a tick.
func (j *Judge) Model() *Model { return &j.model }

// Review turns a screen's lead into a finding, and keeps its subject out of what the site learns.
func (j *Judge) Review(lead *Lead) *schemas.Finding {
	lead.Site = j.site
	for _, name := range []string{j.Routes.publicName(lead.Routes[:measure.WholeSite]...), j.Routes.publicName(lead.MainRoute)} {
		if name != "" && !slices.Contains(lead.Finding.Routes, name) {
			lead.Finding.Routes = append(lead.Finding.Routes, name)
		}
	}
	j.Training.withdraw(lead.Key)
	return &lead.Finding
}

// RouteName gives the public name of a request's route or else of its section, or "" if few networks ask for either.
func (j *Judge) RouteName(routes measure.RouteKeys) string {
	return j.Routes.publicName(routes[:measure.WholeSite]...)
}

// Learn takes a shard's examples for training.
func (j *Judge) Learn(example *Example) {
	if !j.inIncident(example.Second) {
		j.Training.offer(example)
	}
}

// Absorb takes one shard's summary of a tick.
func (j *Judge) Absorb(summary *measure.Summary, tick int64) {
	frozen := j.inIncident(tick)
	j.SinceTraining += len(summary.Tallies)
	for i := range summary.Tallies {
		tally := &summary.Tallies[i]
		j.Routes.add(tally, frozen, &j.model.Habits)
		if !frozen {
			j.learnHabits(tally)
			j.Strangers.note(tally)
		}
	}
	for i := range summary.Visitors {
		key := summary.Visitors[i].Key
		j.Pools[measure.Loading].acquit(key)
		j.Pools[measure.Stalling].acquit(key)
		j.Pools[measure.Guessing].clear(key)
		j.Pools[measure.Probing].clear(key)
	}
	if j.noteMoves(summary.Moves); j.settings.Mode == config.Off {
		return
	}
	for i := range summary.Profiles {
		profile := &summary.Profiles[i]
		switch {
		case !profile.InRange():
		case profile.Amends:
			j.Pools[profile.Harm].clear(profile.Key)
		case profile.Harm == measure.Fruitless:
			j.admitJourney(profile, tick)
		case (profile.Harm != measure.Overusing || j.overuses(profile)) && !j.isPardoned(profile):
			j.Pools[profile.Harm].admit(profile, tick, j.deservesLook(profile, tick), &j.texts)
		}
	}
}

// EndTick closes a second: it updates the model and appends the findings on campaigns.
// An error means that training failed, and the previous forest goes on serving.
func (j *Judge) EndTick(tick int64, convictions []Conviction) ([]Conviction, error) {
	j.updateHabits(tick)
	convictions = j.findCampaigns(tick, convictions)
	return convictions, j.train(tick)
}

func (j *Judge) inIncident(tick int64) bool {
	return j.IncidentSeen != 0 && tick >= j.IncidentSeen && tick-j.IncidentSeen < incidentSeconds && tick-j.IncidentSince < maxPauseSeconds
}

func (j *Judge) noteIncident(tick int64) {
	if tick < j.IncidentSeen || tick-j.IncidentSeen >= incidentSeconds {
		j.IncidentSince = tick
	}
	j.IncidentSeen = tick
}

// ForgetSubjects drops all that is filed by subject, for when subjects' keys change their meaning. The model stays.
func (j *Judge) ForgetSubjects() {
	j.Training, j.Pools = trainingSet{}, [measure.NumHarms]pool{}
	j.reindex()
}

// within reports whether a second, which is 0 for never, lies a little before a tick.
func within(tick, second, seconds int64) bool {
	return second != 0 && tick >= second && tick-second < seconds
}
