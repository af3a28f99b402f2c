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
)

const (
	// pageSize is how many entries or addresses one command handles, which bounds how long it holds up Redis.
	pageSize = 256
	// blockFor is how long a follower waits on a quiet stream before it checks that the stream is still the same.
	blockFor = 500 * time.Millisecond
	// noBlock is negative because zero would block forever.
	noBlock          = -1
	changesPerRead   = 32
	snapshotAttempts = 3
)

var errGap = errors.New("its stream of changes was trimmed, or it has lost data")

// position is a point in the history. The offset counts the bytes of all changes, and is the stream's id. The mark is a
// hash over all changes, which tells apart two histories that have the same offset after a flush or a failover.
type position struct {
	offset uint64
	mark   string
}

// head is what Redis says of itself at one instant.
type head struct {
	position
	// entries also counts what a later release says of itself.
	entries int
	// open names the large change that is partly applied, and beat changes while some writer is up to date.
	open, beat string
}

var headFields = []string{"#format", "#offset", "#mark", "#open", "#beat", "#pruned"}

func (c *client) head(ctx context.Context) (head, error) {
	// These fields share the entries' hash, so that neither can be lost without the other.
	tx := c.redis.TxPipeline()
	fields, size := tx.HMGet(ctx, c.key("entries"), headFields...), tx.HLen(ctx, c.key("entries"))
	if _, err := tx.Exec(ctx); err != nil {
		return head{}, err
	}
	h, texts := head{entries: int(size.Val())}, make([]string, len(fields.Val()))
	for i, field := range fields.Val() {
		if text, ok := field.(string); ok {
			texts[i] = text
			h.entries--
		}
	}
	if err := checkFormat(texts[0]); err != nil {
		return head{}, err
	}
	h.offset, _ = strconv.ParseUint(texts[1], 10, 64) // It is absent until the first change.
	h.mark, h.open, h.beat = texts[2], texts[3], texts[4]
	return h, nil
}

// reader goes through the stream of changes.
type reader struct {
	*client
	at    *position
	visit func(key string, v value) error
	// passed, if set, is told of each position reached.
	passed func(position)
}

// read takes some changes up to an offset, and reports whether there were any.
func (r reader) read(ctx context.Context, block time.Duration, upTo uint64) (bool, error) {
	after := strconv.FormatUint(r.at.offset, 10) + "-0"
	streams, err := r.redis.XRead(ctx, &redis.XReadArgs{Streams: []string{r.key("changes"), after}, Count: changesPerRead, Block: block}).Result()
	if errors.Is(err, redis.Nil) {
		return false, nil
	}
	if err != nil || len(streams) == 0 {
		return false, err
	}
	for _, message := range streams[0].Messages {
		offset, err := strconv.ParseUint(strings.TrimSuffix(message.ID, "-0"), 10, 64)
		if err != nil || message.Values["after"] != r.at.mark || offset > upTo {
			return false, errGap
		}
		packed, _ := message.Values["entries"].(string)
		if err := r.unpack(packed); err != nil {
			return false, err
		}
		r.at.offset = offset
		if r.at.mark, _ = message.Values["mark"].(string); r.passed != nil {
			r.passed(*r.at)
		}
		if offset == upTo {
			break
		}
	}
	return len(streams[0].Messages) > 0, nil
}

func (r reader) unpack(packed string) error {
	for packed != "" {
		key, text, rest, err := cutPair(packed)
		if err != nil {
			return err
		}
		// The copies keep one entry from holding on to the whole batch.
		key, v := strings.Clone(key), value(strings.Clone(text))
		if err := v.check(key); err != nil {
			return err
		}
		if err := r.visit(key, v); err != nil {
			return err
		}
		packed = rest
	}
	return nil
}

// catchUp reads as far as the present head. It gives errGap unless that head descends from where the reader was.
func (r reader) catchUp(ctx context.Context) (head, error) {
	h, err := r.head(ctx)
	for more := true; err == nil && more && r.at.offset < h.offset; {
		more, err = r.read(ctx, noBlock, h.offset)
	}
	if err == nil && *r.at != h.position {
		err = errGap
	}
	return h, err
}

// snapshot gives the entries as they were at the head that it gives. It scans them a page at a time, and then
// lays over them the changes made meanwhile. finish, if set, is called to complete a large change that is under way.
func (c *client) snapshot(ctx context.Context, finish func(context.Context, string) error) (all entries, h head, err error) {
	for range snapshotAttempts {
		if all, h, err = c.trySnapshot(ctx, finish); !errors.Is(err, errGap) {
			return all, h, err
		}
	}
	return nil, head{}, fmt.Errorf("no snapshot in %d attempts: %w", snapshotAttempts, err)
}

func (c *client) trySnapshot(ctx context.Context, finish func(context.Context, string) error) (entries, head, error) {
	h, err := c.head(ctx)
	if err != nil {
		return nil, head{}, err
	}
	all, at := make(entries, h.entries), h.position
	others, err := c.scan(ctx, all)
	changes := reader{client: c, at: &at, visit: func(key string, v value) error { all[key] = v; return nil }}
	for err == nil {
		if h, err = changes.catchUp(ctx); err != nil || h.open == "" || finish == nil {
			break
		}
		err = finish(ctx, h.open)
	}
	if err == nil && len(all)+others < h.entries {
		// The scan moved to another server, where its cursor means something else.
		err = errGap
	}
	return all, h, err
}

// scan also counts the fields that a later release has added to the head.
func (c *client) scan(ctx context.Context, into entries) (others int, err error) {
	added := map[string]bool{}
	for cursor := uint64(0); ; {
		pairs, next, err := c.redis.HScan(ctx, c.key("entries"), cursor, "", pageSize).Result()
		if err != nil {
			return 0, err
		}
		for i := 0; i+1 < len(pairs); i += 2 {
			switch key, v := pairs[i], value(pairs[i+1]); {
			case !strings.HasPrefix(key, "#"):
				if err := v.check(key); err != nil {
					return 0, err
				}
				into[key] = v
			case !slices.Contains(headFields, key):
				added[key] = true
			}
		}
		if cursor = next; cursor == 0 {
			return len(added), nil
		}
	}
}
