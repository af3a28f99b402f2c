package redisstore

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/levee/levee/internal/compat"
)

// policyLife is how long a policy outlasts its writers.
const policyLife = 7 * 24 * time.Hour

// postPolicy keeps the policy with the later stamp. Without a body it only renews, and answers 0 if Redis needs the body.
// Otherwise it answers with the version of the policy that is there.
var postPolicy = redis.NewScript(`
local version = tonumber(redis.call('HGET', KEYS[1], 'version')) or 0
if version > tonumber(ARGV[5]) then return version end
local held = tonumber(redis.call('HGET', KEYS[1], 'stamp')) or 0
if held < tonumber(ARGV[1]) then
  if ARGV[3] == '' then return 0 end
  redis.call('HSET', KEYS[1], 'stamp', ARGV[1], 'body', ARGV[3], 'version', ARGV[4])
end
redis.call('PEXPIRE', KEYS[1], ARGV[2])
return tonumber(ARGV[4])`)

// PostPolicy makes sure that Redis has this policy or a later one. A stamp is above 0 and below 2^53.
// The body is sent only if Redis lacks it, so call it every few seconds, in case Redis has lost it.
func (s *Store) PostPolicy(ctx context.Context, stamp int64, body []byte) error {
	post := func(body []byte) (bool, error) {
		keys := []string{s.client.key("policy")}
		version, err := postPolicy.Run(ctx, s.client.redis, keys, stamp, policyLife.Milliseconds(), body, compat.Policy.Version(), compat.Policy.Reads()).Int()
		return version > 0, cmp.Or(err, compat.Policy.Check(version))
	}
	held, err := post([]byte{})
	if err == nil && !held {
		_, err = post(body)
	}
	return s.client.describe(err)
}

// Policy gives the body that was last posted, or nil if there is none or it has the known stamp. Call it only until Run returns.
func (f *Follower) Policy(ctx context.Context, known int64) (body []byte, err error) {
	key := f.client.key("policy")
	stamp, err := f.client.redis.HGet(ctx, key, "stamp").Int64()
	if err == nil && stamp != known {
		body, err = f.client.redis.HGet(ctx, key, "body").Bytes()
	}
	if errors.Is(err, redis.Nil) {
		return nil, nil
	}
	return body, f.client.describe(err)
}

// AnnouncePolicy adds the version of the policy that this enforcer runs to what [Follower.Announce] says.
func (f *Follower) AnnouncePolicy(version int) {
	f.policy.Store(int64(version))
	f.nudge()
}
