package config

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/levee/levee/schemas"
)

// scalar reads a value by the type of its field, never by the type that YAML guesses for it.
func (d *decoder) scalar(node *yaml.Node, into reflect.Value, tags reflect.StructTag) error {
	text := strings.TrimSpace(node.Value)
	switch {
	case node.Kind != yaml.ScalarNode:
		return fmt.Errorf("want a single value, not %s", shape(node))
	case !strings.HasPrefix(node.Tag, "!!") || node.Tag == "!!binary":
		return errors.New("YAML tags are not supported; put a value that begins with ! in quotes")
	case isNull(node) || text == "":
		return errors.New("has no value; give one or remove it")
	case strings.ContainsRune(text, '\ufffd'):
		return errors.New("is not valid text; save the file as UTF-8")
	case node.Style == 0 && strings.IndexAny(text, "“”‘’„") == 0:
		return errors.New("is in curly quotes; use straight ones")
	}
	var value any
	var err error
	switch into.Interface().(type) {
	case netip.Prefix:
		value, err = ParsePrefix(text)
	case schemas.Subject:
		// Any text is an id, so user:a, user:b would otherwise pass for one user.
		if node.Style == 0 && strings.Contains(text, ",") {
			return errors.New("put a list in [brackets], or an id with a comma in quotes")
		}
		value, err = schemas.ParseSubject(text)
	case time.Duration:
		value, err = readDuration(text, tags)
	case int:
		value, err = bounded(text, tags, parseInteger)
	case float64:
		value, err = readNumber(text, tags)
	case bool:
		value, err = parseBool(text)
	default:
		value, err = d.text(node.Value, tags)
	}
	if err == nil {
		into.Set(reflect.ValueOf(value).Convert(into.Type()))
	}
	return err
}

// readDuration suggests milliseconds where the key takes them.
func readDuration(text string, tags reflect.StructTag) (time.Duration, error) {
	if number, err := parseNumber(text); err == nil && number > 0 && strings.HasSuffix(tags.Get("min"), "ms") {
		return 0, fmt.Errorf("%.40[1]s needs a unit, as in %.40[1]sms or %.40[1]ss", text)
	}
	return bounded(text, tags, ParseDuration)
}

// readNumber points out a percentage where a share is wanted.
func readNumber(text string, tags reflect.StructTag) (float64, error) {
	number, err := bounded(text, tags, parseNumber)
	if err != nil && tags.Get("max") == "1" {
		if percent, _ := parseNumber(strings.TrimRight(text, "% ")); percent >= 1 && percent <= 100 {
			err = fmt.Errorf("%w; for %g%% write %.6g", err, percent, percent/100)
		}
	}
	return number, err
}

func bounded[T int | float64 | time.Duration](text string, tags reflect.StructTag, parse func(string) (T, error)) (T, error) {
	value, err := parse(text)
	if err != nil {
		return 0, err
	}
	if least, err := parse(tags.Get("min")); err == nil && value < least {
		return 0, fmt.Errorf("%.40s is below the minimum of %s", text, tags.Get("min"))
	}
	if most, err := parse(tags.Get("max")); err == nil && value > most {
		return 0, fmt.Errorf("%.40s is above the maximum of %s", text, tags.Get("max"))
	}
	return value, nil
}

func parseNumber(text string) (float64, error) {
	number, err := strconv.ParseFloat(strings.ReplaceAll(text, "_", ""), 64)
	if err != nil || math.IsNaN(number) || math.IsInf(number, 0) {
		return 0, fmt.Errorf("%.40q is not a number such as 2500 or 1.5", text)
	}
	return number, nil
}

func parseInteger(text string) (int, error) {
	number, err := parseNumber(text)
	// In much of the world 5.000 is five thousand, so it must not be read as five.
	_, fraction, _ := strings.Cut(text, ".")
	switch {
	case err != nil || number != math.Trunc(number) || fraction == "000":
		return 0, fmt.Errorf("%.40q is not a whole number such as 2500", text)
	case math.Abs(number) > math.MaxInt32:
		return 0, fmt.Errorf("%.40s is too large", text)
	}
	return int(number), nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return false, fmt.Errorf("%.40q is not true or false", text)
}

// parseChoice also takes true for on and false for off, which is how YAML 1.1 tools rewrite them.
func parseChoice(text string, choices []string) (string, error) {
	choice := strings.ToLower(strings.TrimSpace(text))
	if on, err := parseBool(choice); err == nil {
		if choice = "off"; on {
			choice = "on"
		}
	}
	if slices.Contains(choices, choice) {
		return choice, nil
	}
	if choice == "on" {
		return "", fmt.Errorf("%s does not say how far to go; choose one of %s", text, strings.Join(choices, ", "))
	}
	return "", fmt.Errorf("%.40q is not one of %s", text, strings.Join(choices, ", "))
}

// ParsePrefix reads a network in CIDR form, or one address.
func ParsePrefix(text string) (netip.Prefix, error) {
	text = strings.TrimSpace(text)
	prefix, err := netip.ParsePrefix(text)
	if addr, addrErr := netip.ParseAddr(text); addrErr == nil {
		prefix, err = netip.PrefixFrom(addr, addr.BitLen()), nil
	}
	if err != nil {
		return netip.Prefix{}, fmt.Errorf("%.60q is not an address or a network such as 10.0.0.0/8", text)
	}
	// Clients are never IPv4-mapped, so a mapped prefix would match none.
	if prefix = prefix.Masked(); prefix.Addr().Is4In6() {
		prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
	}
	return prefix, nil
}
