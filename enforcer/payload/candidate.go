package payload

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// discardPort stands in where there is no port yet, and in a TCP candidate that only dials.
const discardPort = 9

func isPlaceholder(address string) bool { return address == "0.0.0.0" || address == "::" }

func portOf(text string) (uint16, bool) {
	port, err := strconv.ParseUint(text, 10, 16)
	return uint16(port), err == nil
}

// mayBeCandidate is false only for a text in which no parser would find one: each needs a transport and a port.
func mayBeCandidate(text string) bool {
	text = strings.ToLower(text)
	hasTransport := strings.Contains(text, "udp") || strings.Contains(text, "tcp") || strings.Contains(text, "tls")
	return hasTransport && strings.ContainsFunc(text, unicode.IsDigit) || strings.Contains(text, "candidate:") || strings.Contains(text, "{")
}

// isCandidateType knows the usual types of the messages that trickle candidates.
func isCandidateType(name string) bool {
	name = strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(name))
	return slices.Contains([]string{"candidate", "candidates", "ice", "icecandidate", "newicecandidate", "trickle"}, name)
}

// checkTrickled is given a candidate that came on its own.
func (p *sdpPolicy) checkTrickled(text string) finding {
	if len(text) > p.maxLine {
		return finding{cause: sdpLine}
	}
	line := strings.TrimRight(text, "\r\n")
	value := strings.TrimPrefix(strings.TrimPrefix(line, "a="), "candidate:")
	if line == "" || value == "end-of-candidates" {
		return finding{}
	}
	found := p.targets.checkCandidate(value)
	if found.instead != "" {
		found.instead = line[:len(line)-len(value)] + found.instead
	}
	return found
}

// The fields of a candidate, from RFC 8839. Pairs of a name and a value follow them.
const (
	foundationField = iota
	componentField
	transportField
	priorityField
	addressField
	portField
	typField
	typeField
	fixedFields
)

func isCandidate(fields []string) bool {
	if len(fields) < fixedFields {
		return false
	}
	_, componentErr := strconv.ParseUint(fields[componentField], 10, 16)
	_, priorityErr := strconv.ParseUint(fields[priorityField], 10, 32)
	_, hasPort := portOf(fields[portField])
	// Some servers leave the foundation empty.
	return componentErr == nil && priorityErr == nil && hasPort && !slices.Contains(fields[componentField:fixedFields], "") &&
		fields[typField] == "typ" && slices.Contains([]string{"host", "srflx", "prflx", "relay"}, fields[typeField])
}

// checkCandidate is given what follows "candidate:".
func (t *targets) checkCandidate(value string) finding {
	fields := strings.Split(strings.TrimRight(value, " "), " ")
	if strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }) || !isCandidate(fields) {
		return finding{cause: candidateSyntax}
	}
	dials, hidden := false, false
	for i := fixedFields; i+1 < len(fields); i++ {
		switch name, next := fields[i], fields[i+1]; {
		case name == "tcptype":
			dials = next == "active" && strings.EqualFold(fields[transportField], "tcp")
		case strings.EqualFold(name, "raddr") && !isPlaceholder(next) && !t.allowsAddress(next):
			// Nothing is sent there, so the candidate is good without it. Browsers hide theirs in the same way.
			fields[i+1], hidden = "0.0.0.0", true
			if i+3 < len(fields) && fields[i+2] == "rport" {
				fields[i+3] = "0"
			}
		}
	}
	port, _ := portOf(fields[portField])
	switch {
	case !t.allowsAddress(fields[addressField]):
		return finding{cause: candidateAddress}
	case !t.allowsPort(port) && (!dials || port != discardPort && port != 0):
		return finding{cause: candidatePort}
	case hidden:
		return finding{candidateAddress, strings.Join(fields, " ")}
	}
	return finding{}
}

// mend cuts the refused candidates out of a description. The default candidate, to which a peer without ICE sends, becomes the placeholder.
func (t *targets) mend(d *description) cause {
	for i, line := range d.lines {
		var found finding
		if value, ok := attribute(line, "candidate"); ok {
			if found = t.checkCandidate(value); found.instead != "" {
				found.instead = "a=candidate:" + found.instead
			}
		} else if value, ok := attribute(line, "rtcp"); ok {
			found = t.checkRTCP(strings.Fields(value))
		} else if line[0] == 'c' {
			found = finding{t.checkConnection(strings.Fields(line[2:])), "c=IN IP4 0.0.0.0"}
		} else if line[0] == 'm' {
			found = t.checkMedia(strings.Fields(line))
		}
		if found.cause == candidateSyntax || found.cause == sdpSyntax {
			return found.cause
		} else if found.cause != "" {
			d.replace(i, found.instead, found.cause)
		}
	}
	return ""
}

// checkConnection is given the fields of "IN IP4 192.0.2.1".
func (t *targets) checkConnection(fields []string) cause {
	if len(fields) != 3 {
		return sdpSyntax
	}
	if address := fields[2]; !isPlaceholder(address) && !t.allowsAddress(address) {
		return candidateAddress
	}
	return ""
}

func (t *targets) checkDefaultPort(text string) cause {
	port, ok := portOf(text)
	if !ok {
		return sdpSyntax
	}
	if port != 0 && port != discardPort && !t.allowsPort(port) {
		return candidatePort
	}
	return ""
}

func (t *targets) checkRTCP(fields []string) finding {
	if len(fields) == 0 {
		return finding{cause: sdpSyntax}
	}
	why := t.checkDefaultPort(fields[0])
	if len(fields) > 1 {
		why = cmp.Or(why, t.checkConnection(fields[1:]))
	}
	return finding{why, "a=rtcp:9 IN IP4 0.0.0.0"}
}

func (t *targets) checkMedia(fields []string) finding {
	if len(fields) < 4 {
		return finding{cause: sdpSyntax}
	}
	// A range of ports, as in "5000/2", is no part of WebRTC.
	why := t.checkDefaultPort(fields[1])
	if why != candidatePort {
		return finding{cause: why}
	}
	fields[1] = strconv.Itoa(discardPort)
	return finding{why, strings.Join(fields, " ")}
}
