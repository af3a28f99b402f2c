package breakerstore

import (
	"bytes"
	"errors"
	"testing"

	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/internal/compat/fixture"
	"github.com/levee/levee/internal/control"
	"github.com/levee/levee/internal/redisconn"
	"github.com/levee/levee/internal/testenv"
)

func TestFixture(t *testing.T) {
	server, circuit, order := testenv.StartRedis(t), fixture.Fill[Circuit](), fixture.Fill[control.BreakerOrder]()
	conn, err := redisconn.Open(redisconn.Options{URL: server.URL()})
	fixture.Must(t, err)
	defer conn.Close()
	s := New(conn)
	order.Force = control.BreakerOpen
	want := []any{map[string]Circuit{"upstream": circuit}, []control.BreakerOrder{order}}
	read := func(dump []byte) any {
		server.Do("FLUSHALL")
		fixture.LoadRedis(t, server.Client, "", dump)
		var orders Orders
		circuits, err := s.Exchange(t.Context(), circuit.Seen, &orders)
		if fixture.Must(t, err); !bytes.Equal(fixture.DumpRedis(t, server.Client, ""), dump) {
			t.Error("reading has changed Redis")
		}
		return []any{circuits, orders.All()}
	}
	dump := fixture.Check(t, fixture.Sample{Name: "redis-breakers", Formats: []compat.Format{compat.Breakers}, Read: read, Write: func() ([]byte, any) {
		var orders Orders
		orders.Take(order)
		_, err := s.Exchange(t.Context(), circuit.Seen, &orders)
		fixture.Must(t, errors.Join(err, s.Put(t.Context(), "upstream", circuit)))
		return fixture.DumpRedis(t, server.Client, ""), want
	}})
	fixture.Holds(t, "with additions, Redis", read(bytes.ReplaceAll(dump, []byte(`{\"`), []byte(`{\"added\":1,\"`))), want)
}
