// Package redisconn makes a client for one Redis server, Sentinel or Cluster that obeys deadlines and does not retry.
package redisconn

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/levee/levee/internal/redisurl"
)

// Options say how to reach Redis. Only URL is required.
type Options struct {
	// URL is read by [redisurl.Parse].
	URL string
	// Password is used if the URL has none.
	Password, SentinelPassword string
	// TLS replaces the default settings of a rediss URL.
	TLS *tls.Config
	// Prefix goes before every [Conn.Key]. [New] only checks it.
	Prefix string
	// Timeout bounds each dial, read and write. The default is a second.
	Timeout time.Duration
}

const defaultTimeout = time.Second

var silenced sync.Once

// Silence keeps go-redis from writing each failed attempt to stderr. Its logger is the whole process's, so only a program may call this.
func Silence() { silenced.Do(logging.Disable) }

// New checks the options, and does not connect yet. The target names the servers in messages.
func New(o Options) (redis.UniversalClient, redisurl.Target, error) {
	target, err := redisurl.Parse(o.URL)
	if err != nil {
		return nil, target, fmt.Errorf("the Redis URL %w", err)
	}
	if err := redisurl.CheckPrefix(o.Prefix); err != nil {
		return nil, target, fmt.Errorf("the Redis key prefix %w", err)
	}
	switch {
	case o.Timeout < 0:
		return nil, target, errors.New("the Redis timeout cannot be negative")
	case o.TLS != nil && !target.TLS:
		return nil, target, errors.New("TLS is configured for Redis, so its URL must begin with rediss://")
	case o.TLS == nil && target.TLS:
		o.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	timeout := cmp.Or(o.Timeout, defaultTimeout)
	settings := &redis.UniversalOptions{
		Addrs: target.Addrs, DB: target.DB, MasterName: target.Master, TLSConfig: o.TLS,
		Username: target.Username, Password: cmp.Or(target.Password, o.Password), SentinelPassword: o.SentinelPassword,
		DialTimeout: timeout, ReadTimeout: timeout, WriteTimeout: timeout, ContextTimeoutEnabled: true,
		MaxRetries: -1, DialerRetries: 1,
		Protocol: 2, DisableIdentity: true, MaintNotificationsConfig: &maintnotifications.Config{Mode: maintnotifications.ModeDisabled},
	}
	if !target.Cluster {
		return redis.NewUniversalClient(settings), target, nil
	}
	cluster := settings.Cluster()
	// A node that hangs sends no redirect, so only a reload finds its successor.
	cluster.ClusterStateReloadInterval = 2 * time.Second
	return redis.NewClusterClient(cluster), target, nil
}

// Conn is one pool of connections, for all the parts of a gate. Whoever opens it closes it.
type Conn struct {
	redis.UniversalClient
	// Timeout is that of the options, or the default.
	Timeout time.Duration
	target  redisurl.Target
	prefix  string
}

// Open checks the options. It does not connect yet, so a gate starts while Redis is away.
func Open(o Options) (*Conn, error) {
	client, target, err := New(o)
	if err != nil {
		return nil, err
	}
	return &Conn{UniversalClient: client, Timeout: cmp.Or(o.Timeout, defaultTimeout), target: target, prefix: o.Prefix}, nil
}

// Key names one of levee's own keys. The hash tag keeps them on one node of a cluster.
func (c *Conn) Key(name string) string { return c.prefix + "{levee}:" + name }

// Describe says which Redis an error is about. It leaves nil as it is.
func (c *Conn) Describe(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("redis at %s: %w", c.target, err)
}
