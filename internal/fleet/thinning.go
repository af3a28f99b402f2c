package fleet

import (
	"github.com/zeebo/xxh3"

	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

const (
	// fullPerSecond is how many of one sender's events of one second a collector sends as they are. That is past
	// every threshold. Of the rest, one stands for thinnedBy, so that a flood does not make one partition hot.
	fullPerSecond, thinnedBy = 1000, 64
	// maxWeight bounds the work that a share does for one event. It leaves room for a release that thins more.
	maxWeight = 16 * thinnedBy
	// busyEvents is how many keep a sender's slot from being taken within the second.
	busyEvents = 16
)

// thinning counts the events of the busiest senders. The zero value is ready to use.
type thinning [4096]struct {
	sender       measure.Key
	second       int64
	events, owed int
}

// weigh gives the number of requests that an event is to stand for, or 0 if it is left out.
func (t *thinning) weigh(sender measure.Key, second int64) int {
	const golden = 0x9e3779b97f4a7c15
	slot := &t[(sender.ID^sender.ID>>32^sender.Scope<<40)*golden>>52]
	current := max(second-slot.second, slot.second-second) <= 1
	switch {
	case slot.sender != sender && current && slot.events >= busyEvents:
		return 1
	case slot.sender != sender:
		slot.sender, slot.second, slot.events, slot.owed = sender, second, 0, 0
	case second > slot.second || !current:
		slot.second, slot.events = second, 0
	}
	slot.owed++
	slot.events++
	if slot.events > fullPerSecond && slot.owed < thinnedBy {
		return 0
	}
	weight := slot.owed
	slot.owed = 0
	return weight
}

// voiceOf tells apart the signed-in people at one address, and a gate's notes from the log's lines,
// so that a flood thins nobody else's evidence.
func voiceOf(sender measure.Key, e *schemas.Event) measure.Key {
	if e.Authenticated || e.Pass != "" {
		sender.ID ^= xxh3.HashStringSeed(e.User, xxh3.HashStringSeed(e.Device, xxh3.HashString(e.Pass)))
	}
	if e.Note {
		sender.ID = ^sender.ID
	}
	return sender
}
