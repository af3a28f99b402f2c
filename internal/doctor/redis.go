package doctor

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/redis/go-redis/v9"

	"github.com/levee/levee/internal/actions/store/redisstore"
	"github.com/levee/levee/internal/daemon"
	"github.com/levee/levee/internal/redisconn"
	"github.com/levee/levee/internal/redisurl"
)

const leastRedisRelease = 7

func (e *exam) redisOptions() (redisstore.Options, error) {
	redisconn.Silence()
	return daemon.RedisOptions(e.settings)
}

func (e *exam) checkRedis(ctx context.Context, r *report) {
	if e.settings.Redis.URL == "" {
		r.on("redis", "").skip("levee does not use Redis")
		return
	}
	var seen peerCertificate
	client, target, err := e.openRedis(&seen)
	s := r.on("redis.server", target.String())
	if err != nil {
		s.fail("correct the redis section of the config", "%v", err)
		return
	}
	defer client.Close()
	began := time.Now()
	if err := client.Ping(ctx).Err(); err != nil {
		s.fail(redisRemedy(ctx, &target, err), "%v", err)
		return
	}
	s.ok("it answers in %s", took(time.Since(began)))
	seen.check(r.on("certificate", target.String()))
	nodes, err := mastersOf(ctx, client)
	if err != nil {
		s.fail("check the cluster with redis-cli --cluster check, and that this host reaches the addresses that its nodes announce", "%v", err)
		return
	}
	serves := make([]bool, len(nodes))
	each(r, nodes, func(r *report, i int, node *redis.Client) { serves[i] = e.checkRedisNode(ctx, r, node, &target) })
	if slices.Contains(serves, false) {
		return
	}
	e.checkRedisRights(ctx, r.on("redis.rights", target.String()), client, cmp.Or(target.Username, "default"))
	s = r.on("redis.format", target.String())
	if contents, err := e.stored(); err == nil {
		s.ok("it holds %s, in a format that this levee reads", count(contents.Entries, "entry"))
	} else if redis.HasErrorPrefix(err, "NOPERM") {
		s.skip("this user may not read it")
	} else {
		s.failWith(err, "give levee keys of its own with redis.prefix")
	}
}

func (e *exam) openRedis(seen *peerCertificate) (redis.UniversalClient, redisurl.Target, error) {
	target, _ := redisurl.Parse(e.settings.Redis.URL) // It has passed this before.
	o, err := e.redisOptions()
	if err != nil {
		return nil, target, err
	}
	if target.TLS {
		o.TLS = cmp.Or(o.TLS, &tls.Config{MinVersion: tls.VersionTLS12})
		o.TLS.VerifyConnection = seen.note
	}
	return redisconn.New(redisconn.Options{URL: o.URL, Password: o.Password, SentinelPassword: o.SentinelPassword, TLS: o.TLS, Prefix: o.Prefix, Timeout: o.Timeout})
}

func redisRemedy(ctx context.Context, target *redisurl.Target, err error) string {
	const key = "--redis (redis.url)"
	switch text := err.Error(); {
	case target.Master != "" && strings.Contains(text, "sentinel"):
		return "check that the sentinels run, that they know the master_name " + target.Master + ", and redis.sentinel_password"
	case strings.Contains(text, "NOAUTH"), strings.Contains(text, "WRONGPASS"):
		return "put the user into " + key + ", and its password into redis.password or LEVEE_REDIS_PASSWORD"
	case strings.Contains(text, "without any password configured"):
		return "leave out the password, or set requirepass on the server"
	case strings.Contains(text, "NOPERM"):
		return "ACL SETUSER " + cmp.Or(target.Username, "default") + " +@connection +cluster|shards +cluster|slots"
	case strings.Contains(text, "cluster support disabled"):
		return "leave cluster=true out of " + key
	case strings.Contains(text, "DB index"), strings.Contains(text, "SELECT is not allowed"):
		return "name database 0 in " + key
	case strings.Contains(text, "LOADING"):
		return "wait until it has loaded its data"
	case strings.Contains(text, "DENIED"):
		return "give the server a password, which ends its protected mode"
	case strings.Contains(text, "MISCONF"):
		return "free its disk, or mend its rights there; its log has the cause"
	}
	node := server{
		address: target.Addrs[0], tls: target.TLS, key: key, tlsOn: "begin " + key + " with rediss://", tlsOff: "begin " + key + " with redis://",
		trust: "name its authority's PEM file in redis.tls.ca", rename: ", or in redis.tls.server_name", identify: "set redis.tls.cert and redis.tls.key to a pair that it trusts",
	}
	return cmp.Or(node.remedy(ctx, err), "check that "+key+" names the port of a Redis 7 or later, and whether that asks for a client's certificate")
}

