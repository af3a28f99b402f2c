package pipeline

import (
	"net/http"
	"strings"
	"time"

	"github.com/levee/levee/features"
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
	// listed is when a feed last got the sender a 403.
	listed time.Time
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
	if e.Gate == schemas.GateListed || e.Gate == schemas.GateChallenged && strings.HasPrefix(id, reference.FeedPrefix) {
		latest.listed = latest.Time
	}
	m.young[o.Sender] = latest
}

// isFeedsRefusal reports whether a 403 in a gateway's log goes with a hook's note that a feed refused its sender.
// No decision accounts for it, so it would pass for a miss or a wrong password, and turn the feed's word into a ban.
func (m *encounters) isFeedsRefusal(o *features.Observation) bool {
	const within = 2 * time.Minute
	if e := o.Event; e.Gate != "" || e.Status != http.StatusForbidden {
		return false
	}
	latest, known := m.young[o.Sender]
	if !known {
		latest = m.old[o.Sender]
	}
	return o.Event.Time.Sub(latest.listed).Abs() < within
}

func (m *encounters) of(sender measure.Key) *Encounter {
	for _, half := range [...]map[measure.Key]Encounter{m.young, m.old} {
		if latest, known := half[sender]; known {
			return &latest
		}
	}
	return nil
}
