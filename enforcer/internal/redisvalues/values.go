// Package redisvalues lets gates share short texts through Redis, each of which expires.
// Each is stored after its version and a space. A later release may add words at its end.
package redisvalues

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/redisconn"
)

// Write sets a key for so long. Without a Value it only keeps what is there.
type Write struct {
	Key, Value string
	Keep       time.Duration
}

// Values is safe for concurrent use.
type Values struct {
	redis *redisconn.Conn
}

// New keeps the values in the given Redis.
func New(conn *redisconn.Conn) *Values { return &Values{conn} }

// Get reads at least one key in one round trip. A missing one is empty.
func (v *Values) Get(ctx context.Context, keys []string) ([]string, error) {
	texts := make([]string, len(keys))
	for i, key := range keys {
		texts[i] = v.redis.Key(key)
	}
	found, err := v.redis.MGet(ctx, texts...).Result()
	if err != nil {
		return nil, v.redis.Describe(err)
	}
	for i := range min(len(texts), len(found)) {
		stored, _ := found[i].(string)
		digits, text, _ := strings.Cut(stored, " ")
		version, _ := strconv.Atoi(digits) // What levee did not write is for the caller to replace.
		if err := compat.RedisValues.Check(version); err != nil {
			return nil, v.redis.Describe(fmt.Errorf("%s: %w", texts[i], err))
		}
		texts[i] = text
	}
	return texts, nil
}

// Put writes in one round trip.
func (v *Values) Put(ctx context.Context, writes []Write) error {
	pipe := v.redis.Pipeline()
	for _, w := range writes {
		// A key must never be left without an expiry.
		if keep := max(w.Keep, time.Second); w.Value == "" {
			pipe.PExpire(ctx, v.redis.Key(w.Key), keep)
		} else {
			pipe.Set(ctx, v.redis.Key(w.Key), fmt.Sprint(compat.RedisValues.Version(), " ", w.Value), keep)
		}
	}
	_, err := pipe.Exec(ctx)
	return v.redis.Describe(err)
}
