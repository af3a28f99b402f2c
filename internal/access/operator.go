// Package access says who may use the API and the console: accounts, tokens, sessions and the throttle on log-ins.
package access

import (
	"cmp"
	"fmt"
)

// Role is what an operator may do.
type Role string

// A peer, which only a token can be, reads the exported bans. A viewer reads everything, and an admin also changes things.
const (
	Peer   Role = "peer"
	Viewer Role = "viewer"
	Admin  Role = "admin"
)

// ParseRole reads a role's name.
func ParseRole(text string) (Role, error) {
	if role := Role(text); role == Peer || role == Viewer || role == Admin {
		return role, nil
	}
	return "", fmt.Errorf("%.40q is not a role; use viewer or admin, or peer for a token", text)
}

// Covers reports whether the role may do all that another may.
func (r Role) Covers(needed Role) bool {
	return r == Admin || r == Viewer && (needed == Viewer || needed == Peer) || r == Peer && needed == Peer
}

// Credential is how an operator proved who they are.
type Credential string

// The kinds of credential.
const (
	Password   Credential = "password"
	NamedToken Credential = "token"
	// SharedToken is the data folder's or the config's. It proves no name.
	SharedToken Credential = "shared token"
	// Files stands for a command that changed the data folder itself.
	Files Credential = "files"
	// Signal stands for whoever may send the process one.
	Signal Credential = "signal"
)

// Operator is whoever made a request.
type Operator struct {
	Name string     `json:"name"`
	Role Role       `json:"role"`
	By   Credential `json:"credential"`
	// grant changes when the credential is replaced, which ends what was opened with it.
	grant string
}

// Author gives the name to put on a change. A claimed one counts only where the credential has none of its own.
func (o Operator) Author(claimed string) string {
	if o.By == SharedToken {
		return cmp.Or(claimed, o.Name)
	}
	return o.Name
}
