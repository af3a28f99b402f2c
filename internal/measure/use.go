package measure

// Use is how one agent or identity of a subject keeps using one route. It counts at most one request a second,
// so the burst that a page sets off is little use.
type Use struct {
	// Key hashes the route and the voice.
	Key uint32
	// Target hashes the latest request's path and query.
	Target uint32
	// Began and Second are the times of the first and the latest use, and Gap the seconds before the latest.
	Began, Second int64
	Gap           uint16
	// Class is the number of [Depths] that Count has gone beyond.
	Class uint8
	// Count, Failed, Same and Timed fade over 15 minutes. The last three count the uses that were refused,
	// that had the target of the one before, and that kept the gap of the one before.
	Count, Failed, Same, Timed float32
	PerMinute                  float32
}

// Depths are the numbers of uses by which a route's users are classed.
var Depths = [...]float32{0, 2, 4, 8, 16}

// Depth is what a site's clients have shown about how much they use a route.
type Depth struct {
	// Uses is a number that nineteen in twenty stay within.
	Uses float32
	// Since is when this became known. Whoever was already at it then is part of the site's normal.
	Since int64
}

// Exceeds reports whether a use is a number of times what is usual, and began after that was known.
func (u *Use) Exceeds(usual Depth, times float32) bool {
	return usual.Uses > 0 && u.Began > usual.Since && u.Count+0.5 >= times*usual.Uses
}

// MainUseShare is the least share of a sender's busy seconds that a route must take to be what it came for.
const MainUseShare = 0.3
