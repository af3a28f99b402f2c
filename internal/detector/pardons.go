package detector

import (
	"slices"

	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// pardonSeconds is how long the traffic of a pardoned campaign makes no new one.
const pardonSeconds = 6 * 3600

// pardoned is a kind of traffic that a person has said is no campaign. Fields are exported for gob.
type pardoned struct {
	Harm  measure.Harm
	Key   uint64
	Until int64
}

// isPardoned reports whether a profile would only bring back a campaign that was pardoned.
func (j *Judge) isPardoned(p *measure.Profile) bool {
	return slices.ContainsFunc(j.Pardoned, func(pardon pardoned) bool {
		return pardon.Harm == p.Harm && p.Last < pardon.Until && slices.Contains(p.Act.Routes[:], pardon.Key)
	})
}

// ForgetCampaign ends a campaign and clears its evidence. Its traffic may well go on, so for some hours
// the same harm on the same route makes no campaign.
func (j *Judge) ForgetCampaign(id string, second int64) {
	j.endCampaign(id, second, second+pardonSeconds)
}

// EndCampaign ends a campaign and clears its evidence up to a second. It gives the members that it still knew.
// Traffic that goes on can make a new campaign.
func (j *Judge) EndCampaign(id string, second int64) (members []schemas.Subject) {
	for harm := range j.Pools {
		for i := range j.Pools[harm].Members {
			if m := &j.Pools[harm].Members[i]; !m.Removed && m.Campaign == id {
				members = append(members, m.Subject)
			}
		}
	}
	j.endCampaign(id, second, second+1)
	return members
}

func (j *Judge) endCampaign(id string, second, spareUntil int64) {
	j.Pardoned = slices.DeleteFunc(j.Pardoned, func(pardon pardoned) bool { return pardon.Until <= second })
	for _, c := range j.Campaigns {
		if c.ID == id {
			j.Pardoned = append(j.Pardoned, pardoned{c.Harm, c.Key, spareUntil})
			j.Pools[c.Harm].removeIf(func(m *member) bool { return j.isPardoned(&m.Profile) })
		}
	}
	j.Campaigns = slices.DeleteFunc(j.Campaigns, func(c *campaign) bool { return c.ID == id })
	for harm := range j.Pools {
		j.Pools[harm].removeIf(func(m *member) bool { return m.Campaign == id })
	}
}

// Forget clears what the judge holds against the senders that a test accepts.
func (j *Judge) Forget(pardoned func(schemas.Subject) bool) {
	for harm := range j.Pools {
		j.Pools[harm].removeIf(func(m *member) bool { return pardoned(m.Subject) })
	}
}
