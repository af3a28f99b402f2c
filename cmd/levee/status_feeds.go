package main

import (
	"fmt"
	"time"

	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/schemas"
)

func showFeeds(field statusField, feeds []admin.Feed, now time.Time) {
	for i := range feeds {
		field("Feed", "%s", feedLabel(&feeds[i], now))
	}
}

func feedLabel(f *admin.Feed, now time.Time) string {
	text := fmt.Sprintf("%s from %s: ", f.Name, f.Source)
	if f.Confirmed.IsZero() {
		return text + "no list yet"
	}
	text += fmt.Sprintf("%s entries, confirmed %s ago", comma(uint64(f.Entries)), admin.Roughly(max(now.Sub(f.Confirmed), 0)))
	if !f.InUse {
		text += " and stale"
	}
	if f.Skipped > 0 {
		text += fmt.Sprintf(", %d unread (%s)", f.Skipped, f.FirstSkipped)
	}
	if f.Observe {
		return text + fmt.Sprintf("; only observed: it would have acted on %s requests", comma(f.Observed))
	}
	return text + fmt.Sprintf("; requests: %s blocked, %s suspected, %s only observed", comma(f.Blocked), comma(f.Suspected), comma(f.Observed))
}

// listings tells what the feeds say of an address.
func (s *screen) listings(x *admin.Explanation) {
	stopped := x.Refusal != nil && x.Refusal.Listed
	spared := x.Exempt != ""
	for i := range x.Decisions {
		spared = spared || x.Decisions[i].Action == schemas.Allow
	}
	for _, e := range x.Feeds {
		until, effect := "", "calls for a "+e.Step.String()
		if !e.Expires.IsZero() {
			until = " " + endLabel(e.Expires, x.Time)
		}
		switch {
		case !e.Suspect:
			effect = "is too low to matter"
		case spared:
			effect = "has no effect while the address is let in"
		case e.Step == schemas.Ban:
			effect = "blocks"
		case e.Step == schemas.Allow:
			effect = "marks its requests as high-risk"
		}
		if e.Observe {
			effect += "; the feed is only observed"
		}
		stopped = stopped || e.Step > schemas.Allow && !e.Observe
		s.line("", "The feed %s lists %s%s with the score %d, which %s.", e.Feed, e.Entry, until, e.Score, effect)
	}
	if stopped && !spared {
		s.line("", "To let it in for a day: levee unban %s", x.Subject)
	}
}
