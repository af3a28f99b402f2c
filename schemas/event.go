package schemas

import (
	"net/netip"
	"time"
)

// EventVersion is the value of the "levee" key that marks levee's own JSON event.
const EventVersion = 1

// Event is one request or message as a gateway saw it. Text the source did not give is empty.
//
// The strings of a parsed event may share memory with a whole block of the log, so clone any that you keep.
type Event struct {
	// Time is the stamp of the access line itself.
	Time time.Time
	// Site is the host the request asked for, in lower case and without a port.
	Site string

	// Client is the sender's address, behind any trusted proxies, never IPv4-mapped and without a zone.
	Client netip.Addr
	// ClientName replaces Client where the log gives a host name. It is never resolved.
	ClientName string
	// Proxy is the trusted peer that forwarded the request, if there was one.
	Proxy netip.Addr
	// ClientUnverified says that the sender could have chosen Client, so it cannot justify a ban.
	ClientUnverified bool

	User   string
	Device string
	Tenant string
	Tier   string
	// Authenticated says that the source vouches for User, Device, Tenant and Tier. Otherwise they are claims.
	Authenticated bool

	// MessageType names the message of a protocol other than HTTP, such as "join" or "offer".
	MessageType string
	Method      string
	// Path keeps its percent-encoding and has no scheme, host or query.
	Path string
	// Query is what followed the question mark. It is never stored.
	Query string
	// Referer is never stored.
	Referer string

	// Status is 0 when there was no response.
	Status int
	// Refused marks an answer that a levee gate gave in place of the origin.
	Refused       bool
	RequestBytes  int64
	ResponseBytes int64
	// Duration counts only when HasDuration is set, because zero is a real value.
	Duration         time.Duration
	HasDuration      bool
	UpstreamStatus   int
	UpstreamDuration time.Duration

	Agent          string
	TLSFingerprint string
	TraceID        string

	// Gate is what a levee gate did with the request. Like the fields after it, it is read only from levee's
	// own event and never from a gateway's log, where a client could have put it.
	//
	// With GateAllowed or GatePassed, a Status of 0 says that the gate did not see the origin's answer.
	Gate GateOutcome
	// Pass is a short id of the valid pass that the request showed or earned, whatever the outcome.
	Pass string
	// Decision is the id of the decision that the request met at the gate, also where a pass let it through.
	// For an address feed it is "feed:" and the name.
	Decision string
	// Deliberate says that the gate has ruled out that another site's page made a browser send the request.
	// Without it, no number of unanswered challenges bans a sender that claims to be a browser.
	Deliberate bool
	// Note marks a gate's account of a request that the gateway's log reports too. It counts as an outcome at
	// the gate and never as a request, so that nothing is counted twice.
	//
	// An auth hook whose gateway's log feeds the pipeline sends only notes, and none for GateAllowed. A proxy,
	// a middleware, or a hook without such a log sends every request, and no notes.
	Note bool

	// ExcessSYNs, if above 0, makes the event a packet filter's report and no request: in one second, so many attempts
	// to connect from Client were beyond their limit. Refused says that they were dropped. Their source may be forged.
	ExcessSYNs int64
	// WholeNetwork says that the limit was that of Client's /24 or /48.
	WholeNetwork bool

	// Notice, if it has a rule, makes the event an entry for the audit and no request. It is about the User, or else the
	// Device, or else the Client, which is 0.0.0.0 if it is about nobody. Such an event is also a Note.
	Notice Notice
}

// IsReport reports whether the event stands for no request at all, being a packet filter's report or a gate's notice.
func (e *Event) IsReport() bool { return e.ExcessSYNs > 0 || e.Notice.Rule != "" }

// Sender is the subject that the event counts against: its address, its /64, or its host name.
func (e *Event) Sender() Subject {
	if !e.Client.IsValid() {
		return Subject{Kind: KindHost, ID: e.ClientName}
	}
	return AddressSubject(e.Client)
}
