package socket

import (
	"bytes"

	"github.com/gobwas/ws"
)

// maxAttachments bounds the frames that one packet's cost pays for.
const maxAttachments = 256

// Attachments makes one message of a Socket.IO packet and the binary data that it announces.
// An origin hangs up if it gets either without the other.
type Attachments struct {
	owed, bytes int
	passes      bool
}

// Expect is told of each message that is no attachment, with its size and its fate.
func (a *Attachments) Expect(r *Reading, size int, passes bool) {
	if r.isPacket {
		*a = Attachments{owed: min(r.attachments, maxAttachments), bytes: size, passes: passes}
	}
}

// Take reports whether a message is an attachment that is due, and if so whether its packet passed.
func (a *Attachments) Take(m *Message) (taken, passes bool) {
	// A client that cannot send binary data sends "b" and Base64.
	if a.owed == 0 || m.Op != ws.OpBinary && !bytes.HasPrefix(m.Payload, []byte("b")) {
		return false, false
	}
	a.owed, a.bytes = a.owed-1, a.bytes+len(m.Payload)
	return true, a.passes
}

// Room gives how large the next message may be, if a packet and its attachments may have maxBytes together.
func (a *Attachments) Room(maxBytes int) int {
	if a.owed == 0 {
		return maxBytes
	}
	return max(maxBytes-a.bytes, 0)
}
