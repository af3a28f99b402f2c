package schemas

// GateOutcome is what a levee gate did with a request. It is empty where no gate spoke.
type GateOutcome string

// The outcomes of a request at a gate.
const (
	// GateAllowed let the request through, with or without a soft limit in force.
	GateAllowed GateOutcome = "allowed"
	// GateOverQuota answered 429 for a quota or a soft limit.
	GateOverQuota GateOutcome = "over_quota"
	// GateCrowded answered 429 for a count that many clients share, or a quota that was tightened, which is no evidence against this one.
	GateCrowded GateOutcome = "crowded"
	// GateChallenged really served a puzzle page.
	GateChallenged GateOutcome = "challenged"
	// GateThrottled answered 429 in place of a puzzle, as for APIs, feeds, git and POSTs.
	GateThrottled GateOutcome = "throttled"
	// GateSolved accepted the answer to a challenge and gave a pass.
	GateSolved GateOutcome = "solved"
	// GatePassed let the request through on a pass.
	GatePassed GateOutcome = "passed"
	// GateBanned answered 403.
	GateBanned GateOutcome = "banned"
	// GateStalled cut off a slow header or body.
	GateStalled GateOutcome = "stalled"
	// GateListed answered 403 for an address that a reputation feed lists.
	GateListed GateOutcome = "listed"
	// GateShed turned a request away because the origin had too many, which is no evidence against this client.
	GateShed GateOutcome = "shed"
	// GateCircuitOpen turned a request away because a circuit breaker was open, which is no evidence either.
	GateCircuitOpen GateOutcome = "circuit_open"
	// GateMalformed refused a WebSocket message that failed a check, or closed a socket that broke the protocol.
	GateMalformed GateOutcome = "malformed"
)

// Known reports whether the outcome is one of the constants. Readers treat any other as empty.
func (g GateOutcome) Known() bool {
	switch g {
	case GateAllowed, GateOverQuota, GateCrowded, GateChallenged, GateThrottled, GateSolved, GatePassed, GateBanned, GateStalled,
		GateListed, GateShed, GateCircuitOpen, GateMalformed:
		return true
	}
	return false
}

// Notice is a gate's account of a change that it made by itself, such as opening a circuit.
type Notice struct {
	// Rule names the kind of change in lower case, as in "breaker.opened".
	Rule string
	// Summary is one sentence with numbers. It quotes nothing from a request.
	Summary string
}
