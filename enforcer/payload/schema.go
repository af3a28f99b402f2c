package payload

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/jsonschema-go/jsonschema"
)

const (
	mostSchemaBytes = 256 << 10
	// mostSchemaParts counts a part once for each way to reach it, so it bounds how often one value is looked at.
	mostSchemaParts = 2000
)

type schema struct {
	scope
	resolved *jsonschema.Resolved
}

func compileSchemas(from []Schema, m *mistakes) (schemas []schema) {
	if m.tooMany("schemas", len(from), mostEntries) {
		return nil
	}
	names := map[string]bool{}
	for i, s := range from {
		resolved, err := compileSchema([]byte(s.JSON))
		if err != nil {
			m.add(at("schemas", i), "schema %q: %w", s.Name, err)
		}
		schemas = append(schemas, schema{m.scope(at("schemas", i), s.Name, s.Types, names), resolved})
	}
	return schemas
}

func compileSchema(text []byte) (*jsonschema.Resolved, error) {
	if len(text) > mostSchemaBytes {
		return nil, fmt.Errorf("is larger than %d KiB", mostSchemaBytes>>10)
	}
	if _, err := jsontext.AppendFormat(nil, text); err != nil {
		if fault, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
			err = fmt.Errorf("line %d: %w", 1+bytes.Count(text[:min(int(fault.ByteOffset), len(text))], []byte("\n")), fault.Err)
		}
		return nil, fmt.Errorf("is not JSON: %w", err)
	}
	if (limits{mostDepth, mostSchemaBytes}).check(text) == jsonDepth {
		return nil, fmt.Errorf("is nested more than %d deep", mostDepth)
	}
	root := new(jsonschema.Schema)
	if err := json.Unmarshal(text, root); err != nil {
		return nil, inPlainWords(err)
	}
	_, draft, _ := strings.Cut(strings.TrimSuffix(root.Schema, "#"), "://json-schema.org/")
	switch {
	case draft == "draft-07/schema":
		root.Schema = "http://json-schema.org/draft-07/schema#"
	case draft == "draft/2020-12/schema" || root.Schema == "":
		root.Schema = "https://json-schema.org/draft/2020-12/schema"
	default:
		return nil, errors.New("$schema must name draft 2020-12 or draft-07")
	}
	o := outline{id: root.ID, parts: map[string]*jsonschema.Schema{}, open: map[*jsonschema.Schema]bool{}}
	if err := o.index(root, "#"); err != nil {
		return nil, err
	}
	if err := o.expand(root); err != nil {
		return nil, err
	}
	// Without a loader it reads no file and no URL.
	return root.Resolve(nil)
}

// An outline makes sure of what the validator does not: that its work ends, and soon.
type outline struct {
	id string
	// parts has each subschema by its pointer and its anchor.
	parts   map[string]*jsonschema.Schema
	open    map[*jsonschema.Schema]bool
	reached int
}

func (o *outline) index(s *jsonschema.Schema, pointer string) error {
	if s == nil {
		return fmt.Errorf("%s is null, and must be a schema", pointer)
	}
	if s.DynamicRef != "" || s.ID != "" && pointer != "#" {
		return fmt.Errorf("%s: $dynamicRef, and $id below the top, are not supported", pointer)
	}
	for _, name := range append([]string{s.Type}, s.Types...) {
		if !slices.Contains([]string{"", "null", "boolean", "object", "array", "number", "integer", "string"}, name) {
			return fmt.Errorf("%s: %.40q is not a type of JSON Schema", pointer, name)
		}
	}
	if err := checkKeywords(s); err != nil {
		return fmt.Errorf("%s: %w", pointer, err)
	}
	if o.parts[pointer] = s; s.Anchor != "" {
		o.parts["#"+s.Anchor] = s
	}
	for step, part := range partsOf(s) {
		if err := o.index(part, pointer+"/"+step); err != nil {
			return err
		}
	}
	return nil
}

func (o *outline) expand(s *jsonschema.Schema) error {
	if o.reached++; o.reached > mostSchemaParts {
		return fmt.Errorf("has more than %d parts, with each $ref written out", mostSchemaParts)
	}
	o.open[s] = true
	defer delete(o.open, s)
	if s.Ref != "" {
		name, _ := url.PathUnescape(strings.TrimPrefix(s.Ref, strings.TrimSuffix(o.id, "#")))
		switch target := o.parts[name]; {
		case target == nil:
			return fmt.Errorf("$ref %.100q is no part of this schema; other files and URLs are never read", s.Ref)
		case o.open[target]:
			return fmt.Errorf("$ref %.100q leads back to itself, so a message could make the work explode", s.Ref)
		default:
			if err := o.expand(target); err != nil {
				return err
			}
		}
	}
	for step, part := range partsOf(s) {
		if strings.HasPrefix(step, "$defs/") || strings.HasPrefix(step, "definitions/") {
			continue
		}
		if err := o.expand(part); err != nil {
			return err
		}
	}
	return nil
}

// partsOf gives the subschemas directly in one, each with its step in a JSON pointer.
func partsOf(s *jsonschema.Schema) iter.Seq2[string, *jsonschema.Schema] {
	untagged := map[string]string{"Items": "items", "ItemsArray": "items", "DependencySchemas": "dependencies"}
	escape := strings.NewReplacer("~", "~0", "/", "~1")
	parts := map[string]*jsonschema.Schema{}
	for field, value := range reflect.ValueOf(s).Elem().Fields() {
		if !field.IsExported() || value.IsZero() {
			continue
		}
		keyword, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if keyword == "-" {
			keyword = untagged[field.Name]
		}
		switch value := value.Interface().(type) {
		case *jsonschema.Schema:
			parts[keyword] = value
		case []*jsonschema.Schema:
			for i, part := range value {
				parts[keyword+"/"+strconv.Itoa(i)] = part
			}
		case map[string]*jsonschema.Schema:
			for name, part := range value {
				parts[keyword+"/"+escape.Replace(name)] = part
			}
		}
	}
	return func(yield func(string, *jsonschema.Schema) bool) {
		for _, step := range slices.Sorted(maps.Keys(parts)) {
			if !yield(step, parts[step]) {
				return
			}
		}
	}
}
