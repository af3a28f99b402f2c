package enforcer

import (
	"strings"
	"testing"

	"github.com/levee/levee/internal/testenv"
	"github.com/levee/levee/schemas"
)

func TestCloseEndsTheConnectionsOfAllParts(t *testing.T) {
	server := testenv.StartRedis(t)
	clients := func() int { return strings.Count(server.Client.ClientList(t.Context()).Val(), "\n") }
	before := clients()
	r := deviceRig(t, Devices{}, ByDevice, func(o *Options) { o.Redis.URL, o.Policy.Breakers = server.URL(), []Breaker{{Name: "upstream"}} })
	r.behave(2, "phone")
	r.impose(suspect, schemas.Challenge)
	r.earnPass(suspect)
	eventually(t, "every part has used Redis", func() bool {
		keys := strings.Join(server.Client.Keys(t.Context(), "*").Val(), " ")
		return strings.Contains(keys, ":limits") && strings.Contains(keys, ":answered:") && strings.Contains(keys, ":device:") &&
			r.Stats().Breakers[0].Shared && clients() > before
	})
	r.Close()
	eventually(t, "the connections are closed", func() bool { return clients() == before })
}
