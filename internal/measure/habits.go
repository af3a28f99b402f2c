package measure

import (
	"maps"
	"math"
)

// Habits is what a site's judge has learned about how its real visitors behave.
type Habits struct {
	// AssetShare is the share of new browsers that load assets. It is 0 where a CDN serves them, and until learned.
	AssetShare float32
	// Referers says that browsers' referers reach the log.
	Referers bool
	// Failing says that the site is failing for its established visitors too.
	Failing bool
	// Surging says that some route has far more strangers than usual.
	Surging bool
	// Awaited says that many visitors who load assets keep reloading, as before a sale opens.
	Awaited bool
	// Moved says that many senders are following links to pages that are gone.
	Moved bool
	// Balking is a form that refuses many senders who then get in or wait their turn, or 0.
	Balking uint64
	// ResumedAt is when an overload last stopped hiding senders' requests. No fleet has it.
	ResumedAt int64
	// Pages holds the routes after which browsers load assets.
	Pages map[uint64]bool
	// Depths holds the routes that have had enough users to show how they are used.
	Depths map[uint64]Depth
}

// ExpectsAssets reports whether a browser that loads no assets stands out at all.
func (h *Habits) ExpectsAssets() bool { return h.AssetShare >= 0.03 }

// Clone gives a copy that stays as it is while the judge goes on learning.
func (h *Habits) Clone() *Habits {
	clone := *h
	clone.Pages, clone.Depths = maps.Clone(h.Pages), maps.Clone(h.Depths)
	return &clone
}

// Digest changes when the habits do, but not with each small drift of AssetShare.
func (h *Habits) Digest() (digest uint64) {
	for i, flag := range [...]bool{h.ExpectsAssets(), h.Referers, h.Surging, h.Awaited, h.Moved, h.Failing} {
		if flag {
			digest |= 1 << i
		}
	}
	digest = Mix(digest, uint64(h.AssetShare*20)) + h.Balking
	for route := range h.Pages {
		digest += Mix(route, 0)
	}
	for route, depth := range h.Depths {
		if depth.Singly {
			route = ^route
		}
		bounds := uint64(math.Float32bits(depth.Uses))<<32 | uint64(math.Float32bits(depth.PerMinute))
		digest += Mix(Mix(route, uint64(depth.Since)^uint64(depth.Bytes)<<32), bounds)
	}
	return digest
}
