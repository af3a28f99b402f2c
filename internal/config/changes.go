package config

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"
)

// Fingerprints gives each key's value in a form that is safe to keep and to show: numbers, lengths of time,
// switches and choices as they are, and anything else, which may hold a secret or an address, through hash.
func (c *Config) Fingerprints(hash func(key, value string) string) map[string]string {
	prints := map[string]string{}
	var walk func(section reflect.Value, prefix string)
	walk = func(section reflect.Value, prefix string) {
		for field, value := range section.Fields() {
			key := join(prefix, field.Tag.Get("yaml"))
			switch length, isLength := reflect.TypeAssert[time.Duration](value); {
			case isSection(value.Type()):
				walk(value, key)
			case isLength:
				prints[key] = FormatDuration(length)
			case value.CanInt() || value.CanFloat() || value.Kind() == reflect.Bool || value.Kind() == reflect.String && field.Tag.Get("enum") != "":
				prints[key] = fmt.Sprint(value)
			default:
				prints[key] = hash(key, spell(value))
			}
		}
	}
	walk(reflect.ValueOf(*c), "")
	return prints
}

// spell writes a value out in full, secrets too. It leaves out unset fields, so that a release that adds one changes nothing.
func spell(value reflect.Value) string {
	if value.IsZero() {
		return ""
	}
	var parts []string
	switch secret, isSecret := reflect.TypeAssert[Secret](value); {
	case isSecret:
		return secret.Reveal()
	case value.Kind() == reflect.Pointer:
		return spell(value.Elem())
	case isSection(value.Type()):
		fields := map[string]string{}
		for field, inner := range value.Fields() {
			if text := spell(inner); text != "" {
				fields[field.Tag.Get("yaml")] = text
			}
		}
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			parts = append(parts, fmt.Sprintf("%s=%q", name, fields[name]))
		}
	case value.Kind() == reflect.Slice:
		for _, item := range value.Seq2() {
			parts = append(parts, fmt.Sprintf("%q", spell(item)))
		}
	default:
		return fmt.Sprint(value)
	}
	return strings.Join(parts, ",")
}
