package payload

import (
	"cmp"
	"errors"
	"slices"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/interpreter"

	"github.com/levee/levee/enforcer"
)

const mostRuleLetters = 4096

type rule struct {
	scope
	program cel.Program
}

// environment is made when the first rule needs it, and not at every start.
var environment = sync.OnceValues(func() (*cel.Env, error) {
	options := []cel.EnvOption{
		cel.Variable("message", cel.DynType), cel.Variable("message_bytes", cel.IntType),
		ext.Strings(), cel.OptionalTypes(), cel.CrossTypeNumericComparisons(true), cel.ParserExpressionSizeLimit(mostRuleLetters),
		cel.ASTValidators(cel.ValidateRegexLiterals(), cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals()),
	}
	for _, name := range [...]string{"message_type", "site", "user", "device", "tenant", "tier"} {
		options = append(options, cel.Variable(name, cel.StringType))
	}
	return cel.NewEnv(options...)
})

func variablesOf(m *enforcer.Message, value any) map[string]any {
	return map[string]any{
		"message": value, "message_bytes": len(m.Data), "message_type": m.Type,
		"site": m.Site, "user": m.User, "device": m.Device, "tenant": m.Tenant, "tier": m.Tier,
	}
}

func compileRules(from []Rule, maxCost int, m *mistakes) (rules []rule) {
	if len(from) == 0 || m.tooMany("rules", len(from), mostEntries) {
		return nil
	}
	env, err := environment()
	if err != nil {
		m.add("rules", "%w", err)
		return nil
	}
	names := map[string]bool{}
	for i, r := range from {
		compiled, place := rule{scope: m.scope(at("rules", i), r.Name, r.Types, names)}, at("rules", i)+".require"
		ast, issues := env.Compile(r.Require)
		if issues.Err() != nil {
			// Later ones mostly follow from the first.
			first := issues.Errors()[0]
			m.add(place, "rule %q, at %d:%d: %s", r.Name, max(first.Location.Line(), 1), max(first.Location.Column(), 0)+1, first.Message)
			continue
		}
		if result := ast.OutputType(); !result.IsAssignableType(cel.BoolType) {
			m.add(place, "rule %q gives %s, and must give true or false", r.Name, result)
			continue
		}
		compiled.program, err = env.Program(ast, cel.CostTracking(sizedCosts{}), cel.CostLimit(uint64(maxCost)), cel.EvalOptions(cel.OptOptimize))
		if err != nil {
			m.add(place, "rule %q: %w", r.Name, err)
		}
		rules = append(rules, compiled)
	}
	return rules
}

// check passes on none of CEL's errors, which quote keys and values.
func (r rule) check(variables map[string]any) cause {
	result, _, err := r.program.Eval(variables)
	if _, stopped := errors.AsType[interpreter.EvalCancelledError](err); stopped {
		return ruleCost
	}
	holds, ok := result.(types.Bool)
	if err != nil || !ok {
		return ruleError
	}
	if !holds {
		return ruleBroken
	}
	return ""
}

// errorOfRule evaluates a rule that has erred once more, for the words that check leaves out.
func (c *Checker) errorOfRule(name string, m *enforcer.Message) error {
	value, _ := build(m.Data) // It has been built before.
	r := c.rules[slices.IndexFunc(c.rules, func(r rule) bool { return r.name == name })]
	_, _, err := r.program.Eval(variablesOf(m, value))
	return cmp.Or(err, errors.New("it gives neither true nor false"))
}

// sizedCosts charges for the work that CEL counts as one step: calls on values whose type it did not know
// when it compiled them, as are all of a message's, and comparisons of what lies deep in lists and maps.
// It charges less for contains, which CEL prices too high to search a large description once.
type sizedCosts struct{}

func (sizedCosts) CallCost(function, overload string, args []ref.Val, _ ref.Val) *uint64 {
	compares := function == operators.Equals || function == operators.NotEquals
	switch {
	case function == operators.In && args[1].Type() == types.ListType:
		return new(weight(args[1]))
	case compares && isContainer(args[0]) && isContainer(args[1]):
		return new(weight(args[0]) + weight(args[1]))
	case compares || overload == "" || function == overloads.Size || function == overloads.Contains:
		cost := uint64(1)
		for _, arg := range args {
			if arg.Type() == types.StringType {
				cost += weight(arg) - 1
			}
		}
		return &cost
	}
	return nil
}

func isContainer(value ref.Val) bool {
	return value.Type() == types.ListType || value.Type() == types.MapType
}

func weight(value ref.Val) uint64 {
	const bytesPerUnit = 100
	total := uint64(1)
	switch value := value.(type) {
	case types.String:
		total += uint64(len(value) / bytesPerUnit)
	case traits.Mapper:
		for keys := value.Iterator(); keys.HasNext() == types.True; {
			total += weight(value.Get(keys.Next()))
		}
	case traits.Lister:
		for items := value.Iterator(); items.HasNext() == types.True; {
			total += weight(items.Next())
		}
	}
	return total
}
