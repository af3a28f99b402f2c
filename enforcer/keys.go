package enforcer

import (
	"net/netip"

	"github.com/levee/levee/enforcer/internal/limit"
)

// keyspaces keep the limiter's uses apart.
type keyspaces struct {
	quota, soft, allowance, previews, answers, inFlight  limit.Hasher
	voice, hot, device, devicePass, newDevices, breakers limit.Hasher
}

func newKeyspaces(secret []byte) keyspaces {
	root := limit.NewHasher(secret)
	return keyspaces{
		quota: root.Text("quota"), soft: root.Text("soft"), allowance: root.Text("allowance"),
		previews: root.Text("previews"), answers: root.Text("answers"), inFlight: root.Text("in flight"),
		voice: root.Text("voice"), hot: root.Text("hot"), breakers: root.Text("breakers"),
		device: root.Text("device"), devicePass: root.Text("device pass"), newDevices: root.Text("new devices"),
	}
}

// sender adds the request's user to a key, or without one its address.
func (q *request) sender(keys limit.Hasher) limit.Hasher {
	if user := q.event.User; user != "" {
		return keys.Text(q.site.name).Text(user)
	}
	return keys.Address(q.event.Client)
}

// voice is a client's weight in what all clients together show. One holder of IPv6 addresses often has a whole /48.
func (g *Gate) voice(client netip.Addr) uint64 {
	if client.Unmap().Is4() {
		return uint64(g.keys.voice.Address(client).Key())
	}
	return uint64(g.keys.voice.Network(client).Key())
}
