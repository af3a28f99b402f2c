package config

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/levee/levee/internal/spelling"
)

// shownKey cuts a key where a value may begin: to YAML, token:hunter2 without a space is all key.
func shownKey(name string) string {
	if end := strings.IndexAny(name, ":= "); end >= 0 {
		name = name[:end] + "…"
	}
	return fmt.Sprintf("%.60s", name)
}

func suggestKey(name string, known []string) string {
	if before, cut := strings.CutSuffix(name, "…"); cut && slices.Contains(known, before) {
		return fmt.Sprintf("put a colon and a space after %s", before)
	}
	homes := pathsTo(name, reflect.TypeFor[Config](), "")
	if slices.Contains(homes, name) && strings.Contains(name, ".") {
		return "write each part of a dotted key on its own line, indented under the one before"
	}
	if near := spelling.Nearest(name, known); near != "" {
		return fmt.Sprintf("did you mean %s?", near)
	}
	if len(homes) > 0 {
		return fmt.Sprintf("did you mean %s? Check the indentation", homes[0])
	}
	return "the keys here are " + strings.Join(known, ", ")
}

// pathsTo lists the places where a key of this name, or this dotted path, belongs, the shallowest first.
func pathsTo(name string, section reflect.Type, prefix string) []string {
	var here, below []string
	for field := range section.Fields() {
		path := join(prefix, field.Tag.Get("yaml"))
		if field.Tag.Get("yaml") == name || path == name {
			here = append(here, path)
		}
		inner := field.Type
		if inner.Kind() == reflect.Slice {
			inner, path = inner.Elem(), path+"[]"
		}
		if isSection(inner) {
			below = append(below, pathsTo(name, inner, path)...)
		}
	}
	return append(here, below...)
}
