package daemon

import (
	"errors"
	"net/http"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/actions/store/redisstore"
	"github.com/levee/levee/internal/admin"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

func newRedisRig(t *testing.T, url string) *rig {
	r := newRig(t, "enforce: ban\nredis:\n  timeout: 3s\n  url: "+url)
	// Redis ends keys by its own clock.
	r.clock.Store(time.Now().Add(time.Hour).Truncate(time.Second).UnixNano())
	return r
}

// inRedis is what another process would find.
func (r *rig) inRedis() (store.State, error) {
	other, err := redisstore.Open(r.t.Context(), redisstore.Options{URL: r.daemon.settings.Load().Redis.URL, Now: r.now})
	if err != nil {
		return store.State{}, err
	}
	state, err := other.Remembered(r.now())
	return state, errors.Join(err, other.Close())
}

// untilRedisHas waits for the daemon's decisions, their keys and strikes, and the bystander's pardon.
func (r *rig) untilRedisHas(server *testenv.RedisServer, banned ...string) {
	r.t.Helper()
	r.until("Redis is up to date", func() bool {
		state, err := r.inRedis()
		keys := server.Client.Keys(r.t.Context(), "suspect:*").Val()
		if err != nil || !r.status().Ready || !reflect.DeepEqual(state.Decisions, r.decisions()) || len(keys) != len(banned) {
			return false
		}
		strikes, pardoned := map[string]int{}, false
		for _, standing := range state.Standings {
			strikes[standing.Subject.String()] += standing.Strikes
			pardoned = pardoned || standing.Subject.String() == bystander && !standing.PardonedAt.IsZero()
		}
		return pardoned && strikes[bystander] == 0 &&
			!slices.ContainsFunc(banned, func(addr string) bool { return strikes[addr] != 1 || !slices.Contains(keys, "suspect:"+addr) })
	})
}

func TestFullDiskKeepsNoDecisionFromRedis(t *testing.T) {
	redis := testenv.StartRedis(t)
	r := newRedisRig(t, redis.URL())
	disk := r.withFaultyAudit()
	// No retry comes while the disk is full, and so no write is given up.
	r.start().daemon.journal.retryWait = func(int) time.Duration { return time.Hour }
	r.order(admin.Ban, bystander, "1h")

	disk.full.Store(true)
	r.feed(scan(scanner, r.now()))
	r.until("the ban is in Redis", func() bool { return redis.Client.Get(t.Context(), "suspect:"+scanner).Val() == "ban" })
	_, err := r.client.Order(t.Context(), admin.Unban, admin.Order{Subject: bystander, Author: "on-call"})
	wantStatus(t, err, http.StatusServiceUnavailable, "not on disk")
	r.until("the pardon that waits behind it is there too", func() bool { return !redis.Holds("suspect:" + bystander) })
	if status := r.status(); status.Ready || status.Storage.Queued == 0 || status.Storage.Lost > 0 {
		t.Errorf("the records should still wait: %+v", status.Storage)
	}
}

func TestRecordsFollowTheDecisionsThatWentAhead(t *testing.T) {
	redis := testenv.StartRedis(t)
	r := newRedisRig(t, redis.URL())
	disk := r.withFaultyAudit()
	r.start().untilCheckpoint()
	disk.full.Store(true)
	r.feed(scan(scanner, r.now()))
	r.until("the ban is in Redis", func() bool { return redis.Holds("suspect:" + scanner) })
	_, err := r.client.Order(t.Context(), admin.Unban, admin.Order{Subject: bystander, Author: "on-call"})
	wantStatus(t, err, http.StatusServiceUnavailable, "not on disk")

	disk.full.Store(false)
	r.untilRedisHas(redis, scanner)
	r.order(admin.Ban, "192.0.2.44", "1h")
	if !redis.Holds("suspect:192.0.2.44") || len(r.explain(scanner).History) == 0 || r.status().Storage.Lost > 0 {
		t.Errorf("after the disk recovered: %+v, with the history %v", r.status().Storage, r.explain(scanner).History)
	}
}

func TestRedisOutages(t *testing.T) {
	type server = testenv.RedisServer
	for name, fault := range map[string]struct{ begin, end func(*server) }{
		"killed": {(*server).Stop, (*server).Start},
		"hung":   {(*server).Hang, (*server).Resume},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const second = "192.0.2.44"
			redis := testenv.StartRedis(t)
			r := newRedisRig(t, redis.URL()).start()
			r.feed(slices.Concat(scan(scanner, r.now()), scan(bystander, r.now())))
			r.until("the ban is in Redis", func() bool { return redis.Holds("suspect:" + bystander) })

			fault.begin(redis)
			r.until("the outage shows", func() bool { return r.metric("levee_redis_up") == 0 })
			_, err := r.client.Order(t.Context(), admin.Unban, admin.Order{Subject: bystander, Author: "on-call"})
			wantStatus(t, err, http.StatusServiceUnavailable, "holds for now", "waits in memory")
			r.advance(time.Minute)
			r.feed(scan(second, r.now()))
			r.until("the audit has the new ban", func() bool { return len(r.explain(second).History) > 0 })
			if r.hardest(second) != schemas.Ban || r.hardest(bystander) != schemas.Allow {
				t.Errorf("decisions during the outage: %+v", r.decisions())
			}
			if status, body := r.get("/readyz"); status != http.StatusServiceUnavailable || body != "not ready: Redis is not up to date\n" {
				t.Errorf("/readyz gave %d %q", status, body)
			}
			wantText(t, r.warnings(), "detection goes on", redis.Addr)
			r.tick()
			if r.status().Storage.CheckpointAt.Equal(r.now()) {
				t.Error("a checkpoint passed decisions that Redis lacks")
			}

			fault.end(redis)
			r.untilRedisHas(redis, scanner, second)
			redis.Do("flushall")
			r.untilRedisHas(redis, scanner, second)
			r.tick()
			wantText(t, r.logs.String(), "Redis is not up to date", "Redis is up to date again")
			if _, err := os.Stat(r.path("data", decisionsFile)); !errors.Is(err, os.ErrNotExist) || r.status().Storage.Lost > 0 {
				t.Errorf("%s: %v; storage: %+v", decisionsFile, err, r.status().Storage)
			}
			check(t, r.stop())
		})
	}
}

