package daemon

func (d *Daemon) addWebSocketWarnings(l *warningList) {
	if !d.gate.isProxy() && len(d.settings.Load().Gate.WebSockets.Routes) > 0 {
		l.add("websockets", "gate.websockets does nothing here, since an auth hook never sees a WebSocket's messages; it needs gate.upstream")
	}
}
