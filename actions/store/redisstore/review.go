package redisstore

import (
	"context"
	"errors"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/levee/levee/schemas"
)

// review goes round and round the addresses and the suspect keys, a page of each at a time. It finds the
// keys that went wrong without a change: those of a cluster's node that lost writes, or that someone deleted.
type review struct {
	addressCursor uint64
	// keyCursors are by the server's address.
	keyCursors map[string]uint64
}

// step goes on for as long as it finds mistakes, since they come in bulk.
func (r *review) step(ctx context.Context, s *Store) error {
	for range duePages {
		claimed, next, err := s.client.redis.HScan(ctx, s.client.key("addresses"), r.addressCursor, "", pageSize).Result()
		if err != nil {
			return err
		}
		addresses, err := r.scanKeys(ctx, s.client)
		for i := 0; i < len(claimed); i += 2 {
			addresses = append(addresses, claimed[i])
		}
		if r.addressCursor = next; err != nil || len(addresses) == 0 {
			return err
		}
		wrong, err := s.wrongSuspects(ctx, addresses)
		if err != nil || len(wrong) == 0 {
			return err
		}
		if err := s.settle(ctx, wrong); err != nil || next == 0 {
			return err
		}
	}
	return nil
}

// scanKeys gives the addresses of the next page of suspect keys on each server.
func (r *review) scanKeys(ctx context.Context, c *client) (addresses []string, err error) {
	var mu sync.Mutex
	cursors := map[string]uint64{}
	scan := func(ctx context.Context, node redis.Cmdable, name string) error {
		keys, next, err := node.Scan(ctx, r.keyCursors[name], c.suspectKey("*"), pageSize).Result()
		mu.Lock()
		defer mu.Unlock()
		cursors[name] = next
		for _, key := range keys {
			address := strings.TrimPrefix(key, c.suspectKey(""))
			if subject, err := schemas.ParseSubject(address); err == nil && subject.Kind == schemas.KindAddress && subject.String() == address {
				addresses = append(addresses, address)
			}
		}
		return err
	}
	if cluster, ok := c.redis.(*redis.ClusterClient); ok {
		err = cluster.ForEachMaster(ctx, func(ctx context.Context, node *redis.Client) error { return scan(ctx, node, node.Options().Addr) })
	} else {
		err = scan(ctx, c.redis, "")
	}
	r.keyCursors = cursors
	return addresses, err
}

func (s *Store) wrongSuspects(ctx context.Context, addresses []string) (wrong []suspect, err error) {
	plans, err := s.planSuspects(ctx, addresses)
	if err != nil {
		return nil, err
	}
	pipe := s.client.redis.Pipeline()
	actions, expiries := make([]*redis.StringCmd, len(plans)), make([]*redis.Cmd, len(plans))
	for i, plan := range plans {
		key := s.client.suspectKey(plan.address)
		actions[i], expiries[i] = pipe.Get(ctx, key), pipe.Do(ctx, "pexpiretime", key)
	}
	_, _ = pipe.Exec(ctx) // Each command has its own error.
	for i, plan := range plans {
		expires, err := expiries[i].Int64()
		if err != nil {
			return nil, err
		}
		if absent := errors.Is(actions[i].Err(), redis.Nil); absent != (plan.action == "") || !absent && (actions[i].Val() != plan.action || expires != plan.expires) {
			wrong = append(wrong, plan)
		}
	}
	return wrong, nil
}