func mastersOf(ctx context.Context, client redis.UniversalClient) (nodes []*redis.Client, err error) {
	cluster, ok := client.(*redis.ClusterClient)
	if !ok {
		return []*redis.Client{client.(*redis.Client)}, nil
	}
	var mu sync.Mutex
	err = cluster.ForEachMaster(ctx, func(_ context.Context, node *redis.Client) error {
		mu.Lock()
		defer mu.Unlock()
		nodes = append(nodes, node)
		return nil
	})
	slices.SortFunc(nodes, func(a, b *redis.Client) int { return strings.Compare(a.Options().Addr, b.Options().Addr) })
	return nodes, err
}

// redisInfo is the answer to INFO. CONFIG would say more, but levee's users are not meant to have it.
type redisInfo map[string]string

func (i redisInfo) number(name string) uint64 {
	n, _ := strconv.ParseUint(i[name], 10, 64) // One that is missing counts as 0.
	return n
}

// checkRedisNode reports whether it is a server that could hold levee's keys.
func (e *exam) checkRedisNode(ctx context.Context, r *report, node *redis.Client, target *redisurl.Target) bool {
	name := target.String()
	if target.Cluster {
		name = node.Options().Addr
	}
	asked := e.Now()
	sections, err := node.InfoMap(ctx).Result()
	answered, info, s := e.Now(), redisInfo{}, r.on("redis.role", name)
	if _, refused := errors.AsType[redis.Error](err); refused {
		s.skip("without INFO, its release, role, memory, persistence and clock are unknown: %v", err)
		return true
	} else if err != nil {
		s.fail("check that this server runs, and that this host reaches it at the address that it announces", "%v", err)
		return false
	}
	for _, section := range sections {
		maps.Copy(info, section)
	}
	release := "Redis " + info["redis_version"]
	if valkey := info["valkey_version"]; valkey != "" {
		release = "Valkey " + valkey
	}
	major, _, _ := strings.Cut(info["redis_version"], ".")
	switch number, _ := strconv.Atoi(major); {
	case cmp.Or(info["redis_mode"], info["server_mode"]) == "sentinel":
		s.fail("add ?master_name=NAME to the URL", "it is a sentinel, and holds no data")
		return false
	case info["cluster_enabled"] == "1" && !target.Cluster:
		s.fail("add ?cluster=true to the URL", "it is a node of a cluster")
		return false
	case number < leastRedisRelease:
		s.fail("upgrade to Redis 7 or later, or to Valkey", "it is %.40s", release)
	case info["role"] != "master":
		s.say(e.withoutWrites(), "name the master in the URL, or its sentinels with ?master_name=NAME", "it is a replica of %.80s:%.5s", info["master_host"], info["master_port"])
	default:
		s.ok("it is a master, of %.40s", release)
	}
	checkRedisMemory(r.on("redis.memory", name), info)
	checkRedisPersistence(r.on("redis.persistence", name), info)
	if micros := info.number("server_time_usec"); micros > 0 {
		checkServerClock(r.on("redis.clock", name), time.UnixMicro(int64(micros)), asked, answered)
	}
	return true
}

// withoutWrites is what it means if Redis takes none. An edge can still follow it.
func (e *exam) withoutWrites() Result {
	if e.Edge != nil {
		return Warning
	}
	return Failure
}

func checkRedisMemory(s subject, info redisInfo) {
	used, most, policy := info.number("used_memory"), info.number("maxmemory"), info["maxmemory_policy"]
	const raise = "raise maxmemory; a million bans take about 1 GiB"
	fact := fmt.Sprintf("it uses %s of %s", humanize.IBytes(used), humanize.IBytes(most))
	switch {
	case most == 0:
		s.ok("it uses %s, and has no maxmemory at which to evict keys", humanize.IBytes(used))
	case policy != "noeviction":
		s.warn("CONFIG SET maxmemory-policy noeviction, and the same in redis.conf", "%s, and its policy %.40s then deletes decisions or suspect keys", fact, policy)
	case used >= most:
		s.fail(raise, "%s, so it refuses writes", fact)
	case used*10 >= most*9:
		s.warn(raise, "%s", fact)
	default:
		s.ok("%s, and evicts nothing", fact)
	}
}

func checkRedisPersistence(s subject, info redisInfo) {
	switch {
	case info["aof_last_write_status"] == "err", info["rdb_last_bgsave_status"] == "err":
		s.fail("free its disk, or mend its rights there; its log has the cause", "its latest write to disk failed")
	case info["aof_enabled"] == "1":
		s.ok("it keeps an append-only file")
	default:
		s.warn("CONFIG SET appendonly yes, and the same in redis.conf", "it keeps no append-only file, so decisions and pardons are lost if it restarts while no levee runs")
	}
}
