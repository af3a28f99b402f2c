package redisstore

import (
	"encoding/hex"
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/actions/store/internal/storetest"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/compat/fixture"
	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/internal/match"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

type redisContents struct {
	State, Stream store.State
	Lifted        []string
	Pages         []string
	Pause         control.Pause
	Policy        string
	Enforcers     []Enforcer
}

func (w *world) writeFixture() ([]byte, redisContents) {
	state, pause := storetest.Everything(), fixture.Fill[control.Pause]()
	state.Decisions[0].Start, state.Decisions[0].Expires = w.now(), w.now().Add(time.Hour)
	state.Decisions = append([]schemas.Decision{ban(1)}, state.Decisions...)
	pause.Paused = false
	var visitors match.Visitors
	visitors.Add("shop", subject("192.0.2.7"), w.now())
	page := slices.MaxFunc(match.NewPages([]byte("secret"), "origin").All(&visitors), func(a, b []byte) int { return len(a) - len(b) })
	s := w.open()
	w.apply(s, store.Change{Put: append(bans(2, 1), state.Decisions...), Standings: state.Standings, Visitors: [][]byte{page}})
	w.apply(s, store.Change{Lift: []string{ban(2).ID}})
	must(w, s.PostPolicy(w.Context(), 7, []byte("the policy")))
	_, err := (&Switch{s}).Exchange(w.Context(), pause)
	must(w, errors.Join(err, s.Close()))
	h, err := w.client.head(w.Context())
	must(w, err)
	follower := &Follower{client: w.client}
	follower.policy.Store(3)
	follower.sign(w.Context(), &announcement{"edge", "a gate"}, &report{at: h.position, snapshots: 1, pauseAt: pause.At}, false)
	return fixture.DumpRedis(w, w.client.redis, w.options.Prefix), redisContents{
		state, state, []string{kindDecision + ban(2).ID}, []string{hex.EncodeToString(page)}, pause, "the policy",
		[]Enforcer{{Name: "edge", About: "a gate", Current: true, PauseAt: pause.At, Policy: 3}},
	}
}

// reportTime is in an enforcer's report, which is struck off after some minutes.
var reportTime = regexp.MustCompile(`(\\"time\\":\\")[^\\]+`)

func (w *world) loadFixture(dump []byte) *world {
	fixture.LoadRedis(w, w.client.redis, w.options.Prefix, reportTime.ReplaceAll(dump, []byte("${1}2200-01-01T00:00:00Z")))
	return w
}

func (w *world) contents() (c redisContents) {
	s, streamed := w.open(), entries{}
	var errs [6]error
	c.State, errs[0] = s.Load(w.Context(), time.Time{})
	_, errs[1] = reader{client: w.client, at: new(position), visit: func(key string, v value) error { streamed[key] = v; return nil }}.catchUp(w.Context())
	c.Stream, errs[2] = streamed.state(w.client.codec, time.Time{})
	c.Pause, errs[3] = (&Switch{s}).Exchange(w.Context(), control.Pause{})
	c.Enforcers, errs[4] = s.Enforcers(w.Context(), 0)
	var policy []byte
	policy, errs[5] = (&Follower{client: w.client}).Policy(w.Context(), 0)
	must(w, errors.Join(errs[:]...))
	for key, v := range streamed {
		if v.kind() == kindLift {
			c.Lifted = append(c.Lifted, key)
		} else if v.kind() == kindVisitors {
			c.Pages = append(c.Pages, hex.EncodeToString([]byte(v.page())))
		}
	}
	c.Policy = string(policy)
	return c
}

func TestFixture(t *testing.T) {
	t.Parallel()
	url := testenv.StartRedis(t).URL()
	dump, contents := newWorld(t, url).writeFixture()
	// Marks are random, and the stream has the entries in any order.
	steady := regexp.MustCompile(`(?m)^.*("#mark"|"#beat"|"XADD"|"ZADD"|:enforcers").*\n`).ReplaceAll(dump, nil)
	fixture.Check(t, fixture.Sample{
		Name: "redis-decisions", Formats: []compat.Format{compat.RedisDecisions, compat.RedisEnforcers, compat.Pause},
		Shape: storetest.Shape(t) + fixture.Types(storedPause{}, rosterEntry{}) + string(steady),
		Write: func() ([]byte, any) { return dump, contents },
		Read:  func(dump []byte) any { return newWorld(t, url).loadFixture(dump).contents() },
	})
	t.Run("the next release's additions are kept", func(t *testing.T) { nextRelease(newWorld(t, url).loadFixture(dump), contents) })
	t.Run("a newer policy and report are kept", func(t *testing.T) { newerPolicyAndReport(newWorld(t, url).loadFixture(dump)) })
}

func nextRelease(w *world, contents redisContents) {
	s, hash, held := w.open(), w.client.key("entries"), kindDecision+ban(1).ID
	follower := w.follow()
	body, err := w.client.codec.Decision(ban(1))
	must(w, err)
	added := entries{
		held:     value(strings.TrimSuffix(string(s.memory[held]), string(body)) + string(storetest.AddKey(w, body))),
		"xadded": value(format + "x" + stamp(w.now().Add(time.Hour)) + "later"),
	}
	for key, v := range added {
		_, err := s.write(w.Context(), nil, appendSized(appendSized(nil, key), string(v)))
		must(w, err)
	}
	must(w, w.client.redis.HSet(w.Context(), hash, "#added", "later").Err())
	contents.Enforcers[0].Current = false // It has not seen them.
	fixture.Holds(w, "with additions, Redis", w.contents(), contents)

	w.apply(w.open(), strike(ban(3)))
	must(w, s.Prune(w.Context(), w.now()))
	want := slices.Concat(storetest.Everything().Decisions, []schemas.Decision{ban(1), ban(3)})
	for _, f := range []*sink{follower, w.follow()} {
		eventually(w, func() error { return f.syncedTo(want...) })
	}
	for key, v := range added {
		must(w, unless(w.client.redis.HGet(w.Context(), hash, key).Val() == string(v), "%s was changed", key))
	}
}

func newerPolicyAndReport(w *world) {
	s, policy, roster := w.open(), w.client.key("policy"), w.client.key("enforcers")
	must(w, w.client.redis.HSet(w.Context(), policy, "version", 2).Err())
	fixture.WantNewer(w, s.PostPolicy(w.Context(), 8, []byte("an older form")), compat.Policy)
	must(w, unless(w.client.redis.HGet(w.Context(), policy, "body").Val() == "the policy", "the policy was replaced"))

	must(w, w.client.redis.HSet(w.Context(), roster, "edge", `{"version":2,"offset":[],"time":"2200-01-01T00:00:00Z"}`).Err())
	list, err := s.Enforcers(w.Context(), 0)
	if must(w, err); len(list) != 1 || list[0].Current || !strings.Contains(list[0].About, "redis-enforcers, version 2") {
		w.Errorf("got %+v", list)
	}
}
