package testenv

import (
	"context"
	"testing"
)

// RedisSentinel is a master and a replica under one sentinel, which fails over only when told to.
type RedisSentinel struct {
	Master, Replica, Sentinel *RedisServer
	URL                       string
}

// StartRedisSentinel starts the three servers.
func StartRedisSentinel(tb testing.TB) *RedisSentinel {
	tb.Helper()
	r := &RedisSentinel{Master: StartRedis(tb)}
	r.Replica = StartRedis(tb, "--replicaof", "127.0.0.1", r.Master.port())
	r.Replica.await("master_link_status:up", "info", "replication")
	r.Sentinel = StartRedis(tb, "--sentinel")
	r.Sentinel.Do("sentinel", "monitor", "levee", "127.0.0.1", r.Master.port(), 2)
	r.Sentinel.await(r.Replica.Addr, "sentinel", "replicas", "levee")
	r.URL = r.Sentinel.URL() + "?master_name=levee"
	return r
}

// CutReplica waits until the replica has all writes so far, and keeps further ones from it.
func (r *RedisSentinel) CutReplica() {
	r.Master.tb.Helper()
	r.Master.Do("set", "replicated", r.Master.Addr)
	r.Replica.await(r.Master.Addr, "get", "replicated")
	r.Replica.Cut()
}

// FailOver kills the master, and has the sentinel promote the replica.
func (r *RedisSentinel) FailOver() {
	r.Master.tb.Helper()
	r.Master.Stop()
	r.Sentinel.await("OK", "sentinel", "failover", "levee")
	r.Sentinel.await(r.Replica.port(), "sentinel", "get-master-addr-by-name", "levee")
}

// StartRedisCluster starts three masters that share the slots.
func StartRedisCluster(tb testing.TB) (nodes []*RedisServer, url string) {
	tb.Helper()
	const count, slots = 3, 16384
	for i := range count {
		node := startRedisNode(tb, nodes)
		node.Do("cluster", "addslotsrange", i*slots/count, (i+1)*slots/count-1)
		nodes = append(nodes, node)
	}
	for _, node := range nodes {
		node.await("cluster_state:ok", "cluster", "info")
	}
	return nodes, nodes[0].URL() + "?cluster=true&addr=" + nodes[1].Addr
}

func startRedisNode(tb testing.TB, others []*RedisServer) *RedisServer {
	tb.Helper()
	bus := ReservePorts(tb, 1)[0]
	node := StartRedis(tb, "--cluster-enabled", "yes", "--cluster-port", bus)
	node.Do("cluster", "set-config-epoch", len(others)+1)
	for _, other := range others {
		other.Do("cluster", "meet", "127.0.0.1", node.port(), bus)
	}
	return node
}

// AddRedisReplica gives one of a cluster's masters a replica, and waits until it has the master's data.
func AddRedisReplica(tb testing.TB, nodes []*RedisServer, master *RedisServer) *RedisServer {
	tb.Helper()
	replica := startRedisNode(tb, nodes)
	replica.await("OK", "cluster", "replicate", master.Client.ClusterMyID(context.Background()).Val())
	replica.await("master_link_status:up", "info", "replication")
	replica.await("cluster_state:ok", "cluster", "info")
	return replica
}

// Cut keeps a replica from getting further writes.
func (s *RedisServer) Cut() {
	s.tb.Helper()
	s.Do("config", "set", "masterauth", "not the master's")
	s.Do("client", "kill", "type", "master")
}

// Holds reports whether the key is on this very server.
func (s *RedisServer) Holds(key string) bool {
	return s.Client.Exists(context.Background(), key).Val() == 1
}
