package reputation

import (
	"bytes"
	"errors"
	"testing"
	"time"

	"github.com/levee/levee/enforcer/internal/challenge/redisclaims"
	"github.com/levee/levee/enforcer/internal/redisvalues"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/compat/fixture"
	"github.com/levee/levee/internal/redisconn"
	"github.com/levee/levee/internal/testenv"
)

// The fixture has a device's record, and the claim on an answered challenge.
func TestFixture(t *testing.T) {
	server, ctx := testenv.StartRedis(t), t.Context()
	conn, err := redisconn.Open(redisconn.Options{URL: server.URL()})
	fixture.Must(t, err)
	defer conn.Close()
	values, claims := redisvalues.New(conn), redisclaims.New(conn)
	keys, saved := []string{keyOf(7)}, record{score: 12.5, behaved: 3, passed: 4, blamed: 5, paid: 1.5}
	describe := func(r record, answered bool) any {
		return []any{r.score, r.behaved, r.passed, r.blamed, r.paid, answered}
	}
	read := func(dump []byte) any {
		server.Do("FLUSHALL")
		fixture.LoadRedis(t, server.Client, "", dump)
		texts, err := values.Get(ctx, keys)
		fixture.Must(t, err)
		r, _ := parseRecord(texts[0])
		first, err := claims.Claim(ctx, "ticket", time.Hour)
		fixture.Must(t, err)
		return describe(r, !first)
	}
	dump := fixture.Check(t, fixture.Sample{Name: "redis-values", Formats: []compat.Format{compat.RedisValues}, Read: read, Write: func() ([]byte, any) {
		_, err := claims.Claim(ctx, "ticket", time.Hour)
		fixture.Must(t, errors.Join(err, values.Put(ctx, []redisvalues.Write{{Key: keys[0], Value: saved.text(), Keep: time.Hour}})))
		return fixture.DumpRedis(t, server.Client, ""), describe(saved, true)
	}})
	fixture.Holds(t, "a longer value", read(bytes.ReplaceAll(dump, []byte("\"\n"), []byte(" added\"\n"))), describe(saved, true))
	server.Do("SET", "{levee}:"+keys[0], "2 newer")
	_, err = values.Get(ctx, keys)
	fixture.WantNewer(t, err, compat.RedisValues)
}
