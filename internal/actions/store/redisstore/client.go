package redisstore

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/levee/levee/internal/actions/store/internal/codec"
	"github.com/levee/levee/internal/redisconn"
	"github.com/levee/levee/internal/redisurl"
)

const (
	defaultTimeout     = 5 * time.Second
	defaultStreamBytes = 64 << 20
	defaultGrace       = time.Minute
)

// Options say how to reach Redis. Only URL is required.
type Options struct {
	// URL is redis[s]://[USER:PASSWORD@]HOST[:PORT][/DB]. Add ?master_name=NAME for Sentinel or
	// ?cluster=true for Cluster, and &addr=HOST:PORT for each further sentinel or node.
	URL string
	// Password is used if the URL has none.
	Password, SentinelPassword string
	// TLS replaces the default settings of a rediss URL.
	TLS *tls.Config
	// Prefix goes before every key.
	Prefix string
	// Timeout bounds each exchange with Redis. The default is 5 seconds.
	Timeout time.Duration
	// StreamBytes is how much of the stream of changes a writer keeps. The default is 64 MiB.
	StreamBytes int
	// Grace is how long a follower keeps decisions that Redis has lost, once a writer is back. The default is a minute.
	Grace time.Duration
	// Now is the clock that decisions are compared with. The default is [time.Now].
	Now func() time.Time
}

// client is a connection to levee's keys.
type client struct {
	options Options
	target  redisurl.Target
	redis   redis.UniversalClient
	codec   *codec.Codec
}

// newClient does not connect yet.
func newClient(options Options) (*client, error) {
	if options.Timeout < 0 || options.StreamBytes < 0 || options.Grace < 0 {
		return nil, errors.New("the Redis options Timeout, StreamBytes and Grace cannot be negative")
	}
	options.Timeout, options.Grace = cmp.Or(options.Timeout, defaultTimeout), cmp.Or(options.Grace, defaultGrace)
	options.StreamBytes = cmp.Or(options.StreamBytes, defaultStreamBytes)
	if options.Now == nil {
		options.Now = time.Now
	}
	values, err := codec.New()
	if err != nil {
		return nil, err
	}
	connection, target, err := redisconn.New(redisconn.Options{
		URL: options.URL, Password: options.Password, SentinelPassword: options.SentinelPassword,
		TLS: options.TLS, Prefix: options.Prefix, Timeout: options.Timeout,
	})
	if err != nil {
		return nil, err
	}
	connection.AddHook(deadline(options.Timeout))
	return &client{options: options, target: target, redis: connection, codec: values}, nil
}

// deadline bounds a whole exchange. The library's timeouts bound only its parts, and are longer for a blocking read.
type deadline time.Duration

func (deadline) DialHook(next redis.DialHook) redis.DialHook { return next }

func (d deadline) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		limit := time.Duration(d)
		if cmd.Name() == "xread" {
			limit += blockFor
		}
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		return next(ctx, cmd)
	}
}

func (d deadline) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		ctx, cancel := context.WithTimeout(ctx, time.Duration(d))
		defer cancel()
		return next(ctx, cmds)
	}
}

// key names one of the keys that scripts change together. The hash tag puts them in one slot of a cluster.
func (c *client) key(name string) string { return c.options.Prefix + "{levee}:" + name }

func (c *client) suspectKey(address string) string { return c.options.Prefix + "suspect:" + address }

// describe says which Redis an error is about.
func (c *client) describe(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("the server hung up (%w); check the port, and whether it expects TLS", err)
	}
	return fmt.Errorf("redis at %s: %w", c.target, err)
}
