package redisstore

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/levee/levee/internal/actions/store"
	"github.com/levee/levee/internal/actions/store/internal/codec"
	"github.com/levee/levee/internal/compat"
	"github.com/levee/levee/schemas"
)

// A value is the format, a kind, the stamp from which it may be erased, and then:
//
//	a decision: the address and claim for its suspect key as sized strings, and the body
//	a lift:     nothing; it takes the place of its decision
//	a standing: the stamps of its latest event and of its pardon, and the body
//	visitors:   the stamp of its writing, a spare one, and a page
//
// A later release may add kinds, which are left to it until they end.
// Stamps are digits of fixed width, because Lua's numbers cannot hold nanoseconds. scripts/common.lua has the same layout.
const (
	kindDecision, kindLift, kindStanding, kindVisitors = "d", "l", "s", "v"

	stampSize = 21
	headSize  = 2 + stampSize
	rankSize  = 2 * stampSize
	sizeBytes = 4

	// unknownLiftMemory is how long a lift waits for a decision that has not been seen.
	unknownLiftMemory = 7 * 24 * time.Hour
)

// format is the digit of the version.
var format = strconv.Itoa(compat.RedisDecisions.Version())

// checkFormat refuses the digits of a version that is too new.
func checkFormat(digits string) error {
	version, _ := strconv.Atoi(digits) // Anything else is no version.
	return compat.RedisDecisions.Check(version)
}

var errDamaged = errors.New("it holds a value that levee did not write")

// value is an encoded decision, lift or standing.
type value string

// entries are values by key. A key is "d" and a decision's id, "s" and a standing's site and subject, or "v" and a page's name.
type entries map[string]value

func stamp(t time.Time) string {
	const yearZero, year10000 = -62167219200, 253402300800
	return fmt.Sprintf("%012d%09d", min(max(t.Unix(), yearZero), year10000)-yearZero, t.Nanosecond())
}

func (v value) kind() string  { return string(v[1:2]) }
func (v value) until() string { return string(v[2:headSize]) }
func (v value) rank() string  { return string(v[headSize:headSize+rankSize]) + v.until() }

func (v value) isRanked() bool { return v.kind() == kindStanding || v.kind() == kindVisitors }

func (v value) isKnown() bool {
	return v.isRanked() || v.kind() == kindDecision || v.kind() == kindLift
}

func liftUntil(until string) value { return value(format + kindLift + until) }

// check makes the other methods safe to call.
func (v value) check(key string) error {
	switch {
	case v != "" && string(v[:1]) != format:
		return cmp.Or(checkFormat(string(v[:1])), errDamaged)
	case len(v) < headSize:
		return errDamaged
	case !v.isKnown() && strings.HasPrefix(key, v.kind()):
		return nil
	case strings.HasPrefix(key, kindDecision) && (v.kind() == kindDecision || v.kind() == kindLift),
		strings.HasPrefix(key, v.kind()) && v.isRanked() && len(v) >= headSize+rankSize:
		return nil
	}
	return errDamaged
}

// merge gives what a key holds once it has had both values, in either order. scripts/write.lua does the same.
func merge(old, next value) value {
	switch {
	case old == "":
		return next
	case old.kind() == kindLift || next.kind() == kindLift:
		return liftUntil(max(old.until(), next.until()))
	case old.isRanked() && next.rank() < old.rank(), old.kind() == kindDecision && next.until() < old.until():
		return old
	}
	return next
}

func (e entries) add(key string, v value) { e[key] = merge(e[key], v) }

func appendSized(to []byte, text string) []byte {
	return append(binary.BigEndian.AppendUint32(to, uint32(len(text))), text...)
}

// cutPair takes two sized strings off the front.
func cutPair(text string) (first, second, rest string, err error) {
	var pair [2]string
	for i := range pair {
		if len(text) < sizeBytes {
			return "", "", "", errDamaged
		}
		size := uint64(binary.BigEndian.Uint32([]byte(text[:sizeBytes])))
		if text = text[sizeBytes:]; size > uint64(len(text)) {
			return "", "", "", errDamaged
		}
		pair[i], text = text[:size], text[size:]
	}
	return pair[0], pair[1], text, nil
}

// encode gives a change's decisions and standings. Its lifts depend on what the writer remembers.
func encode(values *codec.Codec, change *store.Change) (entries, error) {
	type strike struct {
		subject schemas.Subject
		ends    time.Time
	}
	encoded, struckAt := entries{}, map[strike]string{}
	for i := range change.Put {
		d := &change.Put[i]
		body, err := values.Decision(*d)
		if err != nil {
			return nil, err
		}
		address, claim := claimOf(d)
		head := appendSized(appendSized([]byte(format+kindDecision+stamp(d.Expires)), address), claim)
		encoded.add(kindDecision+d.ID, value(append(head, body...)))
		key := strike{d.Subject, d.Expires.UTC()}
		struckAt[key] = max(struckAt[key], stamp(d.Start))
	}
	for _, s := range change.Standings {
		body, err := values.Standing(s)
		if err != nil {
			return nil, err
		}
		// A standing does not say when it was earned, but the decision that came with it does.
		pardoned := stamp(s.PardonedAt)
		latest := max(pardoned, stamp(s.AmendedAt), struckAt[strike{s.Subject, s.CleanSince.UTC()}])
		encoded.add(standingKey(&s), value(format+kindStanding+stamp(s.ForgetAt)+latest+pardoned+string(body)))
	}
	return encoded, nil
}

func standingKey(s *store.Standing) string {
	return kindStanding + strconv.Quote(s.Site) + s.Subject.String()
}

func (v value) decode(values *codec.Codec, into any) (err error) {
	body := string(v[headSize:])
	if v.kind() == kindStanding {
		body = body[rankSize:]
	} else if _, _, body, err = cutPair(body); err != nil {
		return err
	}
	if err := values.Decode([]byte(body), into); err != nil {
		return fmt.Errorf("%w: %w", errDamaged, err)
	}
	return nil
}

// state decodes what lasts beyond now.
func (e entries) state(values *codec.Codec, now time.Time) (state store.State, err error) {
	after := stamp(now)
	for _, v := range e {
		switch {
		case v.until() <= after:
		case v.kind() == kindDecision:
			state.Decisions = append(state.Decisions, schemas.Decision{})
			err = v.decode(values, &state.Decisions[len(state.Decisions)-1])
		case v.kind() == kindStanding:
			state.Standings = append(state.Standings, store.Standing{})
			err = v.decode(values, &state.Standings[len(state.Standings)-1])
		}
		if err != nil {
			return store.State{}, err
		}
	}
	slices.SortFunc(state.Decisions, func(a, b schemas.Decision) int { return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.ID, b.ID)) })
	slices.SortFunc(state.Standings, func(a, b store.Standing) int {
		return cmp.Or(cmp.Compare(a.Site, b.Site), cmp.Compare(a.Subject.String(), b.Subject.String()))
	})
	return state, nil
}
