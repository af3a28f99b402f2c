package admin

import "github.com/levee/levee/schemas"

// WebSockets has the counts of enforcer.WebSocketStats.
type WebSockets struct {
	Open     int                                       `json:"open"`
	Guarded  int                                       `json:"guarded"`
	Messages map[string]map[schemas.GateOutcome]uint64 `json:"messages,omitempty"`
	Faults   map[string]uint64                         `json:"faults,omitempty"`
	Closed   map[string]uint64                         `json:"closed,omitempty"`
	Spared   uint64                                    `json:"spared"`
}

// Outcomes adds up the messages of all types.
func (w *WebSockets) Outcomes() map[schemas.GateOutcome]uint64 {
	totals := map[schemas.GateOutcome]uint64{}
	for _, counts := range w.Messages {
		for outcome, count := range counts {
			totals[outcome] += count
		}
	}
	return totals
}

func (m emitter) webSockets(w *WebSockets) {
	m.emit("gate_websockets", "Open WebSockets.", float64(w.Open))
	m.emit("gate_websockets_guarded", "Open WebSockets on guarded routes.", float64(w.Guarded))
	m.emit("gate_websocket_spared_total", "Refusals and closings left undone, for an exempt client or an observed site.", float64(w.Spared))
	for kind, counts := range w.Messages {
		for outcome, count := range counts {
			m.emit("gate_websocket_messages_total", "Clients' messages by what the gate did with them.", float64(count), "type", kind, "outcome", string(outcome))
		}
	}
	for cause, count := range w.Faults {
		m.emit("gate_websocket_faults_total", "Messages that failed a check.", float64(count), "cause", cause)
	}
	for reason, count := range w.Closed {
		m.emit("gate_websockets_closed_total", "WebSockets that the gate closed.", float64(count), "reason", reason)
	}
}
