package challenge

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/levee/levee/enforcer/internal/challenge/redisclaims"
	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/enforcer/internal/limit/redisboard"
	"github.com/levee/levee/internal/redisconn"
	"github.com/levee/levee/internal/testenv"
)

// fleet is three gates with one Redis.
type fleet struct {
	gates   []*Challenger
	syncers []*limit.Syncer
}

func newFleet(t *testing.T, url, prefix string) *fleet {
	f := &fleet{}
	for range 3 {
		conn, err := redisconn.Open(redisconn.Options{URL: url, Prefix: prefix, Timeout: time.Minute})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { conn.Close() })
		claims, board := redisclaims.New(conn), redisboard.New(conn)
		limiter := limit.New(1024)
		f.syncers = append(f.syncers, limit.NewSyncer(limiter, board))
		f.gates = append(f.gates, newGate(t, Options{Claims: claims, Limiter: limiter, PassBudget: 600}))
	}
	return f
}

// sync lets every gate hear every other.
func (f *fleet) sync(t *testing.T, now time.Time) {
	for i := range 2 * len(f.syncers) {
		if err := f.syncers[i%len(f.syncers)].Sync(t.Context(), now); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAnswerWorksOnceAcrossGates(t *testing.T) {
	server := testenv.StartRedis(t)
	f := newFleet(t, server.URL(), "")
	for _, gate := range f.gates {
		gate.answered.timeout = time.Minute // A busy machine must not pass for an outage.
	}
	form := newVisitor(t).solved(f.gates[0])
	var solved, reused atomic.Int32
	var senders sync.WaitGroup
	for i := range 12 {
		senders.Go(func() {
			switch result := newVisitor(t).post(f.gates[i%3], form); {
			case result.Trouble != nil:
				t.Error(result.Trouble)
			case result.Solved:
				solved.Add(1)
			case errors.Is(result.Refused, ErrReused):
				reused.Add(1)
			}
		})
	}
	senders.Wait()
	if solved.Load() != 1 || reused.Load() != 11 {
		t.Errorf("%d answers were taken and %d refused as reused", solved.Load(), reused.Load())
	}
	key := "{levee}:answered:" + f.gates[0].open(form.Get("ticket")).name()
	if keep := server.Client.TTL(t.Context(), key).Val(); keep < ticketLifetime || keep > ticketLifetime+maxSkew {
		t.Errorf("Redis keeps the claim for %v", keep)
	}
}

func TestReplayGainsNothingWhileRedisIsAway(t *testing.T) {
	for name, fail := range map[string]func(*testenv.RedisServer){"hung": (*testenv.RedisServer).Hang, "stopped": (*testenv.RedisServer).Stop} {
		t.Run(name, func(t *testing.T) {
			server := testenv.StartRedis(t)
			f, v, thief := newFleet(t, server.URL(), ""), newVisitor(t), newVisitor(t)
			fail(server)
			form := v.solved(f.gates[0])
			result := v.post(f.gates[0], form)
			if v.earned(f.gates[0], result); result.Trouble == nil {
				t.Error("the failure of Redis was not reported")
			}
			thief.visit.Client = address(1)
			thief.refused(thief.after(5*time.Minute).post(f.gates[0], form), ErrReused)
			if thief.post(f.gates[1], form); thief.cookies[passCookie] != v.cookies[passCookie] {
				t.Errorf("the replay earned %q, which is not the same pass", thief.cookies[passCookie])
			}
		})
	}
}

type countedClaims struct {
	calls int
	err   error
}

func (c *countedClaims) Claim(context.Context, string, time.Duration) (bool, error) {
	c.calls++
	return true, c.err
}

func TestClaimsAreRationed(t *testing.T) {
	for err, want := range map[error]int{nil: 2 * maxClaimsPerSecond, context.DeadlineExceeded: 2} {
		claims := &countedClaims{err: err}
		c := newGate(t, Options{Claims: claims})
		for i := range 2000 {
			now := start.Add(time.Duration(i) * time.Millisecond)
			if first, _ := c.answered.claim(t.Context(), c.issue(&Visit{}, now), now); !first {
				t.Fatal("a new answer was refused")
			}
		}
		if claims.calls != want {
			t.Errorf("with the error %v there were %d calls in two seconds, want %d", err, claims.calls, want)
		}
	}
}

func TestBudgetHoldsAcrossGates(t *testing.T) {
	url, prefix := testenv.Redis(t)
	f := newFleet(t, url, prefix)
	pass, served := newVisitor(t).earn(f.gates[0]), 0
	// 50 requests a second, for three budgets.
	for i := range 3 * pass.Budget {
		now := start.Add(time.Duration(i) * 20 * time.Millisecond)
		if i%5 == 0 {
			f.sync(t, now)
		}
		if f.gates[i%3].Spend(pass, home, now) == Good {
			served++
		}
	}
	if served < pass.Budget*95/100 || served > pass.Budget*105/100 {
		t.Errorf("three gates served %d requests on a budget of %d", served, pass.Budget)
	}
}

func TestPassThatOneGateCutsOffEndsOnAll(t *testing.T) {
	url, prefix := testenv.Redis(t)
	f := newFleet(t, url, prefix)
	pass := newVisitor(t).earn(f.gates[0])
	f.sync(t, start)
	for i := range DefaultPassAddresses + 1 {
		f.gates[0].Spend(pass, address(i), start)
	}
	f.sync(t, start.Add(limit.SyncEvery))
	if standing := f.gates[1].Spend(pass, home, start.Add(limit.SyncEvery)); standing != Spent {
		t.Errorf("another gate finds the standing %d", standing)
	}
}
