package actions

import (
	"time"

	"github.com/levee/levee/schemas"
)

const (
	// longestPass is the longest lifetime that a gate gives a pass, which a decision on one has to outlast.
	longestPass = 24 * time.Hour
	// crowdRate multiplies the rate of a limit that covers many people.
	crowdRate = 8
)

// ease brings a subject that has proved itself down from its challenge to a limit. Its strikes stay.
// A challenge made since it solved, or on only some of its requests, may be about someone else.
func (l *Ladder) ease(f *schemas.Finding) {
	challenges := pick(l.set.On(f.Subject), func(held *schemas.Decision) bool {
		return held.Site == f.Site && held.Action == schemas.Challenge && held.Author == "" && !held.Observed && !held.VoidsPasses &&
			held.Traits == (schemas.Traits{}) && held.InForce(f.Time) && held.Start.Unix() <= f.Since.Unix()
	})
	if len(challenges) == 0 {
		return
	}
	for i := range challenges {
		l.lift(challenges[i].ID)
	}
	d := schemas.Decision{
		Site: f.Site, Subject: f.Subject, Action: schemas.Limit, Start: f.Time, Expires: f.Time.Add(l.settings.Ladder.LimitFor),
		Observed: l.ceiling(f.Site, f.Time) < schemas.Limit, PerMinute: f.PerMinute, Evidence: f.Evidence,
	}
	l.liftSuperseded(&d)
	l.put(&d)
}

// setGateTerms tells the gates what a step means: the rate of a limit, and whether a challenge voids passes.
func setGateTerms(d *schemas.Decision, f *schemas.Finding) {
	d.VoidsPasses = f.VoidsPasses && d.Action == schemas.Challenge
	if d.Action != schemas.Limit {
		return
	}
	d.PerMinute = f.PerMinute
	narrowed := d.Traits.Agent != "" || d.Traits.Identity != ""
	if d.Subject.Kind == schemas.KindNetwork || coversOthers(d) && !narrowed {
		d.PerMinute *= crowdRate
	}
}

// revokes reports whether d voids passes that the challenge in force lets through.
func revokes(d, current *schemas.Decision) bool {
	return d.VoidsPasses && d.Subject.Kind != schemas.KindPass && current != nil && current.Action == schemas.Challenge && d.Start.After(current.Start)
}
