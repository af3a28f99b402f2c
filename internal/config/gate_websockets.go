package config

import (
	"slices"
	"strings"
	"time"
)

// GateWebSockets says on which WebSockets the proxy reads the client's messages, and how.
type GateWebSockets struct {
	Routes          []string      `yaml:"routes" format:"route" doc:"Routes whose WebSockets are guarded. Without any, none is."`
	Sites           []string      `yaml:"sites" format:"name" doc:"Only on these sites."`
	TypeField       string        `yaml:"type_field" doc:"Where a JSON message has its type. Dots lead inwards, and a number into an array. By default type."`
	SocketIO        bool          `yaml:"socket_io" doc:"Take the name of a Socket.IO event for the type."`
	Types           []string      `yaml:"types" doc:"Types to tell apart, beside those that the config names elsewhere. Any other is called other."`
	Join            []string      `yaml:"join" doc:"Types of which one must pass within join_timeout. Without any, there is no such deadline."`
	JoinTimeout     time.Duration `yaml:"join_timeout" min:"1s" doc:"A socket that has not joined is closed after this."`
	IdleTimeout     time.Duration `yaml:"idle_timeout" min:"1s" doc:"A socket whose client sends no frame, not even a pong, is closed after this. By default never."`
	MaxMessageBytes int           `yaml:"max_message_bytes" min:"128" max:"16777216" doc:"A larger message closes its socket."`
	MessageTimeout  time.Duration `yaml:"message_timeout" min:"1s" doc:"Time from a message's first byte to its last."`
	AllowOpaque     bool          `yaml:"allow_opaque" doc:"Let messages whose type cannot be read, such as binary ones and batches, pass as other."`
	Checks          GatePayload   `yaml:"checks" doc:"Checks of what messages hold."`
}

func defaultWebSockets() GateWebSockets {
	return GateWebSockets{JoinTimeout: 10 * time.Second, MaxMessageBytes: 128 << 10, MessageTimeout: 30 * time.Second}
}

func (d *decoder) checkWebSockets(w *GateWebSockets, sites []Site) {
	const key = "gate.websockets"
	if len(w.Routes) == 0 && len(w.Types)+len(w.Join) > 0 {
		d.report(key+".routes", "is required, since no other WebSocket is read")
	}
	if len(w.Routes) > maxQuotaEntries {
		d.report(key+".routes", "has more than %d", maxQuotaEntries)
	}
	if len(w.Join) == 0 && w.JoinTimeout != defaultWebSockets().JoinTimeout {
		d.report(key+".join", "is required with join_timeout")
	}
	switch {
	case w.TypeField == "":
	case w.SocketIO:
		d.report(key+".type_field", "means nothing with socket_io, where the type is the event's name")
	case slices.Contains(strings.Split(w.TypeField, "."), "") || strings.ContainsAny(w.TypeField, "[]") || strings.HasPrefix(w.TypeField, "$."):
		d.report(key+".type_field", "must be names or numbers with dots between them, such as meta.type or 0")
	}
	for _, list := range [...]struct {
		key   string
		names []string
	}{{key + ".types", w.Types}, {key + ".join", w.Join}} {
		for i, name := range list.names {
			if name == "" || name == "*" || strings.Contains(name, ",") {
				d.report(at(list.key, i), "%.80q is not one type; put a list in [brackets]", name)
			}
		}
	}
	d.checkSiteNames(key+".sites", w.Sites, sites)
	d.checkPayload(&w.Checks, w.Routes)
}
