package schemas

import (
	"fmt"
	"slices"
)

// Action is a step of the ladder. A greater value is a harder step.
type Action uint8

// The steps of the ladder.
const (
	Allow Action = iota
	Limit
	Challenge
	Ban
)

var actionNames = [...]string{"allow", "limit", "challenge", "ban"}

func (a Action) String() string {
	if int(a) >= len(actionNames) {
		return fmt.Sprintf("action(%d)", uint8(a))
	}
	return actionNames[a]
}

// MarshalText gives the action's name.
func (a Action) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText reads an action's name.
func (a *Action) UnmarshalText(text []byte) error {
	index := slices.Index(actionNames[:], string(text))
	if index < 0 {
		return fmt.Errorf("%.40q is not one of allow, limit, challenge and ban", text)
	}
	*a = Action(index)
	return nil
}
