package redisstore

import (
	"context"
	"errors"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/levee/levee/schemas"
)

// slotProbes is enough to find each of several hundred masters.
const slotProbes = 4096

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
	servers, err := c.servers(ctx)
	if err != nil {
		return nil, err
	}
	cursors := map[string]uint64{}
	for name, server := range servers {
		var keys []string
		if keys, cursors[name], err = server.Scan(ctx, r.keyCursors[name], c.suspectKey("*"), pageSize).Result(); err != nil {
			return nil, err
		}
		for _, key := range keys {
			address := strings.TrimPrefix(key, c.suspectKey(""))
			if subject, err := schemas.ParseSubject(address); err == nil && subject.Kind == schemas.KindAddress && subject.String() == address {
				addresses = append(addresses, address)
			}
		}
	}
	r.keyCursors = cursors
	return addresses, nil
}

// servers gives those that hold keys. It asks the client's own map where a spread of keys would go,
// because ForEachMaster also visits a failed master long after its replica has taken over.
func (c *client) servers(ctx context.Context) (map[string]redis.Cmdable, error) {
	cluster, ok := c.redis.(*redis.ClusterClient)
	if !ok {
		return map[string]redis.Cmdable{"": c.redis}, nil
	}
	servers := map[string]redis.Cmdable{}
	for probe := range slotProbes {
		master, err := cluster.MasterForKey(ctx, strconv.Itoa(probe))
		if err != nil {
			return nil, err
		}
		servers[master.Options().Addr] = master
	}
	return servers, nil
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
