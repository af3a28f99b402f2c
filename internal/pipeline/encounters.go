package pipeline

import (
	"net/http"
	"strings"
	"time"

	"github.com/levee/levee/internal/features"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/internal/reference"
	"github.com/levee/levee/schemas"
)

// maxEncounters bounds each half of their memory, which takes about 100 bytes a sender.
const maxEncounters = 1 << 16

// Encounter is the latest time that a sender met a quota, or a decision that does not name its address.
type Encounter struct {
	// Decision is the id, or empty for a quota.
	Decision string    `json:"decision,omitempty"`
	Time     time.Time `json:"time"`
	// feedStep is the ban or the challenge that a feed last brought on the sender, in the second feedStepAt.
	feedStep   schemas.Action
	feedStepAt int64
}

// encounters forget their older half when full, and everything at a restart. They serve to explain,
// and to tell a feed's refusals in a gateway's log, for which each further refusal renews them.
type encounters struct{ young, old map[measure.Key]Encounter }

func (m *encounters) note(o *features.Observation, met *schemas.Decision) {
	e, id := o.Event, o.Event.Decision
	if e.Gate == "" && met != nil {
		id = met.ID
	}
	if id == "" && e.Gate != schemas.GateOverQuota && e.Gate != schemas.GateCrowded || met != nil && met.ID == id && isSender(met.Subject) {
		return
	}
	latest, known := m.young[o.Sender]
	if !known && (m.young == nil || len(m.young) >= maxEncounters) {
		m.young, m.old = map[measure.Key]Encounter{}, m.young
	}
	if latest.Decision != id {
		latest.Decision = strings.Clone(id)
	}
	latest.Time = e.Time.UTC()
	if e.Gate == schemas.GateListed {
		latest.feedStep, latest.feedStepAt = schemas.Ban, e.Time.Unix()
	} else if e.Gate == schemas.GateChallenged && strings.HasPrefix(id, reference.FeedPrefix) {
		latest.feedStep, latest.feedStepAt = schemas.Challenge, e.Time.Unix()
	}
	m.young[o.Sender] = latest
}

// feedsStep gives the step behind a 403 in a gateway's log, if a hook has lately noted that a feed refused its sender.
// No decision accounts for it, so it would pass for a miss or a wrong password, and turn the feed's word into a ban.
func (m *encounters) feedsStep(o *features.Observation) schemas.Action {
	const within = 2 * time.Minute
	if e := o.Event; e.Gate != "" || e.Status != http.StatusForbidden {
		return schemas.Allow
	}
	latest, known := m.young[o.Sender]
	if !known {
		latest = m.old[o.Sender]
	}
	if o.Event.Time.Sub(time.Unix(latest.feedStepAt, 0)).Abs() >= within {
		return schemas.Allow
	}
	return latest.feedStep
}

func (m *encounters) of(sender measure.Key) *Encounter {
	for _, half := range [...]map[measure.Key]Encounter{m.young, m.old} {
		if latest, known := half[sender]; known {
			return &latest
		}
	}
	return nil
}
