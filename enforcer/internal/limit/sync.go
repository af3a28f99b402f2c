package limit

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/wake"
)

const (
	// SyncEvery is the time between a gate's turns.
	SyncEvery = 100 * time.Millisecond
	// A key that is running out fast asks for early turns. A few may come minGap apart, and the rest meanGap.
	minGap     = time.Millisecond
	meanGap    = 5 * time.Millisecond
	quickTurns = 20
	retryEvery = time.Second
	// reportEvery bounds the traffic to 20,000 reports a second, however many turns they go in.
	reportEvery = 50 * time.Microsecond
	maxReports  = int(SyncEvery / reportEvery)
	maxPeers    = 256
	// peerLife is how long a silent gate is counted. It outlasts the posts that could repeat its batches.
	peerLife = 5 * time.Second
)

// Board is where gates post their batches for each other. Package redisboard has one.
type Board interface {
	// Exchange posts a batch, and gives what was posted since the last call, in an order that is the same for all gates.
	// It may lose or repeat posts, and may include the caller's own. It must end by itself, and not keep the batch.
	Exchange(ctx context.Context, batch []byte) ([]Post, error)
}

// Post is a batch, and how long it has been on the board.
type Post struct {
	Batch []byte
	Age   time.Duration
}

// SyncStats describe a Syncer. The counts are totals since its start.
type SyncStats struct {
	// Gates is how many gates were lately heard, with this one.
	Gates int
	// Turns counts exchanges, and Failures those of them that failed.
	Turns, Failures uint64
	// Sent and Heard count reports on keys, and Unreadable the batches that were damaged or of another version.
	Sent, Heard, Unreadable uint64
}

// Syncer shares a limiter's counts with other gates. While the board is away, the limiter goes on alone.
type Syncer struct {
	limiter *Limiter
	board   Board
	id      uint64

	gates                                    atomic.Int32
	turns, failures, sent, heard, unreadable atomic.Uint64

	mu        sync.Mutex // held for a turn
	batch     []byte
	lastTurn  time.Time
	ahead     time.Duration // of one turn in each meanGap
	nextShard int
	peers     map[uint64]peer
	met       uint8

	// newer is the error for the latest batch that was too new. mu guards both.
	newer   error
	newerAt time.Time
}

type peer struct {
	number  uint64
	heardAt time.Time
	bit     uint8
}

// NewSyncer makes a limiter keep news for other gates, at 40 more bytes a key. A limiter has at most one Syncer.
func NewSyncer(l *Limiter, board Board) *Syncer {
	for i := range l.shards {
		s := &l.shards[i]
		s.Lock()
		size := len(s.entries)
		s.contests, s.ordinary.places, s.pressing.places = make([]contest, size), make([]int32, size), make([]int32, size)
		s.Unlock()
	}
	y := &Syncer{limiter: l, board: board, id: rand.Uint64(), peers: map[uint64]peer{}}
	y.countGates(time.Time{})
	return y
}

// Run takes turns until ctx ends. If set, changed is called with the error when they begin to fail, and with nil
// when they work again.
func (y *Syncer) Run(ctx context.Context, now func() time.Time, changed func(error)) {
	for failing := false; ; {
		err := y.Sync(ctx, now())
		if ctx.Err() != nil {
			return
		}
		if failing != (err != nil) && changed != nil {
			changed(err)
		}
		if failing = err != nil; failing && !errors.Is(err, compat.ErrNewer) {
			wake.By(ctx, retryEvery, nil)
			continue
		}
		gap := y.gap()
		wake.By(ctx, gap, nil)
		wake.By(ctx, SyncEvery-gap, y.limiter.urgent)
	}
}

// gap is the least time from the last turn to the next.
func (y *Syncer) gap() time.Duration {
	y.mu.Lock()
	defer y.mu.Unlock()
	if y.ahead < quickTurns*meanGap {
		return minGap
	}
	return meanGap
}

// Sync takes one turn. A batch that fails is not sent again, since it may have arrived.
// While some gate is too new the error is [compat.ErrNewer], and the turn has worked with the others.
func (y *Syncer) Sync(ctx context.Context, now time.Time) error {
	y.mu.Lock()
	defer y.mu.Unlock()
	defer y.countGates(now)
	y.collect(now)
	posts, err := y.board.Exchange(ctx, y.batch)
	if err != nil {
		y.failures.Add(1)
		return err
	}
	for _, post := range posts {
		if err := y.apply(post, now); err != nil {
			if y.unreadable.Add(1); errors.Is(err, compat.ErrNewer) {
				y.newer, y.newerAt = fmt.Errorf("another gate's counts are %w", err), now
			}
		}
	}
	if now.Sub(y.newerAt).Abs() > peerLife {
		y.newer = nil
	}
	return y.newer
}

// Stats does not wait for a turn to end.
func (y *Syncer) Stats() SyncStats {
	return SyncStats{
		Gates: int(y.gates.Load()), Turns: y.turns.Load(), Failures: y.failures.Load(),
		Sent: y.sent.Load(), Heard: y.heard.Load(), Unreadable: y.unreadable.Load(),
	}
}

// collect fills the batch, urgent keys first. What does not fit stays queued, and goes on adding up.
func (y *Syncer) collect(now time.Time) {
	passed := min(max(now.Sub(y.lastTurn), minGap), SyncEvery)
	most := int(passed / reportEvery)
	y.ahead = min(max(y.ahead-passed, 0)+meanGap, quickTurns*meanGap)
	y.lastTurn, y.batch = now, appendHeader(y.batch[:0], y.id, y.turns.Add(1))
	left := most
	for _, urgent := range [...]bool{true, false} {
		for i := 0; i < shardCount && left > 0; i++ {
			var count int
			y.nextShard = (y.nextShard + 1) % shardCount
			y.batch, count = y.limiter.shards[y.nextShard].drain(y.batch, urgent, left, now.UnixNano())
			left -= count
		}
	}
	y.sent.Add(uint64(most - left))
}

func (y *Syncer) apply(post Post, now time.Time) error {
	gate, number, data, err := readHeader(post.Batch)
	if err != nil || gate == y.id {
		return err
	}
	from, known := y.peers[gate]
	if number <= from.number || !known && len(y.peers) == maxPeers {
		return nil
	}
	if !known {
		from.bit, y.met = y.met, y.met+1
	}
	from.number, from.heardAt = number, now
	y.peers[gate] = from
	delay, gates := int64(min(max(post.Age, 0), MaxPeriod)), int32(len(y.peers)+1)
	var r report
	for count := 0; hasReport(data); count++ {
		if data, err = r.read(data); err != nil || count == maxReports {
			return errBadBatch
		}
		y.limiter.shards[shardOf(r.id)].hear(&r, from.bit, delay, now.UnixNano(), gates)
		y.heard.Add(1)
	}
	return nil
}

func (y *Syncer) countGates(now time.Time) {
	for gate, p := range y.peers {
		if now.Sub(p.heardAt).Abs() > peerLife {
			delete(y.peers, gate)
		}
	}
	gates := int32(len(y.peers) + 1)
	y.gates.Store(gates)
	// A gate that seems alone still reports, for the one that is about to start.
	y.limiter.gates.Store(max(gates, 2))
}
