package daemon

import (
	"github.com/levee/levee/internal/actions"
	"github.com/levee/levee/schemas"
)

// spellOutPardon adds a pardon for each subject whose decisions a network's pardon lifted.
// The audit has only hashes, so it cannot tell which subjects lie within a network.
func (d *Daemon) spellOutPardon(outcome actions.Outcome, lifted []*schemas.Decision) actions.Outcome {
	for _, entry := range outcome.Entries {
		pardon := entry.Decision
		if entry.Kind != schemas.AuditPardon || pardon.Rule == actions.RuleUndo || pardon.Subject.Kind != schemas.KindNetwork {
			continue
		}
		done := map[schemas.Subject]bool{pardon.Subject: true}
		for _, decision := range lifted {
			if !done[decision.Subject] {
				done[decision.Subject] = true
				entry.Decision.Subject, entry.Decision.ID = decision.Subject, d.folder.keyedID("pardon", pardon.ID, decision.Subject.String())
				outcome.Entries = append(outcome.Entries, entry)
			}
		}
	}
	return outcome
}
