package daemon

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/internal/backstage"
	"github.com/levee/levee/internal/breakerstore"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/config"
	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/internal/redisconn"
	"github.com/levee/levee/internal/wake"
)

const breakersFile = "breakers.json"

type breakersRecord struct {
	Version int                    `json:"version"`
	Orders  []control.BreakerOrder `json:"orders"`
}

// breakerKeeper keeps the orders on breakers in step between this process's gate, the data folder and Redis.
type breakerKeeper struct {
	folder *folder
	now    func() time.Time
	orders breakerstore.Orders
	// Either may be nil.
	gate  atomic.Pointer[enforcer.Gate]
	redis *breakerstore.Store
	// conn is that of redis.
	conn *redisconn.Conn
	// circuits are those that Redis last had.
	circuits atomic.Pointer[map[string]breakerstore.Circuit]

	saving sync.Mutex
	saved  []control.BreakerOrder

	fileErr, redisErr atomic.Pointer[error]
}

// openBreakers does not connect yet. After an error the keeper can still be closed.
func (d *Daemon) openBreakers(settings *config.Config) error {
	k := &breakerKeeper{folder: d.folder, now: d.now}
	d.breakers = k
	k.circuits.Store(new(map[string]breakerstore.Circuit))
	path := d.folder.file(breakersFile)
	data, err := os.ReadFile(path)
	var record breakersRecord
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return err
	case json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &record) != nil:
		record.Orders = nil
		d.log.Warn("the orders on breakers are damaged, so only those in Redis hold", "file", path)
	}
	for _, order := range record.Orders {
		k.orders.Take(order)
	}
	if k.saved = k.orders.All(); settings.Redis.URL == "" {
		return nil
	}
	o, err := quietRedisOptions(settings, d.now)
	if err == nil {
		k.conn, err = redisconn.Open(redisconn.Options{URL: o.URL, Password: o.Password, SentinelPassword: o.SentinelPassword, TLS: o.TLS, Prefix: o.Prefix})
	}
	if err == nil {
		k.redis = breakerstore.New(k.conn)
	}
	return err
}

func (k *breakerKeeper) close() {
	if k.redis != nil {
		k.conn.Close()
	}
}

// guard has a gate obey these and all later orders.
func (k *breakerKeeper) guard(gate *enforcer.Gate) {
	k.gate.Store(gate)
	_ = k.apply() // The status shows a failure.
}

// apply takes the orders to the gate and the disk.
func (k *breakerKeeper) apply() error {
	if gate := k.gate.Load(); gate != nil {
		for _, order := range k.orders.All() {
			backstage.Of(gate).SetBreakerOrder(order)
		}
	}
	k.saving.Lock()
	defer k.saving.Unlock()
	orders := k.orders.All()
	if slices.Equal(orders, k.saved) {
		return nil
	}
	err := saveJSON(k.folder, breakersFile, &breakersRecord{compat.Breakers.Version(), orders})
	if k.fileErr.Store(&err); err == nil {
		k.saved = orders
	}
	return err
}

// share takes later orders from Redis, and leaves its own there.
func (k *breakerKeeper) share(ctx context.Context) error {
	if k.redis == nil {
		return nil
	}
	circuits, err := k.redis.Exchange(ctx, k.now(), &k.orders)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if k.redisErr.Store(&err); err == nil {
		k.circuits.Store(&circuits)
	}
	return err
}

// run works until the context ends. The gate follows Redis by itself, and sooner. The status shows what fails.
func (k *breakerKeeper) run(ctx context.Context) {
	for more := true; more; more = wake.After(ctx, time.Second) {
		_ = k.share(ctx)
		_ = k.apply()
	}
}
