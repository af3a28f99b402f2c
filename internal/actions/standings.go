package actions

import (
	"maps"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/instant"
	"github.com/levee/levee/schemas"
)

const (
	// maxStrikes bounds how long it takes a subject to be forgiven.
	maxStrikes = 8
	sweepEvery = 6 * time.Hour
	// observedSuffix files apart the strikes and bans given while observing, so that they never bear on a real decision.
	// No site's name can hold it.
	observedSuffix = " (observed)"
)

type standingKey struct {
	site    string
	subject schemas.Subject
}

// standings remember strikes and pardons.
type standings struct {
	bySubject map[standingKey]store.Standing
	sweptAt   time.Time
}

func keyOf(d *schemas.Decision) standingKey {
	if d.Observed {
		return standingKey{d.Site + observedSuffix, d.Subject}
	}
	return standingKey{d.Site, d.Subject}
}

// strikes gives those that still count at the start of d. One is forgotten for each clean stretch.
func (s *standings) strikes(d *schemas.Decision, forgetAfter time.Duration) int {
	standing := s.bySubject[keyOf(d)]
	if standing.Strikes == 0 {
		return 0
	}
	forgotten := max(d.Start.Sub(standing.CleanSince), 0) / forgetAfter
	return max(min(standing.Strikes, maxStrikes-1)-int(forgotten), 0)
}

// struck notes the strike that d carries. With memory full, a new subject's strike goes unrecorded.
func (s *standings) struck(d *schemas.Decision, settings *config.Config) (standing store.Standing, kept bool) {
	key := keyOf(d)
	standing, known := s.bySubject[key]
	if !known && len(s.bySubject) >= settings.Limits.MaxDecisions {
		return standing, false
	}
	if d.Strike > s.strikes(d, settings.Ladder.ForgetAfter) {
		copy(standing.StruckAt[1:], standing.StruckAt[:])
		standing.StruckAt[0] = uint32(d.Start.Unix())
	}
	standing.Site, standing.Subject, standing.Strikes, standing.CleanSince = key.site, key.subject, d.Strike, d.Expires
	standing.ForgetAt = d.Expires
	for range d.Strike {
		standing.ForgetAt = standing.ForgetAt.Add(settings.Ladder.ForgetAfter)
	}
	s.bySubject[key] = standing
	return standing, true
}

// dropLatest takes strikes off a list of their times, which has the latest first.
func dropLatest(struckAt []uint32, strikes int) {
	kept := copy(struckAt, struckAt[strikes:])
	clear(struckAt[kept:])
}

// pardonedSince reports whether a pardon or an undo came at or after the given time, and so covers evidence from then.
func (s *standings) pardonedSince(site string, subject schemas.Subject, at time.Time) bool {
	for _, site := range [...]string{site, schemas.AllSites} {
		standing := s.bySubject[standingKey{site, subject}]
		if cleared := instant.Later(standing.PardonedAt, standing.AmendedAt); !cleared.IsZero() && !at.After(cleared) {
			return true
		}
	}
	return false
}

func (s *standings) sweep(now time.Time) {
	if second := now.Unix(); max(second-s.sweptAt.Unix(), s.sweptAt.Unix()-second) >= int64(sweepEvery/time.Second) {
		s.sweptAt = now
		maps.DeleteFunc(s.bySubject, func(_ standingKey, standing store.Standing) bool { return !standing.ForgetAt.After(now) })
	}
}
