// Package redisclaims lets gates share their memory of answered challenges through Redis.
package redisclaims

import (
	"context"
	"time"

	"github.com/levee/levee/internal/redisconn"
)

// Claims is a challenge.Claims.
type Claims struct {
	redis *redisconn.Conn
}

// New keeps the claims in the given Redis.
func New(conn *redisconn.Conn) *Claims { return &Claims{conn} }

// Claim reports whether this is the first call with the id on any gate. It returns by the context's deadline.
func (c *Claims) Claim(ctx context.Context, id string, keep time.Duration) (bool, error) {
	// A key must never be left without an expiry.
	first, err := c.redis.SetNX(ctx, c.redis.Key("answered:"+id), 1, max(keep, time.Second)).Result()
	return first, c.redis.Describe(err)
}
