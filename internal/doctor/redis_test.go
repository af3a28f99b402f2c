package doctor

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/levee/levee/internal/daemon"
	"github.com/levee/levee/internal/testenv"
)

func (c *clinic) withRedis(url, more string) outcome {
	c.Helper()
	return c.examine(c.options(tailed+"redis: {url: %q, %s}", url, more))
}

const logIn = "password: {file: password}"

func words(command string) (args []any) {
	for word := range strings.FieldsSeq(command) {
		args = append(args, word)
	}
	return args
}

func TestRedis(t *testing.T) {
	t.Parallel()
	c, server := newClinic(t), testenv.StartRedis(t, "--appendonly", "yes")
	writes := func() string {
		return regexp.MustCompile(`(rdb_changes_since_last_save|aof_current_size):\d+`).FindString(server.Client.Info(t.Context(), "persistence").Val()) +
			fmt.Sprint(server.Client.DBSize(t.Context()).Val())
	}
	before := writes()
	c.withRedis(server.URL(), "").troubles(0).has(OK, "redis.role", "master", "").has(OK, "redis.clock", "within", "").has(OK, "redis.rights", "may send", "")
	if after := writes(); after != before {
		t.Errorf("Redis had %s, and has %s", before, after)
	}

	options := c.options(tailed+"enforce: ban\nredis: {url: %q}", server.URL())
	c.examine(options).troubles(1).has(Warning, "enforcement", "no enforcer reports", "--role gate")
	edge := c.options("data_dir: edge\nenforce: ban\naudit: {hash_key: {file: hash.key}}\ngate: {listen: '127.0.0.1:0'}\nredis: {url: %q}", server.URL())
	edge.Edge = &daemon.EdgeOptions{}
	stop := c.runLevee(edge)
	c.until("the edge reports", func() bool { return server.Holds("{levee}:enforcers") })
	c.examine(options).troubles(0).has(OK, "enforcement", "at 1 enforcer", "")
	stop()

	options = c.options(tailed+"redis: {url: %q}", server.URL())
	options.Now = shifted(20*time.Second + 400*time.Millisecond)
	c.examine(options).has(Warning, "redis.clock", "20s behind", "NTP")
	options.Now = shifted(-time.Hour)
	c.examine(options).has(Failure, "redis.clock", "1h ahead", "NTP")

	server.Do("hset", "new:{levee}:entries", "#format", "99")
	c.withRedis(server.URL(), "prefix: 'new:'").troubles(1).has(Failure, "redis.format", "newer levee", "upgrade")
	server.Do("set", "odd:{levee}:entries", "another program's")
	c.withRedis(server.URL(), "prefix: 'odd:'").troubles(1).has(Failure, "redis.format", "WRONGTYPE", "redis.prefix")

	server.Do("config", "set", "appendonly", "no", "maxmemory", "1gb", "maxmemory-policy", "allkeys-lru")
	c.withRedis(server.URL(), "").troubles(2).has(Warning, "redis.memory", "allkeys-lru", "noeviction").has(Warning, "redis.persistence", "no append-only file", "appendonly yes")
	server.Do("config", "set", "maxmemory-policy", "noeviction", "maxmemory", "1")
	c.withRedis(server.URL(), "").has(Failure, "redis.memory", "refuses writes", "raise maxmemory").has(Failure, "redis.rights", "OOM", "free memory")
}

