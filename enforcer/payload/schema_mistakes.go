package payload

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/levee/levee/internal/spelling"
)

// checkKeywords refuses what the standard would ignore, since a misspelt keyword checks nothing.
func checkKeywords(s *jsonschema.Schema) error {
	for _, name := range slices.Sorted(maps.Keys(s.Extra)) {
		if strings.HasPrefix(name, "x-") {
			continue
		}
		keywords := []string{"type", "items", "dependencies"}
		for field := range reflect.TypeFor[jsonschema.Schema]().Fields() {
			if keyword, _, _ := strings.Cut(field.Tag.Get("json"), ","); len(keyword) > 1 {
				keywords = append(keywords, keyword)
			}
		}
		if near := spelling.Nearest(name, keywords); near != "" {
			return fmt.Errorf("%.40q is no keyword of JSON Schema; did you mean %s?", name, near)
		}
		return fmt.Errorf("%.40q is no keyword of JSON Schema; a message's keys go under properties, and a note of your own begins with x-", name)
	}
	return nil
}

// inPlainWords leaves Go's types out of the error for a keyword's value.
func inPlainWords(err error) error {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return err
	}
	wanted := map[reflect.Kind]string{
		reflect.Slice: "a list in [brackets]", reflect.Map: "an object", reflect.Struct: "an object", reflect.String: "a string", reflect.Bool: "true or false",
	}[wrong.Type.Kind()]
	keyword := wrong.Field[strings.LastIndex(wrong.Field, ".")+1:]
	return fmt.Errorf("%s has a JSON %s in place of %s", cmp.Or(keyword, "it"), wrong.Value, cmp.Or(wanted, "a number"))
}
