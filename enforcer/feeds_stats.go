package enforcer

import (
	"errors"
	"net/netip"
	"time"

	"github.com/levee/levee/internal/feeds"
	"github.com/levee/levee/schemas"
)

// FeedStats describe one feed.
type FeedStats struct {
	// Source is the file, or the URL's scheme and host.
	Name, Source string
	// InUse says that it has a list that is not stale. Observe is its option.
	InUse, Observe bool
	// Entries counts the last good list's, and Skipped those of it that could not be read, of which FirstSkipped tells.
	Entries, Skipped int
	FirstSkipped     string
	// Confirmed is when the source last vouched for that list, and StaleAt when it stops holding. Both are zero without one.
	Confirmed, StaleAt time.Time
	// Failure is why the latest refresh gave no list. Doubted says that [Gate.RefreshFeed] can accept it all the same.
	Failure  string
	Doubted  bool
	Failures uint64
	// Unsaved is why the copy on disk is out of date.
	Unsaved string
	// These count the requests of listed clients: at the score that blocks, at that of suspects, and at either while only observing.
	Blocked, Suspected, Observed uint64
}

func (g *Gate) feedStats() (all []FeedStats) {
	for _, f := range g.policy.Load().feeds {
		state := f.State()
		s := FeedStats{
			Name: f.options.Name, Source: f.settings.Shown(), InUse: state.Holds(g.options.Now()), Observe: f.options.Observe,
			Failures: state.Failures, Blocked: f.blocked.Load(), Suspected: f.suspected.Load(), Observed: f.observed.Load(),
		}
		if list := state.List; list != nil {
			s.Entries, s.Skipped, s.FirstSkipped, s.Confirmed, s.StaleAt = list.Size.Entries, list.Bad, list.FirstBad, state.Confirmed, state.StaleAt
		}
		if state.Failure != nil {
			s.Failure = state.Failure.Error()
			_, s.Doubted = errors.AsType[*feeds.Doubt](state.Failure)
		}
		if state.Unsaved != nil {
			s.Unsaved = state.Unsaved.Error()
		}
		all = append(all, s)
	}
	return all
}

// Listing is a feed's entry for an address.
type Listing struct {
	Feed  string
	Entry netip.Prefix
	Score int
	// Expires is zero for an entry that lasts as long as its list.
	Expires time.Time
	// Step is what the score calls for, before Enforce caps it. Suspect says that the score is high enough to matter.
	Step             schemas.Action
	Suspect, Observe bool
}

// Listings says which feeds list an address now, whether or not it is exempt.
func (g *Gate) Listings(addr netip.Addr) (listings []Listing) {
	for _, f := range g.policy.Load().feeds {
		if entry, listed := f.Lookup(addr, g.options.Now()); listed {
			l := Listing{Feed: f.options.Name, Entry: entry.Prefix, Score: entry.Score, Expires: entry.Expires, Observe: f.options.Observe}
			if rule := f.ruleFor(entry.Score); rule != nil {
				l.Step, l.Suspect = rule.Action, true
			}
			listings = append(listings, l)
		}
	}
	return listings
}
