// Package follower keeps a gate, or any other memory of decisions, up to date with a levee that writes to Redis.
//
// It is apart from enforcer because it reads levee's own store. It links no Kafka, SQLite or ClickHouse client.
package follower

import (
	"context"
	"time"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/internal/actions/store/redisstore"
	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/schemas"
)

// Sink holds decisions. It is called from one goroutine, and may keep the decisions but not change them.
// They include observed ones and allows, and nothing is said when they expire.
//
// An [enforcer.Gate], or a type that embeds one, is also given pauses and levee's established visitors.
// Any other sink is reset to no decisions for as long as a pause lasts.
type Sink interface {
	// Reset replaces all decisions.
	Reset(decisions []*schemas.Decision)
	// Put adds a decision, or replaces the one with its id.
	Put(decision *schemas.Decision)
	// Lift drops the decision with this id.
	Lift(id string)
}

// Options make a [Follower]. Only the URL of Redis is required.
type Options struct {
	Redis enforcer.Redis
	// Name, if set, lists the service in "levee status", and an order then says whether it has arrived there.
	// Each process needs its own, the same after a restart. It is cut to 256 bytes. Without one nothing is written to Redis.
	Name string
}

// Status says how far a sink can be trusted.
type Status struct {
	// InSync says that the sink has what Redis has, as of the last two seconds.
	InSync bool
	// Stale is the time since the sink was last known to have every change, or since the follower was made.
	Stale time.Duration
	// Carried counts the decisions that Redis has lost and the sink still has.
	Carried int
	// Err is the latest failure, until Redis is read again.
	Err error
}

// Follower brings decisions to a [Sink].
type Follower struct{ reader *redisstore.Follower }

// New checks the options, and does not connect yet.
func New(sink Sink, o Options) (*Follower, error) {
	r := &o.Redis
	reader, err := redisstore.NewFollower(redisstore.Options{
		URL: r.URL, Password: r.Password, SentinelPassword: r.SentinelPassword, TLS: r.TLS, Prefix: r.Prefix,
	}, forStore(sink))
	if err != nil {
		return nil, err
	}
	if o.Name != "" {
		reader.Announce(o.Name, "a Go service")
	}
	return &Follower{reader}, nil
}

// forStore keeps the store from finding further methods on any sink but a gate, since what they take is not public.
func forStore(sink Sink) redisstore.Sink {
	if gate, isGate := sink.(backstage.Owner[enforcer.Policy]); isGate {
		return struct {
			Sink
			backstage.Controls[enforcer.Policy]
		}{sink, backstage.Of(gate)}
	}
	return struct{ Sink }{sink}
}

// Run follows until ctx ends, and then closes its connections. Call it once.
// Whatever goes wrong, the sink keeps what it has and Run tries again.
func (f *Follower) Run(ctx context.Context) { f.reader.Run(ctx) }

// Status never waits, and is safe to call from any goroutine.
func (f *Follower) Status() Status {
	s := f.reader.Status()
	return Status{InSync: s.InSync, Stale: s.Stale, Carried: s.Carried, Err: s.Err}
}
