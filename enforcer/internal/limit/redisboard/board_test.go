package redisboard

import (
	"testing"

	"github.com/levee/levee/internal/redisconn"
	"github.com/levee/levee/internal/testenv"
)

func TestOldPostsAreSkippedAndTrimmed(t *testing.T) {
	server := testenv.StartRedis(t)
	conn, err := redisconn.Open(redisconn.Options{URL: server.URL()})
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	board := New(conn)
	// Ids far ahead of the server's clock stop it for the stream.
	server.Do("xadd", board.key, "9000000000000-0", field, "old")
	server.Do("xadd", board.key, "9000000004000-0", field, "recent")
	server.Do("xadd", board.key, "9000000005000-0", field, "new")
	posts, err := board.Exchange(t.Context(), []byte("ours"))
	if err != nil || len(posts) != 2 || string(posts[0].Batch) != "recent" || posts[0].Age.Seconds() != 1 {
		t.Fatalf("got %v, %v", posts, err)
	}
	posts, err = board.Exchange(t.Context(), []byte("ours again"))
	if length := server.Client.XLen(t.Context(), board.key).Val(); err != nil || len(posts) != 0 || length != 4 {
		t.Errorf("got %v, %v, and %d posts are kept, want 4", posts, err, length)
	}
}
