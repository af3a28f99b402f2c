package pipeline

import (
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/features"
	"github.com/levee/levee/internal/measure"
	"github.com/levee/levee/schemas"
)

// Parts has a bit for each subject that a share is to count an event for: its sender, and then each identity.
type Parts uint8

// ForSender is the part that counts the request itself, once in the whole fleet.
const ForSender Parts = 1

// Stop is a share that an event has to reach.
type Stop struct {
	Share uint8
	Parts Parts
}

// MaxStops is the most that one event has.
const MaxStops = 4

// Router says which of a fleet's shares hold which subjects. It is safe for concurrent use.
type Router struct {
	shares   int
	seed     uint64
	hosts    hostTable
	observer *features.Observer
}

// NewRouter makes the router for a number of shares, which is at most [NumShards].
func NewRouter(settings *config.Config, options Options, shares int) *Router {
	seed := options.seed()
	return &Router{shares: shares, seed: seed, hosts: newHostTable(settings), observer: features.NewObserver(seed)}
}

// Route gives an event's site and sender, and appends its stops, the sender's first.
func (r *Router) Route(e *schemas.Event, stops []Stop) (site int, sender measure.Key, _ []Stop) {
	site = r.hosts.Site(e.Site)
	sender = measure.SenderKey(site, e, r.seed)
	first := len(stops)
	stops = append(stops, Stop{uint8(shareOf(sender, r.shares)), ForSender})
next:
	for i, identity := range identitiesOf(e) {
		if identity.ID == "" {
			continue
		}
		stop := Stop{uint8(r.ShareOf(identity)), ForSender << (1 + i)}
		for k := first; k < len(stops); k++ {
			if stops[k].Share == stop.Share {
				stops[k].Parts |= stop.Parts
				continue next
			}
		}
		stops = append(stops, stop)
	}
	return site, sender, stops
}

// ShareOf gives the share that holds an address, a host name or an identity, on every site.
func (r *Router) ShareOf(subject schemas.Subject) int {
	return shareOf(measure.KeyOf(0, subject, r.seed), r.shares)
}

func shareOf(key measure.Key, shares int) int { return key.Shard(NumShards) % shares }

// AppendQueryDigest appends what stands for a query between workers. Detection reads it as it would the query.
func (r *Router) AppendQueryDigest(b []byte, query string) []byte {
	return r.observer.AppendQueryDigest(b, query)
}
