package match

import (
	"time"

	"github.com/zeebo/xxh3"

	"github.com/levee/levee/schemas"
)

// generationSize bounds each half of the visitors' memory, which takes about 30 bytes a visitor.
const generationSize = 1 << 19

// Visitors remembers when senders became established. It holds hashes, and forgets the older half when full.
// The zero value is ready to use. Fields are exported for gob.
type Visitors struct {
	Young, Old map[uint64]int64
}

func visitorKey(site string, sender schemas.Subject) uint64 {
	bytes := sender.Prefix.Addr().As16()
	return xxh3.HashSeed(bytes[:], xxh3.HashString(site)+xxh3.HashString(sender.ID))
}

// Add notes that a sender is established, keeping the earlier time if it already was.
func (v *Visitors) Add(site string, sender schemas.Subject, at time.Time) {
	if since, known := v.Since(site, sender); known {
		at = since
	}
	if v.Young == nil || len(v.Young) >= generationSize {
		v.Young, v.Old = map[uint64]int64{}, v.Young
	}
	v.Young[visitorKey(site, sender)] = at.Unix()
}

// Remove takes a sender's standing away.
func (v *Visitors) Remove(site string, sender schemas.Subject) {
	key := visitorKey(site, sender)
	delete(v.Young, key)
	delete(v.Old, key)
}

// Since says when a sender became established.
func (v *Visitors) Since(site string, sender schemas.Subject) (since time.Time, known bool) {
	key := visitorKey(site, sender)
	second, known := v.Young[key]
	if !known {
		second, known = v.Old[key]
	}
	return time.Unix(second, 0), known
}
