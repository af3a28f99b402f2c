package redisstore

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/actions/store/internal/storetest"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/schemas"
)

func TestTopologies(t *testing.T) {
	onEachTopology(t, func(t *testing.T, fresh func(*testing.T) *world) {
		storetest.Run(t, func(t *testing.T) storetest.Opener {
			w := fresh(t)
			return func() (store.Store, error) { return Open(t.Context(), w.options) }
		})
		for name, test := range map[string]func(*world){
			"an old change undoes no pardon":     redelivery,
			"writers agree in any order":         anyOrder,
			"a large change outlives its writer": orphanedDraft,
			"a newer format is refused":          newerFormat,
			"which decisions have a key":         whichSuspects,
			"overlapping decisions":              overlappingSuspects,
			"keys are put right":                 reviewedSuspects,
			"a pause empties keys and sinks":     pausing,
			"a follower":                         following,
		} {
			t.Run(name, func(t *testing.T) { test(fresh(t)) })
		}
	})
}

func redelivery(w *world) {
	first := w.open()
	w.apply(first, strike(ban(1), ban(2)))
	// This writer never learns of the pardon, so only the script can refuse.
	stale, err := encode(w.client.codec, new(strike(ban(1), ban(2))))
	must(w, err)
	w.apply(first, pardon(ban(1)))
	before, err := w.client.head(w.Context())
	must(w, err)
	for range 2 {
		_, err := first.write(w.Context(), nil, stale.batches()[0])
		must(w, err)
		w.apply(first, strike(ban(1), ban(2)))
		w.apply(w.open(), strike(ban(1), ban(2)))
	}
	after, err := w.client.head(w.Context())
	must(w, errors.Join(err, w.holds(ban(2)), unless(after.position == before.position, "repeats reached the stream")))
	eventually(w, func() error { return w.hasSuspects(banned(ban(2))) })
	state, err := w.stored()
	must(w, errors.Join(err, unless(state.Standings[0] == pardon(ban(1)).Standings[0], "the pardon became %+v", state.Standings[0])))

	again := ban(1)
	again.ID, again.Start = "again", again.Start.Add(2*time.Minute)
	w.apply(first, strike(again))
	w.apply(first, pardon(ban(1)))
	state, err = w.stored()
	must(w, errors.Join(err, w.holds(ban(2), again), unless(state.Standings[0].Strikes == 2, "an old pardon cleared a later strike")))
}

// anyOrder also holds the script to the merge in Go.
func anyOrder(w *world) {
	random := rand.New(rand.NewPCG(1, 2))
	var changes []store.Change
	for range 60 {
		d := ban(random.IntN(20))
		later := time.Duration(random.IntN(200)) * time.Second
		if d.Start, d.Expires = d.Start.Add(later), d.Expires.Add(later); random.IntN(5) == 0 {
			changes = append(changes, pardon(d))
		} else {
			changes = append(changes, strike(d))
		}
	}
	want := entries{}
	var writers sync.WaitGroup
	for i, s := range []*Store{w.open(), w.open(), w.open()} {
		own := changes[i*20 : i*20+20]
		for _, change := range own {
			encoded, err := encode(w.client.codec, &change)
			must(w, err)
			for key, v := range encoded {
				want.add(key, v)
			}
			for _, id := range change.Lift {
				want.add(kindDecision+id, liftUntil(stamp(time.Time{})))
			}
		}
		order := random.Perm(2 * len(own))
		writers.Go(func() {
			for _, k := range order {
				if err := s.Apply(w.Context(), own[k/2]); err != nil {
					w.Error(err)
				}
			}
		})
	}
	writers.Wait()
	wantState, err := want.state(w.client.codec, time.Time{})
	must(w, err)
	got, err := w.stored()
	must(w, errors.Join(err, unless(len(got.Decisions) > 0 && reflect.DeepEqual(got, wantState), "got %+v\nwant %+v", got, wantState)))
	w.advance(10 * time.Minute)
	eventually(w, func() error { return w.hasSuspects(banned(got.Decisions...)) })
}

