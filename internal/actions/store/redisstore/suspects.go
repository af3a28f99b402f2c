package redisstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/levee/levee/internal/wake"
	"github.com/levee/levee/schemas"
)

const (
	// stepSlack is how long a key outlives its action when another takes over. A writer
	// changes the value well within it, and without a writer the key goes rather than stay wrong.
	stepSlack = 10 * time.Second
	// retryKeyAfter keeps the keys of a node that is away from holding up all the others.
	retryKeyAfter = time.Second
	// duePages bounds one round of the keeper.
	duePages = 64
)

// claim is what a decision means for its address's suspect key. Times are in Unix milliseconds.
type claim struct {
	action     schemas.Action
	start, end int64
	site       string
}

// claimOf gives nothing for a decision that has no bearing on a suspect key.
func claimOf(d *schemas.Decision) (address, encoded string) {
	if d.Subject.Kind != schemas.KindAddress || d.Observed || d.Spares || d.Traits != (schemas.Traits{}) {
		return "", ""
	}
	return d.Subject.String(), fmt.Sprintf("%d %d %d %s", d.Action, d.Start.UnixMilli(), d.Expires.UnixMilli(), d.Site)
}

func parseClaims(packed string) (claims []claim, err error) {
	for packed != "" {
		var text string
		if _, text, packed, err = cutPair(packed); err != nil {
			return nil, err
		}
		fields := strings.SplitN(text, " ", 4)
		if len(fields) != 4 {
			return nil, errDamaged
		}
		action, actionErr := strconv.ParseUint(fields[0], 10, 8)
		start, startErr := strconv.ParseInt(fields[1], 10, 64)
		end, endErr := strconv.ParseInt(fields[2], 10, 64)
		if errors.Join(actionErr, startErr, endErr) != nil {
			return nil, errDamaged
		}
		claims = append(claims, claim{schemas.Action(action), start, end, fields[3]})
	}
	return claims, nil
}

// hardestAt gives the hardest action on any site where the address is not allowed.
func hardestAt(claims []claim, at int64) (hardest schemas.Action) {
	for _, c := range claims {
		exempts := func(other claim) bool {
			return other.action == schemas.Allow && other.start <= at && at < other.end && (other.site == c.site || other.site == schemas.AllSites)
		}
		if c.action > hardest && c.start <= at && at < c.end && !slices.ContainsFunc(claims, exempts) {
			hardest = c.action
		}
	}
	return hardest
}

// suspect is what an address's key should be.
type suspect struct {
	address, claims string
	// action is empty if there should be no key, and dueAt is 0 if its expiry is all that lies ahead.
	action         string
	expires, dueAt int64
	// pause is the stored order that the plan goes by.
	pause string
}

func planSuspect(address, packed string, now int64) (suspect, error) {
	claims, err := parseClaims(packed)
	plan, current := suspect{address: address, claims: packed}, hardestAt(claims, now)
	if current > schemas.Allow {
		plan.action = current.String()
	}
	var moments []int64
	for _, c := range claims {
		moments = append(moments, c.start, c.end)
	}
	slices.Sort(moments)
	for _, at := range moments {
		if at <= now {
			continue
		}
		switch next := hardestAt(claims, at); next {
		case current:
		case schemas.Allow:
			plan.expires, current = at, next
		default:
			if plan.dueAt = at; current > schemas.Allow {
				plan.expires = min(at+stepSlack.Milliseconds(), endOfCover(claims, moments, at))
			}
			return plan, err
		}
	}
	return plan, err
}

// endOfCover is the first moment after the given one without any action.
func endOfCover(claims []claim, moments []int64, after int64) int64 {
	return moments[slices.IndexFunc(moments, func(at int64) bool { return at > after && hardestAt(claims, at) == schemas.Allow })]
}

// suspend plans for no key during a pause. The end of one without a time is found by the review.
func (plan *suspect) suspend(until time.Time) {
	if plan.action, plan.expires, plan.dueAt = "", 0, 0; !until.IsZero() && plan.claims != "" {
		plan.dueAt = until.UnixMilli() + 1
	}
}

func (s *Store) planSuspects(ctx context.Context, addresses []string) ([]suspect, error) {
	pipe := s.client.redis.Pipeline()
	claims, stored := pipe.HMGet(ctx, s.client.key("addresses"), addresses...), pipe.Get(ctx, s.client.key("pause"))
	if _, err := pipe.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
		return nil, err
	}
	order, err := decodePause(stored)
	if err != nil {
		return nil, err
	}
	held, now := claims.Val(), s.client.options.Now()
	plans := make([]suspect, len(held))
	for i := range held {
		packed, _ := held[i].(string)
		if plans[i], err = planSuspect(addresses[i], packed, now.UnixMilli()); err != nil {
			return nil, err
		}
		if plans[i].pause = stored.Val(); order.InForce(now) {
			plans[i].suspend(order.Until)
		}
	}
	return plans, nil
}

// settleDue brings up to date the keys that are due. A change marks them so in the same step
// that applies it, and they stay marked until some writer has written them from current claims.
func (s *Store) settleDue(ctx context.Context, pages int) error {
	for range pages {
		due, err := s.client.redis.ZRangeArgs(ctx, redis.ZRangeArgs{
			Key: s.client.key("due"), ByScore: true, Start: 0, Stop: s.client.options.Now().UnixMilli(), Count: pageSize,
		}).Result()
		if err != nil || len(due) == 0 {
			return err
		}
		plans, err := s.planSuspects(ctx, due)
		if err == nil {
			err = s.settle(ctx, plans)
		}
		if err != nil || len(due) < pageSize {
			return err
		}
	}
	return nil
}

func (s *Store) settle(ctx context.Context, plans []suspect) (err error) {
	if s.client.target.Cluster {
		err = s.writeAcrossSlots(ctx, plans)
	}
	keys, args := []string{s.client.key("pause")}, []any{plans[0].pause}
	for _, plan := range plans {
		if args = append(args, plan.address, plan.claims, plan.action, plan.expires, plan.dueAt); !s.client.target.Cluster {
			keys = append(keys, s.client.suspectKey(plan.address))
		}
	}
	return errors.Join(err, s.client.run(ctx, s.scripts.settle, keys, args...).Err())
}

// writeAcrossSlots writes the keys that no script can reach, and leaves due those that failed.
func (s *Store) writeAcrossSlots(ctx context.Context, plans []suspect) error {
	cmds, err := s.client.redis.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, plan := range plans {
			if key := s.client.suspectKey(plan.address); plan.action == "" {
				pipe.Del(ctx, key)
			} else {
				pipe.Do(ctx, "set", key, plan.action, "pxat", plan.expires)
			}
		}
		return nil
	})
	for i, cmd := range cmds {
		if cmd.Err() != nil {
			plans[i].dueAt = s.client.options.Now().Add(retryKeyAfter).UnixMilli()
		}
	}
	return err
}

// keepSuspects runs beside the keeper, so that a node that only holds suspect keys cannot delay a restore.
func (s *Store) keepSuspects(ctx context.Context) {
	var review review
	for wake.After(ctx, checkEvery) {
		s.mu.Lock()
		troubled := s.trouble != nil
		s.mu.Unlock()
		err := s.settleDue(ctx, duePages)
		if err == nil && !troubled {
			err = review.step(ctx, s)
		}
		s.setKeysTrouble(err)
	}
}

func (s *Store) setKeysTrouble(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keysTrouble = err
}
