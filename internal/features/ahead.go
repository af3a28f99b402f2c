package features

import (
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/internal/prefetch"
)

// Expect starts to load the entries of a sender and its network in the indexes, some events before the sender is counted.
// It changes nothing.
func (sh *Shard) Expect(sender measure.Key) {
	sh.senders.index.expect(sender)
	sh.networks.index.expect(sender.Network())
}

func (x *index) expect(key measure.Key) {
	_, at := x.home(key)
	prefetch.Whole(&x.entries[at])
}

// ExpectSoon follows [Shard.Expect], and starts to load the windows that the sender has or will get.
func (sh *Shard) ExpectSoon(sender measure.Key) {
	t := &sh.senders
	x, slot := &t.index, t.Size
	// To compare the keys would be to wait for the very memory.
	for hash, at := x.home(sender); x.entries[at].hash != 0; at = x.next(at) {
		if x.entries[at].hash == hash {
			slot = int(x.entries[at].slot)
			break
		}
	}
	if slot < len(t.Chunks)*chunkStates {
		prefetch.Whole(t.at(slot))
	}
}

// expectSettling does both for the senders that wait to be profiled. On a busy site they have long left the cache.
func (sh *Shard) expectSettling(waiting []settling) {
	const soon, later = 1, 4
	if len(waiting) > later {
		sh.senders.index.expect(waiting[later].Key)
		sh.ExpectSoon(waiting[soon].Key)
	}
}
