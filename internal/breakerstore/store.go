// Package breakerstore keeps circuit breakers' states, orders and probe tokens in Redis, for gates and for levee alike.
package breakerstore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/internal/redisconn"
)

const (
	orderField, circuitField = "order:", "circuit:"
	timeout                  = time.Second

	// RenewEvery is how often gates write each circuit again. One that none has for goneAfter belongs to no gate any more.
	RenewEvery = time.Minute
	goneAfter  = 5 * time.Minute

	// lease is how long the probe token outlasts a gate that dies with it. Its last leaseMargin is not used,
	// so that a probe which has begun can renew it.
	lease, leaseMargin = 2 * time.Second, 600 * time.Millisecond
)

// State is a circuit's shared state. It converts to and from the gate's own type.
type State struct {
	Order     int64                `json:"order,omitempty"`
	Stamp     int64                `json:"stamp,omitempty"`
	State     control.BreakerState `json:"state"`
	Since     time.Time            `json:"since,omitzero"`
	Until     time.Time            `json:"until,omitzero"`
	Only      []uint64             `json:"only,omitempty"`
	Probers   []uint64             `json:"probers,omitempty"`
	OpenedFor string               `json:"opened_for,omitempty"`
}

// Circuit is a state, and when a gate last wrote it.
type Circuit struct {
	State State     `json:"circuit"`
	Seen  time.Time `json:"seen"`
}

type stored struct {
	Version int                   `json:"version"`
	Order   *control.BreakerOrder `json:"order,omitempty"`
	*Circuit
}

// Store is safe for concurrent use. Each of its calls ends within a second.
type Store struct {
	redis *redisconn.Conn
	key   string
}

// New keeps the breakers in the given Redis.
func New(conn *redisconn.Conn) *Store { return &Store{redis: conn, key: conn.Key("breakers")} }

// Exchange adds Redis's later orders to the given ones, leaves there those that it lacks, and gives the circuits by name.
// No write needs a lock: whoever holds a later value than Redis writes it again at its next turn.
func (s *Store) Exchange(ctx context.Context, now time.Time, orders *Orders) (map[string]Circuit, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	fields, err := s.redis.HGetAll(ctx, s.key).Result()
	if err != nil {
		return nil, s.redis.Describe(err)
	}
	circuits, theirs, writes := map[string]Circuit{}, map[string]control.BreakerOrder{}, s.redis.Pipeline()
	for field, text := range fields {
		if err := compat.Breakers.CheckJSON([]byte(text)); err != nil {
			return nil, s.redis.Describe(err)
		}
		var entry stored
		// What levee did not write counts as absent, and so is replaced.
		readable := json.Unmarshal([]byte(text), &entry) == nil && entry.Version > 0
		switch name, isCircuit := strings.CutPrefix(field, circuitField); {
		case !readable:
		case entry.Order != nil && field == orderField+entry.Order.Name:
			theirs[entry.Order.Name] = *entry.Order
			orders.Take(*entry.Order)
		case entry.Circuit == nil || !isCircuit:
		case now.Sub(entry.Seen) > goneAfter:
			writes.HDel(ctx, s.key, field)
		default:
			circuits[name] = *entry.Circuit
		}
	}
	for _, order := range orders.All() {
		if last := theirs[order.Name]; order.Supersedes(&last) {
			text, err := json.Marshal(stored{Version: compat.Breakers.Version(), Order: &order})
			if err != nil {
				return nil, err
			}
			writes.HSet(ctx, s.key, orderField+order.Name, text)
		}
	}
	_, err = writes.Exec(ctx)
	return circuits, s.redis.Describe(err)
}

// Put writes a circuit.
func (s *Store) Put(ctx context.Context, name string, circuit Circuit) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	text, err := json.Marshal(stored{Version: compat.Breakers.Version(), Circuit: &circuit})
	if err != nil {
		return err
	}
	return s.redis.Describe(s.redis.HSet(ctx, s.key, circuitField+name, text).Err())
}

// Token takes the right to probe one opening of a circuit if nobody has it, and reports whether the holder has it now.
// With renew a holder keeps it. The probe's result makes a new state, so a token never has to be given back.
func (s *Store) Token(ctx context.Context, name string, of State, holder string, renew bool) (held bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	key := fmt.Sprintf("%s:probe:%s:%d:%d", s.key, name, of.Order, of.Stamp)
	tx := s.redis.TxPipeline()
	tx.SetArgs(ctx, key, holder, redis.SetArgs{Mode: "NX", TTL: lease})
	owner, left := tx.Get(ctx, key), tx.PTTL(ctx, key)
	if _, err := tx.Exec(ctx); err != nil && !errors.Is(err, redis.Nil) {
		return false, s.redis.Describe(err)
	}
	if held = owner.Val() == holder && left.Val() > leaseMargin; held && renew {
		// Should the lease have passed on meanwhile, this only lengthens the next holder's once.
		err = s.redis.PExpire(ctx, key, lease).Err()
	}
	return held && err == nil, s.redis.Describe(err)
}
