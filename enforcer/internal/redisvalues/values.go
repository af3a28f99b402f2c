// Package redisvalues lets gates share short texts through Redis, each of which expires.
package redisvalues

import (
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/levee/levee/internal/redisconn"
	"github.com/levee/levee/internal/redisurl"
)

// Write sets a key for so long. Without a Value it only keeps what is there.
type Write struct {
	Key, Value string
	Keep       time.Duration
}

// Values is safe for concurrent use.
type Values struct {
	redis  redis.UniversalClient
	target redisurl.Target
	prefix string
}

// New checks the options. It does not connect yet, so a gate starts while Redis is away.
func New(options redisconn.Options) (*Values, error) {
	client, target, err := redisconn.New(options)
	if err != nil {
		return nil, err
	}
	return &Values{redis: client, target: target, prefix: options.Prefix + "{levee}:"}, nil
}

// Get reads at least one key in one round trip. A missing one is empty.
func (v *Values) Get(ctx context.Context, keys []string) ([]string, error) {
	texts := make([]string, len(keys))
	for i, key := range keys {
		texts[i] = v.prefix + key
	}
	found, err := v.redis.MGet(ctx, texts...).Result()
	if err != nil {
		return nil, fmt.Errorf("redis at %s: %w", v.target, err)
	}
	for i := range min(len(texts), len(found)) {
		texts[i], _ = found[i].(string)
	}
	return texts, nil
}

// Put writes in one round trip.
func (v *Values) Put(ctx context.Context, writes []Write) error {
	pipe := v.redis.Pipeline()
	for _, w := range writes {
		// A key must never be left without an expiry.
		if keep := max(w.Keep, time.Second); w.Value == "" {
			pipe.PExpire(ctx, v.prefix+w.Key, keep)
		} else {
			pipe.Set(ctx, v.prefix+w.Key, w.Value, keep)
		}
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return fmt.Errorf("redis at %s: %w", v.target, err)
	}
	return nil
}

// Close ends the connections.
func (v *Values) Close() error { return v.redis.Close() }
