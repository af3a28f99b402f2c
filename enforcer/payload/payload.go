// Package payload checks what WebSocket messages hold: the shape of their JSON, JSON Schemas, CEL rules,
// and WebRTC's session descriptions and candidates. It resolves and contacts nothing, and its errors quote no message.
//
// It is apart from enforcer so that a service without these checks links neither CEL nor an SDP parser.
package payload

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/levee/levee/enforcer"
)

// A cause names a check that failed. The empty one means none.
type cause string

const (
	jsonSyntax    cause = "json_syntax"
	jsonEncoding  cause = "json_encoding"
	jsonTrailing  cause = "json_trailing"
	jsonDuplicate cause = "json_duplicate_key"
	jsonDepth     cause = "json_depth"
	jsonKeys      cause = "json_keys"
	jsonNumber    cause = "json_number"

	schemaBroken cause = "schema"
	ruleBroken   cause = "rule"
	ruleError    cause = "rule_error"
	ruleCost     cause = "rule_cost"

	sdpSize        cause = "sdp_size"
	sdpLine        cause = "sdp_line"
	sdpSyntax      cause = "sdp_syntax"
	sdpFingerprint cause = "sdp_fingerprint"
	sdpCodec       cause = "sdp_codec"

	candidateSyntax  cause = "candidate_syntax"
	candidateAddress cause = "candidate_address"
	candidatePort    cause = "candidate_port"
)

// fault gives the error for a cause. No client chooses its browser's codecs or its host's interfaces,
// and a rule that cannot be evaluated is as likely its author's slip, so those are blameless.
func (c cause) fault(rule string) *enforcer.MessageError {
	blameless := c == sdpCodec || c == candidateAddress || c == candidatePort || c == ruleError || c == ruleCost
	return &enforcer.MessageError{Cause: string(c), Rule: rule, Blameless: blameless}
}

// The bounds of the options.
const (
	mostDepth   = 100
	mostKeys    = 1000
	mostCost    = 100_000
	mostEntries = 64
)

// Checker is an [enforcer.MessageChecker]. It never changes, so new options need a new one.
type Checker struct {
	limits      limits
	passTexts   []string
	passBinary  bool
	signalling  *signalling
	schemas     []schema
	rules       []rule
	showsErrors bool
}

// New compiles the options. Its error joins one for each mistake, which begins with a place such as "rules[2].require: ".
func New(o Options) (*Checker, error) {
	var m mistakes
	c := &Checker{
		limits:    limits{depth: m.number("max_depth", o.MaxDepth, 10, mostDepth), keys: m.number("max_keys", o.MaxKeys, 50, mostKeys)},
		passTexts: slices.Clone(orElse(o.PassTexts, "ping", "pong")), passBinary: o.PassBinary, showsErrors: o.ShowRuleErrors,
		schemas: compileSchemas(o.Schemas, &m),
		rules:   compileRules(o.Rules, m.number("max_cost", o.MaxCost, 10_000, mostCost), &m),
	}
	if !o.SDP.Skip {
		c.signalling = newSignalling(&o.SDP, &o.Candidates, &m)
	}
	if len(m) > 0 {
		return nil, errors.Join(m...)
	}
	return c, nil
}

// CheckMessage returns nil or an [*enforcer.MessageError], which [Options.ShowRuleErrors] may wrap.
func (c *Checker) CheckMessage(m enforcer.Message) error {
	if m.Binary && c.passBinary && !isDocument(m.Data) || slices.ContainsFunc(c.passTexts, func(text string) bool { return bytes.EqualFold([]byte(text), m.Data) }) {
		return nil
	}
	if why := c.limits.check(m.Data); why != "" {
		return why.fault("")
	}
	var mended *enforcer.MessageError
	if c.signalling != nil {
		if mended = c.signalling.check(&m, c.limits); mended != nil && !mended.Blameless {
			return mended
		}
	}
	switch fault := cmp.Or(c.checkContent(&m), mended); {
	case fault == nil:
		return nil
	case c.showsErrors && fault.Cause == string(ruleError):
		return fmt.Errorf("%w: %w", fault, c.errorOfRule(fault.Rule, &m))
	default:
		return fault
	}
}

// checkContent builds the message's value only if a schema or a rule is for its type.
func (c *Checker) checkContent(m *enforcer.Message) *enforcer.MessageError {
	if !slices.ContainsFunc(c.schemas, func(s schema) bool { return s.fits(m) }) && !slices.ContainsFunc(c.rules, func(r rule) bool { return r.fits(m) }) {
		return nil
	}
	value, why := build(m.Data)
	if why != "" {
		return why.fault("")
	}
	for _, s := range c.schemas {
		if s.fits(m) && s.resolved.Validate(value) != nil {
			return schemaBroken.fault(s.name)
		}
	}
	var undecided *enforcer.MessageError
	variables := variablesOf(m, value)
	for _, r := range c.rules {
		if !r.fits(m) {
			continue
		}
		// A rule that errs must not shield the sender from a later one that it breaks. One that ran out of cost has taken enough time.
		if why := r.check(variables); why == ruleBroken || why == ruleCost {
			return why.fault(r.name)
		} else if why != "" && undecided == nil {
			undecided = why.fault(r.name)
		}
	}
	return undecided
}

// scope is what a schema and a rule have in common.
type scope struct {
	name  string
	types []string
}

func (s scope) fits(m *enforcer.Message) bool {
	return len(s.types) == 0 || slices.ContainsFunc(s.types, func(name string) bool { return strings.EqualFold(name, m.Type) })
}

// mistakes gathers all that is wrong with the options.
type mistakes []error

func (m *mistakes) add(place, format string, args ...any) {
	*m = append(*m, fmt.Errorf("%s: %w", place, fmt.Errorf(format, args...)))
}

func (m *mistakes) number(place string, value, fallback, most int) int {
	if value < 0 || value > most {
		m.add(place, "%d is not between 1 and %d", value, most)
	}
	return cmp.Or(value, fallback)
}

func (m *mistakes) tooMany(place string, count, most int) bool {
	if count > most {
		m.add(place, "has more than %d entries", most)
	}
	return count > most
}

func (m *mistakes) scope(place, name string, types []string, taken map[string]bool) scope {
	if name == "" || taken[name] {
		m.add(place+".name", "needs a name that no other has")
	}
	taken[name] = true
	return scope{name, slices.Clone(types)}
}

func at(list string, index int) string { return fmt.Sprintf("%s[%d]", list, index) }

func orElse(list []string, fallback ...string) []string {
	if len(list) == 0 {
		return fallback
	}
	return list
}