func orphanedDraft(w *world) {
	s, decisions := w.open(), bans(0, 300)
	encoded, err := encode(w.client.codec, new(strike(decisions...)))
	must(w, err)
	batches, key := encoded.batches(), s.draftKey("orphan")
	for i, batch := range batches {
		err := w.client.run(w.Context(), s.scripts.commit, key, "orphan", len(batches)).Err()
		must(w, unless(err != nil && strings.Contains(err.Error(), "missing"), "committing half a draft gave %v", err))
		must(w, w.client.redis.HSet(w.Context(), key[0], i+1, batch).Err())
	}
	must(w, w.holds())
	must(w, w.client.run(w.Context(), s.scripts.commit, key, "orphan", len(batches)).Err())
	eventually(w, func() error { return w.holds(decisions...) })
	drafts, err := w.keys("*draft*")
	must(w, errors.Join(err, unless(len(drafts) == 0, "the draft remains")))
}

func newerFormat(w *world) {
	s, hash := w.open(), w.client.key("entries")
	w.apply(s, strike(ban(1)))
	for field, newer := range map[string]string{kindDecision + ban(1).ID: "2 something else", "#format": "2"} {
		s := w.open()
		old := w.client.redis.HGet(w.Context(), hash, field).Val()
		must(w, w.client.redis.HSet(w.Context(), hash, field, newer).Err())
		_, openErr := Open(w.Context(), w.options)
		_, loadErr := s.Load(w.Context(), w.now())
		follower := w.follow()
		eventually(w, func() error { return unless(follower.Status().Err != nil, "the follower sees no error") })
		for _, err := range []error{openErr, loadErr, follower.Status().Err, s.Apply(w.Context(), pardon(ban(1)))} {
			must(w, unless(errors.Is(err, compat.ErrNewer), "%s: got %v", field, err))
		}
		_ = s.Close() // It reports the pardon as lost.
		must(w, unless(w.client.redis.HGet(w.Context(), hash, field).Val() == newer, "%s was overwritten", field))
		must(w, w.client.redis.HSet(w.Context(), hash, field, old).Err())
	}
}

func TestPruneErasesEveryTraceOfASubject(t *testing.T) {
	t.Parallel()
	w := anyWorld(t)
	s := w.open()
	w.apply(s, strike(bans(0, 400)...))
	w.apply(s, pardon(ban(1)))
	w.advance(2 * time.Hour)
	ended, err := s.Load(t.Context(), time.Time{})
	must(t, errors.Join(err, unless(len(ended.Decisions) == 399, "%d ended decisions were loaded", len(ended.Decisions))))
	eventually(t, func() error { return s.Health() })
	for range 2 {
		must(t, s.Prune(t.Context(), w.now()))
	}
	eventually(t, func() error {
		h, err := w.client.head(t.Context())
		changes := w.client.redis.XLen(t.Context(), w.client.key("changes")).Val()
		keys, keysErr := w.keys("*")
		return errors.Join(err, keysErr, unless(h.entries == 0 && changes == 0 && len(keys) == 2, "%d entries, %d changes and %q remain", h.entries, changes, keys))
	})
	remembered, err := s.Remembered(time.Time{})
	must(t, errors.Join(err, unless(reflect.DeepEqual(remembered, store.State{}), "memory has %+v", remembered)))
}

func following(w *world) {
	s, over := w.open(), ban(9)
	over.Expires = w.now()
	w.apply(s, strike(ban(1), ban(2), over))
	follower := w.follow()
	eventually(w, func() error { return follower.syncedTo(ban(1), ban(2)) })
	many := bans(10, 600)
	w.apply(s, strike(many...))
	w.apply(s, pardon(ban(1)))
	eventually(w, func() error { return follower.syncedTo(append([]schemas.Decision{ban(2)}, many...)...) })
	must(w, unless(follower.Status().Snapshots == 1, "the stream was not enough: %+v", follower.Status()))
}
