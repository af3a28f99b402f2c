package limit_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/enforcer/internal/limit/redisboard"
	"github.com/levee/levee/internal/redisconn"
	"github.com/levee/levee/internal/testenv"
)

func redisFleet(t *testing.T, url, prefix string) *fleet {
	return newFleet(t, 1024, func() limit.Board {
		return openBoard(t, redisconn.Options{URL: url, Prefix: prefix, Timeout: 30 * time.Second})
	})
}

func openBoard(t testing.TB, options redisconn.Options) limit.Board {
	conn, err := redisconn.Open(options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	return redisboard.New(conn)
}

// holdsQuotas floods new keys, since the fleet may have been flooded before.
func (f *fleet) holdsQuotas() {
	f.tb.Helper()
	for _, quota := range []limit.Quota{bucket(100, 100), window(100, time.Second)} {
		for _, shares := range [][3]float64{even, lopsided} {
			total, _ := f.flood(limit.Check{Key: key(f.random.Int()), Quota: quota}, 50, shares, 3)
			if f.tb.Logf("algorithm %d, shares %.2f: %.3f", quota.Algorithm, shares, total); total < 0.9 || total > 1.1 {
				f.tb.Error("that is not within 10% of the quota")
			}
		}
	}
}

// reconnect waits until each gate has had a good turn.
func (f *fleet) reconnect() {
	f.tb.Helper()
	for _, g := range f.gates {
		for deadline := time.Now().Add(time.Minute); g.syncer.Sync(f.tb.Context(), f.now.Add(g.skew)) != nil; time.Sleep(20 * time.Millisecond) {
			if time.Now().After(deadline) {
				f.tb.Fatal("Redis stayed out of reach")
			}
		}
	}
}

func TestQuotasHoldThroughEachKindOfRedis(t *testing.T) {
	t.Run("single", func(t *testing.T) {
		url, prefix := testenv.Redis(t)
		redisFleet(t, url, prefix).holdsQuotas()
	})
	t.Run("cluster", func(t *testing.T) {
		_, url := testenv.StartRedisCluster(t)
		redisFleet(t, url, "").holdsQuotas()
	})
	t.Run("sentinel after a failover", func(t *testing.T) {
		servers := testenv.StartRedisSentinel(t)
		f := redisFleet(t, servers.URL, "")
		servers.FailOver()
		f.reconnect()
		f.holdsQuotas()
	})
}

func TestGatesFallBackAndRecover(t *testing.T) {
	server := testenv.StartRedis(t)
	f, daily := redisFleet(t, server.URL(), ""), limit.Check{Key: key(1), Quota: window(100, 24*time.Hour)}
	f.burst(0, daily, 40)
	f.pass(time.Second)
	server.Do("flushall")
	if f.pass(time.Second); f.burst(1, daily, 10) != 10 || f.gates[1].Allow(f.now.Add(f.gates[1].skew), daily).Remaining != 49 {
		t.Error("a flush changed a count")
	}
	f.pass(time.Second)

	server.Stop()
	if got := f.burst(0, daily, 100); got != 49 {
		t.Errorf("without Redis a gate allowed %d, want the 49 that it knew were left", got)
	}
	f.now = f.now.Add(time.Minute)
	err := f.gates[0].syncer.Sync(t.Context(), f.now)
	if stats := f.gates[0].syncer.Stats(); err == nil || !strings.Contains(err.Error(), server.Addr) || stats.Failures != 1 || stats.Gates != 1 {
		t.Errorf("a turn without Redis gave %v and %+v", err, stats)
	}

	server.Start()
	f.reconnect()
	if allowed, _ := f.offer(daily, 10, [3]float64{0, 0, 1}, 5*time.Second); len(allowed) > 10 {
		t.Errorf("another gate allowed %d more, and so never learned what was spent in the outage", len(allowed))
	}
	f.holdsQuotas()
	keys, expiry := server.Client.Keys(t.Context(), "*").Val(), server.Client.PTTL(t.Context(), "{levee}:limits").Val()
	if len(keys) != 1 || expiry <= 0 || expiry > 2*time.Second {
		t.Errorf("Redis holds %q, and the stream expires in %v", keys, expiry)
	}
}

// watchedBoard says when an exchange begins.
type watchedBoard struct {
	limit.Board
	begun chan struct{}
}

func (w watchedBoard) Exchange(ctx context.Context, batch []byte) ([]limit.Post, error) {
	select {
	case w.begun <- struct{}{}:
	default:
	}
	return w.Board.Exchange(ctx, batch)
}

func TestRunOutlivesAHungRedis(t *testing.T) {
	server, l := testenv.StartRedis(t), limit.New(1024)
	board := watchedBoard{openBoard(t, redisconn.Options{URL: server.URL()}), make(chan struct{}, 1)}
	syncer, changes, ended := limit.NewSyncer(l, board), make(chan error, 99), make(chan struct{})
	ctx, stop := context.WithCancel(t.Context())
	server.Hang()
	go func() {
		syncer.Run(ctx, func() time.Time { return start }, func(err error) { changes <- err })
		close(ended)
	}()
	<-board.begun
	if got := take(l, start, 100, limit.Check{Key: 1, Quota: bucket(10, 0)}); got != 10 || syncer.Stats().Failures > 0 {
		t.Errorf("%d were allowed during a hung turn, want 10, and before it ends: %+v", got, syncer.Stats())
	}
	var timeout interface{ Timeout() bool }
	if err := <-changes; !errors.As(err, &timeout) || !timeout.Timeout() {
		t.Errorf("a hung Redis gave %v", err)
	}
	server.Resume()
	if err := <-changes; err != nil {
		t.Errorf("the next change was %v, want a recovery", err)
	}
	stop()
	<-ended
}

func TestTheDocumentedACLIsEnough(t *testing.T) {
	server := testenv.StartRedis(t)
	server.Do("acl", "setuser", "gate", "on", ">word", "~{levee}:*", "+@read", "+@transaction", "+@connection", "-@dangerous",
		"(~{levee}:limits +xadd +pexpire)")
	if f := redisFleet(t, "redis://gate:word@"+server.Addr, ""); f.gates[0].syncer.Stats().Gates != 3 {
		t.Errorf("the gates did not meet: %+v", f.gates[0].syncer.Stats())
	}
}