func TestRedisUsers(t *testing.T) {
	t.Parallel()
	c, server := newClinic(t), testenv.StartRedis(t, "--appendonly", "yes")
	manual, err := os.ReadFile("../../docs/redis.md")
	c.must(err)
	for _, command := range regexp.MustCompile(`(?m)^ACL SETUSER .*`).FindAllString(string(manual), -1) {
		server.Do(words(strings.Replace(command, "PASSWORD", password, 1))...)
	}
	as := func(user string, edge *daemon.EdgeOptions) outcome {
		options := c.options("audit: {hash_key: {file: hash.key}}\ngate: {listen: '127.0.0.1:0'}\nredis: {url: 'redis://%s@%s', %s}", user, server.Addr, logIn)
		options.Edge = edge
		return c.examine(options)
	}
	as("levee", nil).troubles(0).has(OK, "redis.clock", "", "")
	as("gate", &daemon.EdgeOptions{}).troubles(0).has(NotApplicable, "redis.role", "without INFO", "").has(OK, "redis.rights", "", "")
	as("enforcer", &daemon.EdgeOptions{}).troubles(1).has(Warning, "redis.rights", "lacks", "ACL SETUSER enforcer +hset")
	as("gate", nil).troubles(1).has(Failure, "redis.rights", "lacks", "~suspect:*")
	as("nobody", nil).troubles(1).has(Failure, "redis.server", "WRONGPASS", "redis.password")

	server.Do("acl", "setuser", "levee", "-evalsha", "resetkeys", "~{levee}:*")
	for _, f := range as("levee", nil).has(Failure, "redis.rights", "lacks 2 rights", "ACL SETUSER levee ~suspect:* +evalsha").findings {
		if f.Result == Failure {
			server.Do(words(f.Remedy)...)
		}
	}
	as("levee", nil).troubles(0)
	server.Do("acl", "setuser", "levee", "-multi")
	as("levee", nil).has(Failure, "redis.rights", "transactions", "+@transaction")
	if keys := server.Client.DBSize(t.Context()).Val(); keys != 0 {
		t.Errorf("Redis has %d keys", keys)
	}

	c.withRedis(server.URL(), logIn).troubles(0)
	server.Do("config", "set", "requirepass", "another")
	c.withRedis(server.URL(), "").troubles(1).has(Failure, "redis.server", "NOAUTH", "LEVEE_REDIS_PASSWORD")
}

func TestARepeatedPasswordIsHidden(t *testing.T) {
	t.Parallel()
	c, server := newClinic(t), testenv.StartRedis(t, "--rename-command", "AUTH", "other", "--rename-command", "HELLO", "another")
	c.withRedis(server.URL(), logIn).has(Failure, "redis.server", "'[secret]'", "Redis 7")
}

func TestRedisConnections(t *testing.T) {
	t.Parallel()
	c := newClinic(t)
	secure, file := c.vacant(), c.certificate("redis.pem", 3*day)
	server := testenv.StartRedis(t, "--appendonly", "yes", "--tls-port", portOf(secure), "--tls-cert-file", file, "--tls-key-file", file, "--tls-ca-cert-file", file, "--tls-auth-clients", "no")
	c.withRedis("redis://"+c.vacant(), "").troubles(1).has(Failure, "redis.server", "refused", "start the server")
	c.withRedis("redis://"+secure, "").troubles(1).has(Failure, "redis.server", "", "with rediss://")
	c.withRedis("rediss://"+server.Addr, "timeout: 1s").troubles(1).has(Failure, "redis.server", "", "with redis://")
	c.withRedis("rediss://"+secure, "").troubles(1).has(Failure, "redis.server", "certificate", "redis.tls.ca")
	c.withRedis("rediss://"+secure, "tls: {ca: redis.pem, server_name: other}").troubles(1).has(Failure, "redis.server", "certificate", "redis.tls.server_name")
	c.withRedis("rediss://"+secure, "tls: {ca: redis.pem}").troubles(1).has(Warning, "certificate", secure+": it expires in 3d", "renew")
	c.withRedis(server.URL()+"?cluster=true", "").troubles(1).has(Failure, "redis.server", "cluster", "leave cluster=true out")

	server.Hang()
	options := c.options(tailed+"redis: {url: %q}", server.URL())
	options.Limit = time.Second
	c.examine(options).has(Failure, "redis.server", "no answer came in time", "hung")
}

func TestRedisSentinelAndReplica(t *testing.T) {
	t.Parallel()
	c, servers := newClinic(t), testenv.StartRedisSentinel(t)
	c.withRedis(servers.URL, "").troubles(1).has(Warning, "redis.persistence", "", "").has(OK, "redis.rights", "", "")
	c.withRedis(servers.Sentinel.URL(), "").troubles(1).has(Failure, "redis.role", "a sentinel", "?master_name=NAME")
	c.withRedis(servers.Sentinel.URL()+"?master_name=other", "").troubles(1).has(Failure, "redis.server", "sentinel", "master_name other")
	c.withRedis(servers.Replica.URL(), "").has(Failure, "redis.role", "replica of "+servers.Master.Addr, "name the master").has(Failure, "redis.rights", "READONLY", "")
}

func TestRedisCluster(t *testing.T) {
	t.Parallel()
	c := newClinic(t)
	nodes, url := testenv.StartRedisCluster(t)
	c.withRedis(url, "").troubles(len(nodes)).has(Warning, "redis.persistence", nodes[2].Addr, "").has(OK, "redis.rights", "", "")
	c.withRedis(nodes[0].URL(), "").troubles(1).has(Failure, "redis.role", "node of a cluster", "?cluster=true")
}
