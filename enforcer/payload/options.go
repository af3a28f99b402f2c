package payload

// Options make a [Checker]. Each zero value means the default.
type Options struct {
	// MaxDepth bounds the nesting of objects and arrays, by default 10, and MaxKeys the keys of each object, by default 50.
	MaxDepth, MaxKeys int
	// PassTexts are whole messages that pass unchecked, whatever their case. The default is "ping" and "pong", which are not JSON.
	PassTexts []string
	// PassBinary lets binary messages that are not JSON pass. Those that are meet the checks, since many servers read both kinds alike.
	PassBinary bool

	// A message must satisfy all Schemas and Rules that fit its type.
	Schemas []Schema
	Rules   []Rule
	// MaxCost bounds the work of each rule on one message, in CEL's units. The default is 10,000.
	MaxCost int
	// ShowRuleErrors adds CEL's own words to the error for a rule that could not be evaluated.
	// They may quote the message, so this is for trying rules on messages of your own.
	ShowRuleErrors bool

	SDP        SDP
	Candidates Candidates
}

// Schema is a JSON Schema for messages.
type Schema struct {
	// Name is unique, and is given in errors.
	Name string
	// Types, if any, are the only types of message that it is for.
	Types []string
	// JSON is of draft 2020-12 or 07. It may refer only to its own parts, and not in a circle.
	JSON string
}

// Rule is a condition on messages.
type Rule struct {
	// Name is unique, and is given in errors.
	Name string
	// Types, if any, are the only types of message that it is for.
	Types []string
	// Require is a CEL expression that must be true. It sees the parsed message, the int message_bytes,
	// and the strings message_type, site, user, device, tenant and tier.
	Require string
}

// SDP says where session descriptions are, and what they may hold.
type SDP struct {
	// Skip turns off the checks of both descriptions and candidates.
	Skip bool
	// Paths are keys joined by dots, in which "*" is any key and arrays take no step.
	// The default is a key "sdp" at any of the first three levels.
	Paths []string
	// MaxBytes is by default 64 KiB, and MaxLineBytes, which also bounds a candidate, 4 KiB.
	MaxBytes, MaxLineBytes int
	// Codecs are the names that a=rtpmap may give, by default those that browsers offer. Others are cut out.
	// The formats that only serve a codec, such as rtx, need no entry.
	Codecs []string
}

// Candidates says where trickled ICE candidates are, and where any candidate may point.
type Candidates struct {
	// Paths are as in [SDP]. The default is a key "candidate" or "candidates" at any of the first three levels,
	// where a text that is nothing like a candidate passes, unless the message's type says that it is one.
	Paths []string
	// Allow and Deny hold networks and classes. The narrowest network that holds an address decides, and otherwise its class.
	// Unless they are listed here, public, private and mdns are allowed,
	// and loopback, link_local, metadata, multicast, reserved and hostname are denied.
	Allow, Deny []string
	// Ports are the allowed ports and ranges, by default "443" and "1024-65535".
	Ports []string
}
