package gateconfig

import (
	"github.com/levee/levee/enforcer"
	"github.com/levee/levee/internal/config"
)

func webSockets(from *config.GateWebSockets) enforcer.WebSockets {
	return enforcer.WebSockets{
		Routes: from.Routes, Sites: from.Sites, TypeField: from.TypeField, SocketIO: from.SocketIO, Types: from.Types,
		Join: from.Join, JoinTimeout: from.JoinTimeout, MaxMessageBytes: from.MaxMessageBytes, MessageTimeout: from.MessageTimeout,
		IdleTimeout: from.IdleTimeout, AllowOpaque: from.AllowOpaque,
	}
}
