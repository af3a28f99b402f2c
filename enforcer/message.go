package enforcer

import (
	"errors"

	"github.com/levee/levee/enforcer/internal/socket"
	"github.com/levee/levee/schemas"
)

// Message is one whole WebSocket message from a client.
type Message struct {
	// Type is the kind that the guard read from the message, such as "join", or "other".
	Type string
	// Binary is false for a text message.
	Binary bool
	// Data is the payload, without any prefix of Socket.IO's. A checker must neither change nor keep it.
	Data []byte
	// Site is the site's name. The rest is what [Identity] learned when the connection opened, and may be empty.
	Site, User, Device, Tenant, Tier string
}

// MessageChecker judges the content of messages. The package enforcer/payload has one.
type MessageChecker interface {
	// CheckMessage returns nil to let a message pass. Its error, best a [*MessageError], never quotes the message.
	// It is called from many goroutines, and must not wait for the network.
	CheckMessage(m Message) error
}

// MessageError says why a message may not pass as it is.
type MessageError struct {
	// Cause is one of a few fixed words, such as "json_depth". It labels a metric.
	Cause string
	// Rule is the name that the config gives to the rule or schema at fault, if there is one.
	Rule string
	// Blameless marks what honest clients send too, such as a candidate on a forbidden network.
	// The message is held back, but the connection stays open and nothing counts against the sender.
	Blameless bool
	// Instead, if set on a blameless error, is the message without what was refused, and passes in its place.
	Instead []byte
}

func (e *MessageError) Error() string {
	if e.Rule != "" {
		return e.Cause + ": " + e.Rule
	}
	return e.Cause
}

func messageFrom(sender *schemas.Event, site string) Message {
	return Message{Site: site, User: sender.User, Device: sender.Device, Tenant: sender.Tenant, Tier: sender.Tier}
}

// examine takes a message as the dialect has read it.
func (r *socketRules) examine(m Message, unreadable error) error {
	switch {
	case errors.Is(unreadable, socket.ErrAmbiguous), unreadable != nil && !r.AllowOpaque:
		return &MessageError{Cause: unreadable.Error()}
	case r.Checker == nil, r.SocketIO && len(m.Data) == 0:
		return nil
	}
	return r.Checker.CheckMessage(m)
}