func TestRedisFailoverUndoesNoPardon(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedisSentinel(t)
	r := newRedisRig(t, redis.URL).start()
	r.feed(scan(bystander, r.now()))
	r.until("the ban is in Redis", func() bool { return redis.Master.Holds("suspect:" + bystander) })
	redis.CutReplica()
	r.order(admin.Unban, bystander, "")
	r.feed(scan(scanner, r.now()))
	r.untilRedisHas(redis.Master, scanner)
	redis.FailOver()
	r.untilRedisHas(redis.Replica, scanner)
}

func TestRedisKeepsEndedDecisionsForLinesReadAgain(t *testing.T) {
	t.Parallel()
	r := newRedisRig(t, testenv.StartRedis(t).URL()).start()
	r.feed(scan(scanner, r.now().Add(-10*time.Hour)))
	check(t, r.stop())
	before, err := r.inRedis()
	check(t, err)
	check(t, errors.Join(os.RemoveAll(r.path("data", checkpointFile)), os.RemoveAll(r.path("data", previousFile))))

	r.start().untilEvents(scanLines)
	made := r.status().Made
	check(t, r.stop())
	after, err := r.inRedis()
	check(t, err)
	if len(made) > 0 || len(before.Decisions) > 0 || len(before.Standings) != 1 || !reflect.DeepEqual(before, after) {
		t.Errorf("made %+v anew\nbefore: %+v\nafter: %+v", made, before, after)
	}
}

func TestMendingRedisSparesOtherWriters(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t)
	r, other := newRedisRig(t, redis.URL()).start(), newRedisRig(t, redis.URL()).start()
	other.order(admin.Ban, scanner, "2h")
	r.daemon.journal.update(func(s *journalState) { s.lose(0) })
	r.until("the store is mended", func() bool { return !r.daemon.journal.look().behind })
	r.order(admin.Ban, bystander, "2h")
	if state, err := r.inRedis(); err != nil || len(state.Decisions) != 2 {
		t.Errorf("got %+v, %v", state.Decisions, err)
	}
}

func TestNoStartWithoutRedis(t *testing.T) {
	t.Parallel()
	redis := testenv.StartRedis(t, "--requirepass", "the-right-one")
	r := newRedisRig(t, redis.URL())
	for _, want := range []string{"NOAUTH", "connection refused"} {
		d, err := r.open()
		check(t, err)
		if err := d.Run(t.Context()); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), redis.Addr) {
			t.Errorf("got %v, want %q", err, want)
		}
		redis.Stop()
	}
}

func TestRedisTLSFiles(t *testing.T) {
	for want, files := range map[string]config.RedisTLS{
		"redis.tls.ca: open":     {CA: "missing.pem"},
		"holds no certificate":   {CA: "redis_test.go"},
		"redis.tls.cert and key": {Cert: "redis_test.go", Key: "redis_test.go"},
	} {
		if _, err := RedisOptions(&config.Config{Redis: config.Redis{TLS: files}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
