package redisstore

import (
	"context"
	"encoding/json"
	"time"
)

// Contents is what a Redis holds of levee's.
type Contents struct {
	Entries int
	// Enforcers counts those that are reporting.
	Enforcers int
}

// Survey checks the format of what Redis holds, and writes nothing.
func Survey(ctx context.Context, options Options) (Contents, error) {
	c, err := newClient(options)
	if err != nil {
		return Contents{}, err
	}
	defer c.redis.Close()
	h, err := c.head(ctx)
	if err != nil {
		return Contents{}, err
	}
	contents := Contents{Entries: h.entries}
	roster, err := c.scanRoster(ctx)
	for _, text := range roster {
		var e rosterEntry
		if json.Unmarshal([]byte(text), &e) == nil && time.Since(e.Time) <= silentAfter {
			contents.Enforcers++
		}
	}
	return contents, err
}

// Use is some commands that levee sends about one key, or about those that match Pattern.
// Their arguments pass the server's checks of rights, and are such that none would change anything.
type Use struct {
	Key, Pattern string
	Writes       bool
	Commands     [][]any
}

// Uses lists what a follower sends, and what a [Store] and a gate send besides.
func Uses(prefix string, store, gate bool) []Use {
	c := &client{options: Options{Prefix: prefix}}
	use := func(key string, writes bool, commands ...[]any) Use {
		return Use{Key: key, Pattern: key, Writes: writes, Commands: commands}
	}
	const none = "levee has no such field"
	hset := func(key string) []any { return []any{"hset", key, none, "", "a field without a value"} }
	xadd := func(key string) []any { return []any{"xadd", key, "NOMKSTREAM", "not an id", none, ""} }
	set := func(key string) []any { return []any{"set", key, "", "PX", "not a time"} }
	entries, changes, roster, due := c.key("entries"), c.key("changes"), c.key("enforcers"), c.key("due")
	uses := []Use{
		use(entries, false, []any{"hmget", entries, none}, []any{"hlen", entries}, []any{"hscan", entries, "not a cursor"}),
		use(changes, false, []any{"xread", "STREAMS", changes, "$"}),
		use(roster, true, hset(roster), []any{"hdel", roster, none}, []any{"pexpire", roster, "not a time"}),
	}
	if store {
		suspect := use(c.suspectKey(none), true, set(c.suspectKey(none)), []any{"del", c.suspectKey(none)})
		suspect.Pattern = c.suspectKey("*")
		uses = append(uses, suspect,
			use(entries, true, []any{"eval", "return 0", 1, entries}, []any{"evalsha", none, 1, entries}, hset(entries)),
			use(changes, true, xadd(changes), []any{"xtrim", changes, "MAXLEN", "not a length"}),
			use(due, true, []any{"zadd", due, "not a score", none}, []any{"zrem", due, none}))
	}
	if gate {
		answered := use(c.key("answered:"+none), true, set(c.key("answered:"+none)))
		answered.Pattern = c.key("answered:*")
		uses = append(uses, answered, use(c.key("limits"), true, xadd(c.key("limits"))))
	}
	return uses
}
