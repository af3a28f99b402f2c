// Package redisboard lets gates share their counts through one short Redis stream.
package redisboard

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/levee/levee/enforcer/internal/limit"
	"github.com/levee/levee/internal/redisconn"
)

const (
	// keepFor is how long a post stays, and the stream after its last post.
	keepFor = 2 * time.Second
	// maxPosts bounds one read.
	maxPosts = 4096
	field    = "b"
)

// Board is a [limit.Board] for one Syncer.
type Board struct {
	redis *redisconn.Conn
	key   string
	// posted is our last post. All before it have been read.
	posted postID
}

// New makes a board whose exchanges are bounded by the connection's timeout.
func New(conn *redisconn.Conn) *Board { return &Board{redis: conn, key: conn.Key("limits")} }

// Exchange posts a batch and reads the new posts, in one round trip. Calls must not overlap.
// The next turn is the retry. A cluster's client may still post twice, which the batch's number makes harmless.
func (b *Board) Exchange(ctx context.Context, batch []byte) ([]limit.Post, error) {
	ctx, cancel := context.WithTimeout(ctx, b.redis.Timeout)
	defer cancel()
	// Redis's own clock, as it shows in ids, trims the stream and ages the posts.
	oldest := postID{millis: max(b.posted.millis-keepFor.Milliseconds(), 0)}
	tx := b.redis.TxPipeline()
	news := tx.XRangeN(ctx, b.key, "("+b.posted.String(), "+", maxPosts)
	added := tx.XAdd(ctx, &redis.XAddArgs{Stream: b.key, MinID: oldest.String(), Values: []any{field, batch}})
	tx.PExpire(ctx, b.key, keepFor)
	if _, err := tx.Exec(ctx); err != nil {
		return nil, b.redis.Describe(err)
	}
	// Reading on from our own post skips it, skips a backlog beyond the bound, and follows a new server's clock.
	b.posted = parseID(added.Val())
	posts := make([]limit.Post, 0, len(news.Val()))
	for _, message := range news.Val() {
		age := time.Duration(b.posted.millis-parseID(message.ID).millis) * time.Millisecond
		if text, _ := message.Values[field].(string); age <= keepFor {
			posts = append(posts, limit.Post{Batch: []byte(text), Age: age})
		}
	}
	return posts, nil
}

// postID is a stream entry's id.
type postID struct {
	millis   int64
	sequence uint64
}

func parseID(text string) (id postID) {
	millis, sequence, _ := strings.Cut(text, "-")
	id.millis, _ = strconv.ParseInt(millis, 10, 64)
	id.sequence, _ = strconv.ParseUint(sequence, 10, 64)
	return id
}

func (id postID) String() string { return fmt.Sprintf("%d-%d", id.millis, id.sequence) }
